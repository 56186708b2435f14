import json
import shutil

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file

import gazeflow
from tests import tiny


def test_the_run_folder(face_run):
    metrics, predictions = pl.read_csv(face_run / "metrics.csv"), pl.read_parquet(face_run / "predictions.parquet")
    assert metrics.columns == ["method", "metric", "value", "low", "high"]
    assert predictions.columns[:10] == [
        "id", "subject", "method", "face_found", "pitch", "yaw", "pred_pitch", "pred_yaw", "error", "uncertainty",
    ]  # fmt: skip
    assert set(predictions["subject"]) == {"p04", "p05"}
    for method in ("fiud", "nll", "mc_dropout", "ensemble"):
        own = dict(metrics.filter(method=method)["metric", "value"].rows())
        assert {"spearman", "ause", "angular_error_face_found", "coverage"} <= own.keys()
        assert own["angular_error"] == pytest.approx(predictions.filter(method=method)["error"].mean())
    assert metrics.filter(method="teacher", metric="spearman").height == 1
    provenance = json.loads((face_run / "provenance.json").read_text())
    assert any("too few" in note for note in provenance["notes"])
    assert any("mediapipe" in facts for facts in provenance["steps"].values())
    assert not any("auxiliary" in name for name in load_file(face_run / "model/network.safetensors"))


def test_its_own_spec_runs_again_from_the_cache_alone(cli, face_run):
    again = cli("run", face_run / "spec.yaml", "--out", "again")
    assert tiny.steps_run(again) == []


def test_score_agrees_with_the_run(cli, face_run):
    scored = pl.read_csv(cli("score", face_run / "predictions.parquet", "--method", "nll").stdout.encode())
    both = scored.join(pl.read_csv(face_run / "metrics.csv").filter(method="nll"), on="metric")
    assert both.height == 3
    assert both["value"].to_list() == pytest.approx(both["value_right"].to_list())


def test_another_teacher_reruns_only_what_follows_it(cli, face_run):
    change = [face_run / "spec.yaml", "--set", "teacher=catboost", "--set", "fast_paths=[]"]
    assert "teacher.type was lightgbm, is catboost" in cli("plan", *change).stdout
    result = cli("run", *change, "--out", "run")
    assert tiny.steps_run(result) == ["teacher", "stage2", "predict_fiud", "results", "model"]
    (face,) = gazeflow.load("run").predict(np.zeros((50, 50, 3), np.uint8), crops=True, explain=True)
    assert "no face landmarks" in face.reason


def test_test_labels_change_no_weight(photos, face_run, tmp_path):
    table = shutil.copytree(photos.parent, tmp_path / "data") / "labels.csv"
    altered = pl.when(pl.col("split") == "test").then(pl.col("yaw") + 9).otherwise("yaw")
    pl.read_csv(table).with_columns(yaw=altered).write_csv(table)
    run = gazeflow.run(tiny.face(table)).folder
    for name in ("network.safetensors", "teacher/lightgbm.txt", "model.json"):
        assert (run / "model" / name).read_bytes() == (face_run / "model" / name).read_bytes(), name
    errors = [pl.read_parquet(each / "predictions.parquet").filter(method="fiud")["error"] for each in (run, face_run)]
    assert not errors[0].equals(errors[1])


@pytest.mark.parametrize(("folds", "count"), [(2, 2), ("leave_one_out", 4)])
def test_cross_validation_tests_each_person_once(folds, count):
    result = gazeflow.run(tiny.face() | {"split": {"folds": folds}})
    predictions = pl.read_parquet(result.folder / "predictions.parquet")
    assert predictions.height == predictions["id"].n_unique() == 32
    assert predictions.select("subject", "fold").n_unique() == 4
    assert predictions["fold"].n_unique() == count
    assert "The data is generated" in result.summary


def test_uncertainty_for_someone_elses_gaze_model(cli, photos):
    theirs = pl.read_csv(photos).select(
        "image", pred_pitch=pl.col("pitch") + pl.int_range(pl.len()) % 7, pred_yaw="yaw"
    )
    theirs.reverse().write_csv("theirs.csv")
    spec = tiny.written(tiny.face(photos) | {"gaze_model": {"path": "theirs.csv"}})
    assert "gaze_model" not in tiny.steps_run(cli("run", spec, "--out", "run"))
    assert pl.read_parquet("run/predictions.parquet")["error"].to_list() == pytest.approx(
        [n % 7 for n in range(32, 48)], abs=1e-6
    )
    (face,) = gazeflow.load("run").predict(photos.parent / "p04/000.jpg")
    assert np.isnan(face.yaw)
    assert face.expected_error > 0
    cli("validate", "run/spec.yaml")
    theirs[1:].write_csv("theirs.csv")
    assert "no usable prediction for 1 of 48" in cli("run", spec, status=2).stderr


def test_the_printed_equations_with_a_frozen_backbone_leave_the_gaze_alone(photos):
    frozen = {"backbone_lr": 0}
    changes = {
        "distillation.loss.gaze": 0,
        "distillation.stage1": frozen,
        "distillation.stage2": frozen,
        "distillation.without_face": "drop",
    }
    errors = gazeflow.run(tiny.face(photos), overrides=changes).metrics.filter(metric="angular_error")
    assert errors.filter(method="fiud")["value"].item() == pytest.approx(errors.filter(method="gaze")["value"].item())


def test_a_loss_that_is_not_finite_stops_the_run(cli, photos):
    result = cli("run", tiny.written(tiny.face(photos)), "--set", "train.lr=1e30", status=1)
    assert "Lower `train.lr`" in result.stderr
