"""`format_1` holds two tiny runs that gazeflow 0.1.0 wrote, and the answers that it gave. Never regenerate them.

Their weights stay out of the repository. `tensors.csv` lists the tensors, and the answers are for values drawn from it.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import save_file

import gazeflow

STORED = Path(__file__).with_name("format_1")


def with_weights(folder):
    shutil.copytree(STORED, folder, dirs_exist_ok=True)
    # Unlike NumPy's newer generators, this one gives the same numbers in every release.
    rng, files = np.random.RandomState(0), {}
    for file, name, dtype, shape, mean, std in pl.read_csv(STORED / "tensors.csv").rows():
        # At the full spread, untrained layers swell the uncertainty to hundreds of degrees.
        values = rng.normal(mean, 0.8 * std, [int(side) for side in shape.strip("()").split()])
        files.setdefault(file, {})[name] = np.asarray(abs(values) if name.endswith("running_var") else values, dtype)
    for file, tensors in files.items():
        save_file(tensors, folder / file)
    return folder


def answers(runs, recipe, runtime):
    model = gazeflow.load(runs / recipe, runtime=runtime)
    y, x, channel = np.indices((48, 48, 3))
    frames = [(128 + 100 * np.sin(x / (n + 2) + channel) * np.cos(y / 7 + n)).astype(np.uint8) for n in range(8)]
    if recipe == "fiud":
        faces = [model.predict(frame, crops=True)[0] for frame in frames]
        return [[face.pitch, face.yaw, face.uncertainty, face.expected_error, face.cone] for face in faces]
    stream = model.stream()
    gazes = [stream.step(frame, number / 8) for number, frame in enumerate(frames)]
    return [[gaze.x, gaze.y, gaze.confidence, float(gaze.heatmap.max())] for gaze in gazes]


@pytest.mark.parametrize("runtime", ["auto", pytest.param("onnx", marks=pytest.mark.slow)])
@pytest.mark.parametrize("recipe", ["fiud", "ego"])
def test_a_stored_model_gives_the_answers_that_it_gave(recipe, runtime, tmp_path):
    expected = json.loads((STORED / "answers.json").read_text())[recipe]
    np.testing.assert_allclose(answers(with_weights(tmp_path), recipe, runtime), expected, rtol=2e-3)


def test_a_stored_teacher_still_explains(tmp_path):
    model = gazeflow.load(with_weights(tmp_path) / "fiud")
    (face,) = model.predict(np.full((48, 48, 3), 5, np.uint8), crops=True, explain=True)
    assert "no face landmarks" in face.reason


@pytest.mark.parametrize("recipe", ["fiud", "ego"])
def test_a_stored_spec_is_still_valid(cli, recipe):
    assert "is valid" in cli("validate", STORED / recipe / "spec.yaml").stdout


def test_stored_predictions_score_as_they_did(cli):
    scored = pl.read_csv(cli("score", STORED / "fiud/predictions.parquet").stdout.encode())
    stored = pl.read_csv(STORED / "fiud/metrics.csv").filter(method="fiud").join(scored, on="metric")
    assert stored.height == 3
    np.testing.assert_allclose(stored["value"], stored["value_right"])


def test_stored_joint_attention_stays_plain(tmp_path):
    path = shutil.copytree(STORED / "ego", tmp_path / "run") / "model/model.json"
    path.write_text(path.read_text().replace('"divided"', '"joint"'))
    assert gazeflow.load(tmp_path / "run").stored.network()[1].temporal.same_place is False
