"""Runs trained networks over stored crops, in float32."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import torch

from gazeflow.data.store import Rows
from gazeflow.errors import RunError
from gazeflow.face.contracts import Baseline, Student
from gazeflow.face.geometry.angles import angular_error, to_angles
from gazeflow.face.nets.network import GazeNetwork
from gazeflow.face.steps.index import read_index
from gazeflow.face.steps.split import own_test_split, read_samples
from gazeflow.face.uncertainty.measure import model_factors
from gazeflow.progress import track
from gazeflow.threads import ordered_map
from gazeflow.training.device import choose_device
from gazeflow.training.options import Compute

Method = Callable[[torch.Tensor], tuple[torch.Tensor, torch.Tensor]]


def _infer(method: Method, crops: Path, rows: np.ndarray, compute: Compute) -> tuple[np.ndarray, np.ndarray]:
    """(pitch, yaw) and the uncertainty for these rows."""
    store, device = Rows(crops / "crops.npy"), choose_device(compute.device)
    parts = np.array_split(rows, -(-len(rows) // compute.inference_batch))
    gazes, uncertainties = [], []
    with torch.no_grad():
        for batch in track(ordered_map(store.__getitem__, parts, threads=1), "predicting", len(parts)):
            gaze, uncertainty = method(torch.from_numpy(batch).to(device))
            gazes.append(gaze.cpu().numpy())
            uncertainties.append(uncertainty.cpu().numpy())
    angles, sigma = to_angles(np.concatenate(gazes)), np.concatenate(uncertainties).astype(float)
    if not (np.isfinite(angles).all() and np.isfinite(sigma).all()):
        raise RunError("The trained network's predictions are not finite. Lower `train.lr`.")
    return angles, sigma


def errors(
    out: Path, split: Path, crops: list[Path], network: Path, student: Student, compute: Compute, mirror: bool
) -> None:
    """The gaze model's error on every sample, and on the degraded copies of the training samples."""
    model, tables = GazeNetwork.stored(student, network).to(choose_device(compute.device)), []
    for copy, store in enumerate(crops):
        samples = read_samples(split, "train") if copy else read_samples(split)
        rows = samples["row"].to_numpy()
        gaze, _ = _infer(model, store, rows, compute)
        error = angular_error(gaze, samples.select("pitch_deg", "yaw_deg").to_numpy())
        columns = {"pred_pitch": gaze[:, 0], "pred_yaw": gaze[:, 1], "error": error}
        if mirror:
            columns |= model_factors(gaze, _infer(lambda batch: model(batch.flip(2)), store, rows, compute)[0])
        tables.append(samples.select("row", "split", copy=copy).hstack(pl.DataFrame(columns)))
    pl.concat(tables).write_parquet(out / "errors.parquet")


def predictions(
    out: Path,
    split: Path,
    crops: list[Path],
    other_indexes: list[Path],
    networks: list[Path],
    student: Student,
    baseline: Baseline | None,
    compute: Compute,
    seed: int,
    given: Path | None = None,
) -> None:
    """One method's answers on the validation and test samples, and on the other data sets."""
    models = [GazeNetwork.stored(student, folder).to(choose_device(compute.device)) for folder in networks]
    method: Method = partial(_checked, baseline, models) if baseline else models[0]
    torch.manual_seed(seed)
    tables = []
    samples = [read_samples(split, "val", "test"), *(own_test_split(read_index(index)) for index in other_indexes)]
    for dataset, (store, chosen) in enumerate(zip(crops, samples, strict=True)):
        rows = chosen["row"].to_numpy()
        gaze, uncertainty = _infer(method, store, rows, compute)
        if given:
            theirs = pl.read_parquet(given / "errors.parquet", glob=False).filter(pl.col("split") != "train")
            gaze = theirs.select("pred_pitch", "pred_yaw").to_numpy()
        columns = {"pred_pitch": gaze[:, 0], "pred_yaw": gaze[:, 1], "uncertainty": uncertainty}
        tables.append(pl.DataFrame({"dataset": dataset, "row": rows.astype(np.uint32), **columns}))
    pl.concat(tables).write_parquet(out / "predictions.parquet")


def _checked(baseline: Baseline, models: list[GazeNetwork], crops: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    gaze, uncertainty = baseline.predict(models, crops)
    baseline.expect_shape("gaze", gaze, (len(crops), 3))
    baseline.expect_shape("an uncertainty", uncertainty, (len(crops),))
    return gaze, uncertainty
