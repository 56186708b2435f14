"""The packages in plugins/ that change a model get a row in an ablation, and work in `predict` and `export`."""

from pathlib import Path

import cv2
import polars as pl
import pytest

from gazeflow.plugin.registry import registry
from gazeflow.runtimes.engines import import_onnxruntime
from tests import tiny
from tests.files import drawn_faces, video

CHANGES = {
    "binned": {"head": "binned", "loss.terms": ["angular", "bin_loss"]},
    "pinball": {"deploy": "pinball"},
    "reflections": {"augment.extra": ["reflections"]},
    "despike": {"stages": ["despike"]},
}
FILES = {name: tiny.ROOT / f"plugins/gazeflow-{name}/gazeflow_{name}/__init__.py" for name in CHANGES}
PLUGINS = [part for file in FILES.values() for part in ("--plugin", file)]


@pytest.mark.slow
def test_each_gets_a_row_and_deploys(cli, photos):
    assert all(len(file.read_text().splitlines()) < 80 for file in FILES.values())
    spec = tiny.written(tiny.face(photos) | {"ablate": {"variants": {"built_in": {}, **CHANGES}}})
    cli("ablate", spec, "--out", "out", *PLUGINS)
    assert pl.read_csv("out/comparison.csv").filter(metric="spearman")["variant"].to_list() == ["built_in", *CHANGES]
    face = drawn_faces(1, 1)[0][1]
    video(Path("in.mp4"), [face, face, cv2.flip(face, 1), face, face])
    answers = {}
    for name in ("built_in", *CHANGES):
        (run,) = Path("out").glob(f"variants/*-{name}/seed-*")
        cli("predict", run, "in.mp4", "--out", f"{name}.csv", *PLUGINS)
        cli("export", run, "--out", f"{name}.onnx", *PLUGINS)
        answers[name] = pl.read_csv(f"{name}.csv")
        assert answers[name]["frame"].to_list() == list(range(5))
        assert name == "built_in" or not answers[name]["yaw"].equals(answers["built_in"]["yaw"])
    assert answers["despike"]["spike"].arg_max() == 2
    assert (
        "despike" in import_onnxruntime().InferenceSession("despike.onnx").get_modelmeta().custom_metadata_map["stages"]
    )
    registry().use_files([])  # As in a new process.
    assert "--plugin" in cli("predict", run, "in.mp4", "--out", "none.csv", status=2).stderr


def test_a_loss_term_names_the_head_that_it_needs(cli, photos):
    spec = tiny.written(tiny.face(photos) | {"loss": {"terms": ["bin_loss"]}})
    assert "needs `head: binned`" in cli("validate", spec, *PLUGINS, status=2).stderr
