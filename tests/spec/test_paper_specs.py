"""Each of the papers' specs runs through on files in the true layout, with its sizes turned down."""

import polars as pl
import pytest

from tests import tiny
from tests.ego import layouts as videos
from tests.face import layouts as faces

DOWNLOADS = {
    "eth": faces.xgaze_hdf5,
    "gaze360": faces.gaze360_original,
    "mpiifacegaze": faces.mpii_original,
    "egtea": videos.egtea,
    "ego4d": videos.ego4d_clips,
}
SMALL_FACE = {
    "student": tiny.face()["student"],
    "train.epochs": 1,
    "distillation.stage1.epochs": 1,
    "distillation.stage2.epochs": 1,
    "baselines": ["nll", "mc_dropout", {"type": "ensemble", "members": 2}],
}
SMALL_EGO = {"encoder": tiny.ego()["encoder"], "decoder": tiny.ego()["decoder"], "train.epochs": 1}


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in DOWNLOADS}
    for name, write in DOWNLOADS.items():
        write(folders[name])
    return folders


@pytest.mark.parametrize("spec", sorted(tiny.ROOT.glob("specs/paper/*.yaml")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_it_runs_given_only_the_data_path(cli, downloads, spec):
    name, ablation = spec.stem.partition("_")[0], "ablate:" in spec.read_text()
    changes = (SMALL_EGO if name in ("egtea", "ego4d") else SMALL_FACE) | {"resamples": 20, "fast_paths": []}
    changes |= {"data.path": downloads[name]} | ({"ablate.seeds": [1]} if ablation else {})
    cli("ablate" if ablation else "run", spec, *tiny.sets(changes), "--out", "run")
    headline = pl.read_csv("run/metrics.csv").filter(
        pl.col("method").is_in(["fiud", "student"]), pl.col("metric").is_in(["angular_error", "f1"])
    )
    assert headline.height
    if name in ("egtea", "ego4d"):
        scored = pl.read_parquet("run/predictions.parquet").filter(pl.col("frame") >= 18)
        # GLC labels each of Ego4D's frames with the gaze of the frame before.
        expected = videos.planted(scored["frame"] - int(name == "ego4d"))
        assert scored.select("x", "y").to_numpy() == pytest.approx(expected, abs=1e-6)
    assert headline["value"].is_finite().all()
