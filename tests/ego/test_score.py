"""`gazeflow score` on heatmaps, and on what `run` and `predict` write."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from gazeflow.ego.heatmaps import label_maps
from tests.files import save

GAZE = np.random.default_rng(0).uniform(0.2, 0.8, (40, 2))
MAPS = label_maps(GAZE)
PLUGIN = """
from gazeflow.api import EgoMetric, hookimpl

class Right(EgoMetric):
    name = "right"
    of_points = True
    def measure(self, frames):
        return {"right": frames.points[:, 0] - frames.gaze[:, 0]}

class Peak(EgoMetric):
    name = "peak"
    def measure(self, frames):
        return {"peak": frames.heatmaps.max((1, 2))}

@hookimpl
def gazeflow_components():
    return [Right, Peak]
"""


def values(cli, *arguments):
    return dict(pl.read_csv(cli("score", *arguments).stdout.encode())["metric", "value"].rows())


@pytest.mark.parametrize(("arrays", "cause"), [
    ({"pred": np.log(MAPS + 1e-9)}, "log-probabilities"),
    ({"pred": MAPS.transpose(0, 2, 1)}, "x and y swapped"),
    ({"pred": MAPS[:, ::-1]}, "y from the bottom"),
    ({"gaze": GAZE - 0.5}, "0..1 from the top left"),
    ({"valid": np.arange(40) % 3}, "true or false"),
], ids=lambda value: value if isinstance(value, str) else "")  # fmt: skip
def test_heatmaps_in_another_convention_are_refused(cli, arrays, cause):
    np.savez("maps.npz", **{"pred": MAPS, "gaze": GAZE, "valid": np.ones(40, bool)} | arrays)
    assert cause in cli("score", "maps.npz", status=2).stderr


def test_plugins_metrics_are_used_where_the_file_can_feed_them(cli):
    plugin = ["--plugin", save(Path("plugin.py"), PLUGIN)]
    np.savez("maps.npz", pred=255 * MAPS, gaze=GAZE, valid=np.ones(40, bool))
    assert values(cli, "maps.npz", *plugin)["peak"] == pytest.approx(MAPS.max())
    x, y = GAZE.T
    pl.DataFrame({"x": x, "y": y, "pred_x": x + 0.1, "pred_y": y}).write_csv("points.csv")
    scored = values(cli, "points.csv", *plugin)
    assert (set(scored), scored["right"]) == ({"angular_error", "right"}, pytest.approx(0.1))
    assert "such as heatmaps" in cli("score", "points.csv", *plugin, "--metric", "peak", status=2).stderr


def test_a_runs_predictions_score_as_the_run_did(cli, ego_run):
    scored = pl.read_csv(cli("score", ego_run / "predictions.parquet").stdout.encode())
    both = scored.join(pl.read_csv(ego_run / "metrics.csv"), on=["method", "metric"])
    assert both.height == 9
    assert both["value"].to_list() == pytest.approx(both["value_right"].to_list())


def test_what_predict_wrote_is_scored_by_time_or_by_frame(cli, ego_run, videos):
    run = pl.read_parquet(ego_run / "predictions.parquet").filter(method="student")
    clip = videos.parent / f"{run['recording'][0]}.mp4"
    cli("predict", ego_run, clip, "--out", "all.csv", "--runtime", "float32")
    assert "--labels" in cli("score", "all.csv", status=2).stderr
    pl.read_csv("all.csv").gather_every(3).write_csv("strided.csv")
    run.select("frame", "x", "y").write_csv("frames.csv")
    for table, labels in (
        ("strided.csv", clip.with_suffix(".csv")),
        ("strided.csv", videos),
        ("all.csv", "frames.csv"),
    ):
        assert values(cli, table, "--labels", labels)["angular_error"] == pytest.approx(run["error"].mean(), abs=0.01)
    pl.read_csv(clip.with_suffix(".csv")).with_columns(pl.col("x", "y") * 128).write_csv("pixels.csv")
    assert "pixels" in cli("score", "all.csv", "--labels", "pixels.csv", status=2).stderr


def test_f1_over_all_thresholds_does_not_punish_a_broad_map(cli):
    gaze = np.random.default_rng(0).uniform(0.3, 0.7, (8, 2))
    x, y = (np.arange(64) - np.rint(64 * gaze[:, axis, None]) for axis in (0, 1))
    broad = np.exp(-(x[:, None] ** 2 + y[:, :, None] ** 2) / (2 * 10**2))
    np.savez("maps.npz", pred=broad, gaze=gaze, valid=np.ones(8))
    scores = dict(pl.read_csv(cli("score", "maps.npz").stdout.encode())["metric", "value"].rows())
    assert scores["f1"] < 25
    assert scores["f1_all"] > 95
    assert scores["threshold_all"] == pytest.approx(0.75, abs=0.03)
