"""Packs the deployable model."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from gazeflow.data.store import Rows
from gazeflow.evaluate.ranking import spearman
from gazeflow.face.contracts import FactorExtractor, Student, Teacher
from gazeflow.face.datasets.contract import FaceDataset
from gazeflow.face.detect.landmarker import backend
from gazeflow.face.geometry.angles import angular_error
from gazeflow.face.nets.deployed import DeployedStudent, deployable
from gazeflow.face.nets.network import WEIGHTS, GazeNetwork
from gazeflow.face.predict.stored import FaceModel, Framing
from gazeflow.face.steps.prepare import read_found
from gazeflow.face.steps.results import calibrate, validation_answers
from gazeflow.face.steps.split import read_samples
from gazeflow.plugin.pretrained import as_stored
from gazeflow.runtimes.choose import check_fast_paths
from gazeflow.runtimes.engines import Runtime
from gazeflow.training.checkpoint import save_weights
from gazeflow.training.cost import write_cost
from gazeflow.training.device import choose_device
from gazeflow.training.options import Compute

TOLERANCES = {"angular_error": 0.1, "spearman": -0.02, "expected_error_shift": 0.25}
"""How much worse than float32 a fast path may be on validation data."""
_CHECKED_SAMPLES = 2000


def model(
    out: Path,
    split: Path,
    landmarks: Path,
    crops: Path,
    network: Path,
    fitted_teacher: Path,
    predictions: Path,
    dataset: FaceDataset,
    student: Student,
    extractors: Sequence[FactorExtractor],
    teacher: Teacher,
    compute: Compute,
    coverage: float,
    fast_paths: list[str],
    predicts_gaze: bool,
) -> dict[str, Any]:
    validation, training = validation_answers(split, predictions), read_samples(split, "train")["row"]
    stored = FaceModel(
        student=as_stored(student),
        extractors=[extractor.as_dict() for extractor in extractors],
        teacher=teacher.as_dict(),
        size=student.size,
        framing=_framing(dataset, read_found(landmarks)[training]),
        calibration=calibrate(validation, coverage),
        predicts_gaze=predicts_gaze,
        generated_data=dataset.generated,
        landmarker=backend(),
    )
    (out / "model.json").write_text(stored.model_dump_json(indent=1))
    save_weights(DeployedStudent(GazeNetwork.stored(student, network), stored.calibration).network, out / WEIGHTS)
    shutil.copytree(fitted_teacher / "fitted", out / "teacher")
    shutil.copyfile(fitted_teacher / "factors.json", out / "factors.json")

    store, checked = Rows(crops / "crops.npy"), validation.gather_every(-(-validation.height // _CHECKED_SAMPLES))
    rows = checked["row"].to_numpy()

    def judge(runtime: Runtime) -> dict[str, float]:
        batches = [runtime.numpy(runtime(store[part])) for part in np.array_split(rows, -(-len(rows) // 32))]
        gaze, sigma, expected, _ = map(np.concatenate, zip(*batches, strict=True))
        error = (
            angular_error(gaze, checked.select("pitch", "yaw").to_numpy())
            if predicts_gaze
            else checked["error"].to_numpy()
        )
        shift = np.abs(expected - stored.calibration.apply(checked["uncertainty"].to_numpy())[0]).mean()
        return {"angular_error": error.mean(), "spearman": spearman(error, sigma), "expected_error_shift": shift}

    ranges = np.random.default_rng(0).permutation(training.to_numpy())[:128]
    examples = [{"crops": store[part]} for part in np.array_split(ranges, -(-len(ranges) // 8))]
    return check_fast_paths(out, deployable(out, stored), fast_paths, judge, TOLERANCES, compute, examples)


def _framing(dataset: FaceDataset, found: pl.DataFrame) -> Framing:
    width, height, side, faces = pl.col("width"), pl.col("height"), pl.col("side"), found.filter("face_found")
    box = [0.0, 0.0, 1.0]
    if dataset.crop == "none" and faces.height:
        relative = faces.select(
            x=(width / 2 - pl.col("x")) / side, y=(height / 2 - pl.col("y")) / side, scale=height / side
        )
        box = list(relative.median().row(0))
    aspect = (found["width"] / found["height"]).to_numpy()
    return Framing(
        method="normalised" if dataset.normalised else "detect" if dataset.crop == "detect" else "ready_made",
        box=box,
        aspect=[float(aspect.min()), float(aspect.max())],
        longest_side=float(found.select("width", "height").to_numpy().max()),
    )


def cost(out: Path, student: Student, compute: Compute) -> dict[str, str]:
    device = choose_device(compute.device)
    network = GazeNetwork(student, fresh=False).eval().to(device)
    del network.auxiliary_head
    crop = torch.zeros(1, student.size, student.size, 3, dtype=torch.uint8, device=device)
    return write_cost(out, network, lambda: network(crop), device)
