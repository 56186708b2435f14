"""Videos of a spot that jumps about, which only the pixels can tell."""

import json

import numpy as np
import polars as pl
import pytest

import gazeflow
from gazeflow.ego.steps import pack
from gazeflow.graph.cache import Cache
from tests import tiny
from tests.files import save, video

ALERT = "no better than the mean gaze"
QUICK = {"frames.stride": 1, "mask": "causal", "decoder.layers": 1, "train.epochs": 6, "train.lr": 0.01}


def spots(folder, follows):
    """With `follows`, the gaze is on the spot. Without, it is where the spot is in another video."""
    places = np.random.default_rng(0).integers(6, 42, size=(6, 40, 2))
    for number, own in enumerate(places[:5]):
        frames = np.full((40, 48, 48, 3), 60, np.uint8)
        for frame, (x, y) in zip(frames, own, strict=True):
            frame[y - 5 : y + 5, x - 5 : x + 5] = 255, 30, 30
        video(folder / f"{number}.mp4", list(frames), rate=10)
        x, y = places[number if follows else number + 1].T / 48
        pl.DataFrame({"time": np.arange(40) / 10, "x": x, "y": y}).write_csv(folder / f"{number}.csv")
    return save(folder / "table.csv", "video,gaze\n" + "".join(f"{n}.mp4,{n}.csv\n" for n in range(5)))


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spots")
    return gazeflow.run(tiny.ego(spots(folder, follows=True)), overrides=QUICK, out=folder / "run")


def test_it_learns_from_pixels(learnt):
    def values(metric):
        return dict(learnt.metrics.filter(metric=metric)["method", "value"].rows())

    errors, f1 = values("angular_error"), values("f1")
    assert errors["student"] < 0.6 * min(errors["mean_gaze"], errors["mean_map"])
    assert f1["student"] > 1.5 * max(f1["mean_gaze"], f1["mean_map"])
    assert ALERT not in learnt.summary


@pytest.mark.slow
def test_a_smaller_student_learns_from_a_stored_model_without_the_labels(learnt):
    smaller = {"encoder.depth": 1, "decoder.width": 12, "loss.student": 0, "loss.teacher": 0, "seed": 1}
    spec = tiny.ego(learnt.folder.parent / "table.csv") | {"distil_from": str(learnt.folder)}
    run = gazeflow.run(spec, overrides=QUICK | smaller)
    errors = dict(run.metrics.filter(metric="angular_error")["method", "value"].rows())
    assert errors["student"] < 0.6 * min(errors["mean_gaze"], errors["mean_map"])
    assert "distilled from the model of 'run'" in run.summary
    assert json.loads((run.folder / "model/model.json").read_text())["distilled_from"] == "run"


def test_the_validation_curve_falls(learnt):
    (key,) = (key for key in json.loads((learnt.folder / "provenance.json").read_text())["steps"] if "train_" in key)
    (path,) = Cache().root.rglob(f"{key}/history.json")
    history = json.loads(path.read_text())
    assert history[-1]["val_kl"] < 0.8 * history[0]["val_kl"]


def test_a_model_that_is_no_better_than_the_mean_gaze_says_so(learnt, tmp_path):
    table = spots(tmp_path, follows=False)
    assert ALERT in gazeflow.load(learnt.folder).evaluate(table).summary


@pytest.mark.slow
def test_the_stored_8_bit_model_follows_the_spot(cli, learnt, monkeypatch):
    # On 40 validation frames, chance would decide whether the 8-bit form passes its check and is kept.
    monkeypatch.setattr(pack, "TOLERANCES", {"f1": -20})
    data = learnt.folder.parent
    run = gazeflow.run(tiny.ego(data / "table.csv") | {"fast_paths": ["onnx_int8"]}, overrides=QUICK).folder
    for runtime in ("float32", "onnx_int8"):
        cli("predict", run, data / "0.mp4", "--out", f"{runtime}.csv", "--runtime", runtime)
    tables = ("float32.csv", "onnx_int8.csv", data / "0.csv")
    exact, fast, gaze = (pl.read_csv(table).select("x", "y").to_numpy() for table in tables)
    assert not np.array_equal(exact, fast)
    assert np.abs(fast - gaze).mean() < 0.6 * np.abs(0.5 - gaze).mean()
