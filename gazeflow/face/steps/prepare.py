"""Finds each image's landmarks, and stores its crop."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from gazeflow.data.skips import Skips
from gazeflow.data.store import RowWriter
from gazeflow.errors import InputError
from gazeflow.face.datasets.contract import Face, FaceDataset
from gazeflow.face.detect.finder import main_face
from gazeflow.face.detect.landmarker import backend
from gazeflow.face.geometry import mesh
from gazeflow.face.inputs.crop import crop, face_box, middle_box
from gazeflow.face.inputs.degrade import Degrade
from gazeflow.face.steps.index import face_rng, load, read_index
from gazeflow.face.uncertainty.factors import PAPER_EXTRACTORS
from gazeflow.face.uncertainty.measure import declared, measure
from gazeflow.progress import say, track
from gazeflow.threads import cores, ordered_map

R = TypeVar("R")
_FOUND = {
    "readable": pl.Boolean,
    "face_found": pl.Boolean,
    **dict.fromkeys(["width", "height", "x", "y", "side"], pl.Float64),
}


def read_found(landmarks: Path) -> pl.DataFrame:
    """Each image's size, whether it has a face, and the face's box."""
    return pl.read_parquet(landmarks / "found.parquet", glob=False)


class Images:
    """A data set's images or, given `degrade`, one degraded copy of them."""

    def __init__(
        self,
        index: Path,
        dataset: FaceDataset,
        clean: Path | None = None,
        degrade: Degrade | None = None,
        copy: int = 0,
    ) -> None:
        self.dataset, self.degrade, self.copy = dataset, degrade, copy
        self.faces = read_index(index)
        self.boxes = read_found(clean).select("x", "y", "side").to_numpy() if clean else None

    def map(self, work: Callable[[int, np.ndarray], R], label: str) -> Iterator[R | InputError]:
        """`work(row, image)` for each row in order, or the reason that its image is unreadable."""

        def attempt(item: tuple[int, tuple[Any, ...]]) -> R | InputError:
            row, face = item[0], Face(*item[1])
            try:
                image = load(self.dataset, face)
            except InputError as error:
                return error
            if self.degrade and self.boxes is not None:
                box = self.boxes[row] if np.isfinite(self.boxes[row, 2]) else None
                image = self.degrade.apply(image, face_rng(face, self.degrade.seed, self.copy, 1), box)
            return work(row, image)

        # MediaPipe hands each image from thread to thread, so one image a core leaves the cores partly idle.
        results = ordered_map(attempt, enumerate(self.faces.iter_rows()), threads=min(2 * cores(), 16))
        return track(results, label, self.faces.height)


def landmarks(out: Path, check: Path | None = None, **source: Any) -> dict[str, Any]:
    """Also measures the paper's factors: that holds Python's lock, and here it overlaps with MediaPipe's work."""
    images = Images(**source)
    dataset = images.dataset
    if check:
        dataset.stop_on(json.loads((check / "check.json").read_text())["findings"])

    def look(row: int, image: np.ndarray) -> tuple[tuple[int, ...], np.ndarray | None, np.ndarray]:
        points = main_face(image, dataset.crop == "detect")
        return image.shape, points, measure(PAPER_EXTRACTORS, image, points)

    skips, rows = Skips(), []
    no_points, no_factors = np.full((mesh.POINTS, 3), np.nan), np.full(len(declared(PAPER_EXTRACTORS)), np.nan)
    with (
        RowWriter(out / "landmarks.npy", no_points.shape, np.float32) as point_store,
        RowWriter(out / "factors.npy", no_factors.shape, float) as factor_store,
    ):
        for row, result in enumerate(images.map(look, "landmarks")):
            if isinstance(result, InputError):
                skips.add(images.faces["where"][row], "unreadable image", result)
            shape, points, factors = ((0, 0), None, no_factors) if isinstance(result, InputError) else result
            point_store.append(no_points if points is None else points)
            factor_store.append(factors)
            box = [np.nan] * 3 if points is None else face_box(points).tolist()
            rows.append((shape[0] > 0, points is not None, shape[1], shape[0], *box))
    every_skip = Skips.load([source["index"]])
    Skips(every_skip.rows + skips.rows).enforce(len(rows) + len(every_skip), dataset.max_skipped)
    skips.save(out)
    found = pl.DataFrame(rows, schema=_FOUND, orient="row")
    found.write_parquet(out / "found.parquet")
    rate = float(found["face_found"].sum()) / (found.height - len(skips))
    say(f"  MediaPipe found a face in {rate:.1%} of the images")
    return {"mediapipe": backend(), "detection_rate": rate}


def crops(out: Path, landmarks: Path, size: int, **source: Any) -> None:
    images, found = Images(**source), read_found(landmarks)
    boxes, readable = found.select("x", "y", "side").to_numpy(), found["readable"].to_numpy()

    def prepare(row: int, image: np.ndarray) -> np.ndarray:
        if images.dataset.crop == "none":
            return crop(image, None, size)
        return crop(image, boxes[row] if np.isfinite(boxes[row, 2]) else middle_box(image), size)

    with RowWriter(out / "crops.npy", (size, size, 3), np.uint8) as store:
        for row, pixels in enumerate(images.map(prepare, "crops")):
            if isinstance(pixels, InputError) and readable[row]:
                raise pixels
            store.append(np.zeros((size, size, 3)) if isinstance(pixels, InputError) else pixels)
