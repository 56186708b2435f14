"""`gazeflow score` on tables of faces, and the checks that it shares with `gaze_model`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests import tiny
from tests.files import save


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    labels = rng.uniform(-25, 25, (60, 2))
    predicted = labels + rng.normal(0, 3, (60, 2)) + rng.normal(0, 3, (6, 2)).repeat(10, 0)
    columns = dict(zip(["pitch", "yaw", "pred_pitch", "pred_yaw"], np.c_[labels, predicted].T, strict=True))
    return pl.DataFrame(columns).with_columns(uncertainty=rng.random(60), subject=np.arange(60) // 10)


def scored(cli, table, *options, status=0):
    table.write_csv("table.csv")
    result = cli("score", "table.csv", *options, status=status)
    return result.stderr if status else pl.read_csv(result.stdout.encode())


def test_people_are_known_by_any_usual_header_and_spelling(cli, table):
    respelt = pl.Series([f"0{subject}" if row % 2 else f"{subject}.0" for row, subject in enumerate(table["subject"])])
    assert scored(cli, table.drop("subject").with_columns(Person=respelt)).equals(scored(cli, table))
    blank = table.with_columns(pl.when(pl.int_range(60) != 7).then("subject"))
    assert "table.csv:9: the subject is blank" in scored(cli, blank, status=2)


def test_models_are_scored_apart_and_one_may_be_chosen(cli, table):
    ours = table.with_columns(model=pl.lit("ours"))
    both = pl.concat([ours, table.with_columns(pl.col("pred_yaw") + 9, model=pl.lit("theirs"))])
    assert scored(cli, both).filter(method="ours").drop("method").equals(scored(cli, table))
    assert scored(cli, both, "--method", "ours").equals(scored(cli, ours, "--method", "ours"))
    assert "Did you mean 'ours'" in scored(cli, ours, "--method", "our", status=2)


def test_a_decimal_mark_and_an_encoding_can_be_given(cli):
    save(Path("t.csv"), "error;subject\n1,250;Zoë\n2,750;Åsa\n".encode("cp1252"))
    assert "--encoding" in cli("score", "t.csv", status=2).stderr
    assert "--decimal" in cli("score", "t.csv", "--encoding", "cp1252", status=2).stderr
    assert "angular_error,2.0," in cli("score", "t.csv", "--encoding", "cp1252", "--decimal", ",").stdout


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ([pl.col("^.*(pitch|yaw)$").radians()], "radians"),
        ([pl.col("^pred_.*$").radians()], "radians"),
        ([-pl.col("pred_yaw")], "runs against"),
        ([pl.col("pred_yaw").alias("pred_pitch"), pl.col("pred_pitch").alias("pred_yaw")], "swapped"),
        ([(pl.col("yaw").abs() * 10).alias("error")], "not between 0° and 180°"),
    ],
)
def test_angles_that_cannot_be_right_are_refused(cli, table, change, cause):
    assert cause in scored(cli, table.with_columns(change), status=2)


def test_radians_score_like_degrees_once_they_are_declared(cli, table):
    declared = scored(cli, table.with_columns(pl.col("^.*(pitch|yaw)$").radians()), "--unit", "radians")
    np.testing.assert_allclose(declared["value", "low", "high"], scored(cli, table)["value", "low", "high"])


def test_a_gaze_models_table_in_radians_stops_the_run(cli, photos):
    pl.read_csv(photos).select("image", pl.col("pitch", "yaw").radians().name.prefix("pred_")).write_csv("theirs.csv")
    spec = tiny.written(tiny.face(photos) | {"gaze_model": {"path": "theirs.csv"}})
    assert "gaze_model.unit: radians" in cli("run", spec, status=2).stderr


def test_a_plugins_metric_sees_labels_predictions_and_subjects_and_needs_no_uncertainty(cli, table):
    source = """
from gazeflow.api import FaceMetric, hookimpl
class WorstBias(FaceMetric):
    name = "worst_bias"
    needs_uncertainty = False
    def measure(self, faces):
        miss = (faces.predicted_deg - faces.label_deg)[:, 1]
        return max(miss[faces.subject == person].mean() for person in set(faces.subject))
@hookimpl
def gazeflow_components(): return [WorstBias]
"""
    values = dict(
        scored(cli, table.drop("uncertainty"), "--plugin", save(Path("bias.py"), source))["metric", "value"].rows()
    )
    assert values.keys() == {"angular_error", "worst_bias"}
    assert values["worst_bias"] == pytest.approx(
        table.group_by("subject").agg((pl.col("pred_yaw") - pl.col("yaw")).mean())["pred_yaw"].max()
    )


def test_what_predict_wrote_scores_as_the_run_did(cli, face_run, photos):
    cli("predict", face_run, photos.parent, "--out", "gaze.csv", "--runtime", "float32")
    pl.read_csv(photos).filter(split="test").write_csv("labels.csv")
    ours = pl.read_csv(cli("score", "gaze.csv", "--labels", "labels.csv").stdout.encode())
    run = dict(pl.read_csv(face_run / "metrics.csv").filter(method="fiud")["metric", "value"].rows())
    assert dict(ours["metric", "value"].rows()) == pytest.approx(
        {name: run[f"{name}_face_found"] for name in ("angular_error", "spearman", "ause")}, abs=1e-3
    )
    assert "--labels" in cli("score", "gaze.csv", status=2).stderr
    cli("predict", face_run, photos.parent / "p04", "--out", "one.csv")
    assert "'000.jpg' could be" in cli("score", "one.csv", "--labels", "labels.csv", status=2).stderr
