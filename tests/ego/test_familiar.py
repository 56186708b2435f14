"""Frames that are unlike the training frames are flagged."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import gazeflow
from gazeflow.media.video import frames_at, probe
from tests import tiny
from tests.ego.test_learning import QUICK, spots
from tests.files import numbered_frames, save, video
from tests.models.test_stored_formats import with_weights

NOISE = np.random.default_rng(0).integers(256, size=(12, 48, 48, 3), dtype=np.uint8)
REASON = "unlike the training frames"


@pytest.fixture
def known(ego_run, videos):
    """A video that the run trained or validated on."""
    tested = pl.read_parquet(ego_run / "predictions.parquet")["recording"][0]
    return videos.parent / ("scene001.mp4" if tested == "scene000" else "scene000.mp4")


def gazes(run, frames, runtime="float32"):
    stream = gazeflow.load(run, runtime=runtime).stream()
    return [stream.step(frame, number / 12) for number, frame in enumerate(frames)]


def test_test_frames_are_familiar_and_noise_and_stripes_are_not(tmp_path):
    run = gazeflow.run(tiny.ego(spots(tmp_path, follows=True)), overrides=QUICK | {"train.epochs": 1}).folder
    assert pl.read_parquet(run / "predictions.parquet")["familiar"].mean() >= 0.95
    assert {gaze.familiar for gaze in gazes(run, [*NOISE, *numbered_frames(12)])} == {False}


@pytest.mark.parametrize("runtime", ["float32", "bfloat16", "onnx", "onnx_int8"])
def test_every_runtime_gives_the_flag_and_still_a_point(ego_run, known, runtime):
    if runtime == "onnx_int8" and not (ego_run / "model/onnx_int8.onnx").exists():
        pytest.skip("the 8-bit form failed its check on this CPU")
    usual = gazes(ego_run, frames_at(known, probe(known).pts[::6].tolist()), runtime)
    assert {(gaze.familiar, gaze.rejected, gaze.reason) for gaze in usual} == {(True, False, None)}
    odd = gazes(ego_run, [*NOISE, *numbered_frames(12)], runtime)
    assert {(gaze.familiar, gaze.rejected, gaze.reason) for gaze in odd} == {(False, True, REASON)}
    assert all(0 <= gaze.x <= 1 and 0 <= gaze.y <= 1 for gaze in odd)


def test_predict_and_evaluate_count_unfamiliar_frames(cli, ego_run, known):
    assert "Rejected" not in cli("predict", ego_run, known, "--out", "usual.csv").stderr
    clip = video(Path("odd.mp4"), 12, rate=12)
    assert "Rejected, of 12: 12 unfamiliar" in cli("predict", ego_run, clip, "--out", "odd.csv").stderr
    assert set(pl.read_csv("odd.csv")["familiar", "rejected", "reason"].rows()) == {(False, True, REASON)}
    save(Path("gaze.csv"), "time,x,y\n" + "".join(f"{n / 12},{0.2 + n / 20},0.5\n" for n in range(12)))
    table = save(Path("table.csv"), "video,gaze\nodd.mp4,gaze.csv\n")
    assert "Unfamiliar frames in the test data: 4 of 4" in cli("evaluate", ego_run, table, "--out", "out").stdout
    assert pl.read_parquet("out/predictions.parquet")["rejected"].all()


def test_a_model_of_format_1_rejects_nothing(cli, tmp_path):
    result = cli("predict", with_weights(tmp_path / "old") / "ego", video(Path("odd.mp4"), 4), "--out", "out.csv")
    assert "Rejected" not in result.stderr
    assert set(pl.read_csv("out.csv")["familiar", "rejected", "reason"].rows()) == {(None, False, None)}


def test_a_start_with_no_epochs_finds_familiar_what_its_source_did(ego_run):
    data = {"type": "synthetic_ego", "videos": 3, "seconds": 2, "seed": 9}
    run = gazeflow.run({"start": str(ego_run), "data": data, "train": {"epochs": 0}, "fast_paths": []}).folder
    name = "model/novelty.safetensors"
    assert tiny.outcome(run)[name] == tiny.outcome(ego_run)[name]
