"""Which decoder goes into the model, and how the report names the methods."""

import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import gazeflow
from tests import tiny
from tests.ego.test_stored import answers, heavy_steps


def test_a_deployed_baseline_is_what_predict_evaluate_and_start_use(cli, ego_run, videos):
    spec = tiny.ego(videos) | {"baselines": ["glc"], "deploy": "glc"}
    assert heavy_steps(cli("run", tiny.written(spec), "--out", "glc")) == []
    scored = pl.read_parquet(ego_run / "predictions.parquet").filter(method="glc")
    table = gazeflow.load("glc").table(videos.parent / f"{scored['recording'][0]}.mp4")[scored["frame"]]
    assert table["confidence"].to_list() == pytest.approx(scored["confidence"].to_list(), abs=1e-4)

    cli("evaluate", "glc", videos, "--out", "out")
    own = pl.read_csv(ego_run / "metrics.csv").filter(
        ~pl.col("method").is_in(["student", "teacher"]), ~pl.col("metric").str.ends_with("_val")
    )
    assert_frame_equal(pl.read_csv("out/metrics.csv"), own)

    start = {"start": "glc", "data": spec["data"], "train": {"epochs": 0}, "fast_paths": []}
    again = gazeflow.run(start | {"baselines": ["glc"], "deploy": "glc"}).folder
    assert np.array_equal(answers(again), answers("glc"))


@pytest.mark.parametrize("method", ["teacher", "mean_map", "glx"])
def test_anything_else_is_a_mistake_that_lists_the_choices(cli, method):
    spec = tiny.written(tiny.ego() | {"baselines": ["glc"], "deploy": method})
    assert "Choose from: student, glc." in cli("validate", spec, status=2).stderr


def test_a_deployed_baseline_must_fit_the_model_that_it_starts_from(cli, ego_run):
    spec = tiny.written({"start": str(ego_run), "baselines": ["glc"], "deploy": "glc"})
    assert "'glc' cannot be fine-tuned" in cli("validate", spec, status=2).stderr


def test_the_report_names_its_figures_and_the_terminal_has_the_main_ones(ego_run, videos):
    assert "Error of the gaze point (°)" in (ego_run / "report.html").read_text(encoding="utf-8")
    summary = gazeflow.run(tiny.ego(videos)).summary
    assert {"f1", "angular_error", "threshold"} & set(re.findall(r"\w+", summary)) == {"f1", "angular_error"}
