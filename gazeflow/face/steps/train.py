"""The training steps: the gaze model, FIUD's two stages, and baselines that train further."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from gazeflow.data.store import Rows
from gazeflow.face.contracts import Baseline, Student
from gazeflow.face.geometry.angles import to_vector
from gazeflow.face.nets.network import WEIGHTS, GazeNetwork
from gazeflow.face.nets.tasks import BaselineTask, DistillationTask, FaceTask, Samples
from gazeflow.face.options import Augment, Loss, Stage
from gazeflow.face.steps.split import read_samples
from gazeflow.training.checkpoint import save_weights
from gazeflow.training.loop import fit
from gazeflow.training.options import Compute, Train

Facts = dict[str, Any] | None


def gaze(out: Path, crops: Path, **shared: Any) -> Facts:
    return _train(out, FaceTask, 0, [crops], **shared)


def warm_up(out: Path, crops: Path, gaze_weight: float, unit_deg: float, **shared: Any) -> Facts:
    loss = Loss(gaze=gaze_weight, unit_deg=unit_deg, auxiliary=1, distill=0, rank=0, rank_errors=0, likelihood=0)
    return _train(out, partial(DistillationTask, loss), 1, [crops], **shared)


def distil(out: Path, crops: list[Path], loss: Loss, **shared: Any) -> Facts:
    return _train(out, partial(DistillationTask, loss), 2, crops, **shared)


def fine_tune(out: Path, crops: list[Path], baseline: Baseline, **shared: Any) -> Facts:
    return _train(out, partial(BaselineTask, baseline), 3, crops, **shared)


def _train(
    out: Path,
    make_task: Callable[..., FaceTask],
    phase: int,
    crops: list[Path],
    split: Path,
    student: Student,
    train: Train,
    augment: Augment,
    compute: Compute,
    seed: int,
    stage: Stage | None = None,
    start: Path | None = None,
    teacher: Path | None = None,
    given: Path | None = None,
) -> Facts:
    seed = int(np.random.SeedSequence([seed, phase]).generate_state(1)[0])
    torch.manual_seed(seed)
    network = GazeNetwork.stored(student, start) if start else GazeNetwork(student, fresh=True)
    stores = [Rows(folder / "crops.npy") for folder in crops]
    data, held_out = (_samples(read_samples(split, part), stores) for part in ("train", "val"))
    if teacher:
        data.targets = np.load(teacher / "targets.npy")
    if given:
        errors = pl.read_parquet(given / "errors.parquet", glob=False)
        data.given_error = errors.filter(pl.col("split") == "train")["error"].to_numpy()
        # Their model's errors on mirrored or degraded images are unknown.
        augment = augment.changed(flip=False, degrade=None)
    if stage:
        train = train.changed(epochs=stage.epochs, lr=stage.lr)
    task = make_task(network, data, held_out, augment, stage.backbone_lr / stage.lr if stage else 1.0)
    if facts := fit(task, train, compute, seed, out):
        save_weights(network, out / WEIGHTS)
    return facts


def _samples(table: pl.DataFrame, stores: list[Rows]) -> Samples:
    return Samples(stores, table["row"].to_numpy(), to_vector(table.select("pitch_deg", "yaw_deg").to_numpy()))
