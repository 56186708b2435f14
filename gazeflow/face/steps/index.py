"""Lists a data set's faces."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from gazeflow.data.skips import Skips
from gazeflow.errors import InputError
from gazeflow.face.datasets.contract import Face, FaceDataset

_SCHEMA = {name: pl.Float64 if name.endswith("_deg") else pl.String for name in Face._fields}


def usable_faces(dataset: FaceDataset, skips: Skips) -> Iterator[Face]:
    """The faces with a possible label and an existing file, each with its own id and with a subject."""
    ids: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for face in dataset.faces(skips):
        if not isinstance(face, Face):
            raise dataset.fault(f"listed a {type(face).__name__}, where a Face is required.")
        pitch, yaw, where = float(face.pitch_deg), float(face.yaw_deg), face.where or face.id
        if not (math.isfinite(pitch) and math.isfinite(yaw)):
            skips.add(where, "label is empty or not a number")
        elif abs(pitch) > 90.01 or abs(yaw) > 360.01:
            skips.add(where, "impossible angle: check the unit and the columns", f"pitch {pitch:.5g}°, yaw {yaw:.5g}°")
        elif face.file and not os.path.isfile(face.file):  # noqa: PTH113 (several times faster than Path)
            skips.add(where, "missing image", face.file)
        else:
            ids[face.id] += 1
            subject = face.subject or face.id
            yield face._replace(
                id=face.id if ids[face.id] == 1 else f"{face.id}#{ids[face.id]}",
                subject=spellings.setdefault(subject.casefold(), subject),
                pitch_deg=pitch * dataset.pitch_sign + 0.0,
                yaw_deg=math.remainder(yaw * dataset.yaw_sign, 360) + 0.0,
                file=os.path.normpath(face.file) if face.file else "",
                where=where,
            )


def index(out: Path, dataset: FaceDataset) -> dict[str, int]:
    skips = Skips()
    faces = pl.DataFrame(list(usable_faces(dataset, skips)), schema=_SCHEMA, orient="row")
    skips.enforce(faces.height + len(skips), dataset.max_skipped)
    if faces.is_empty():
        raise InputError(f"{getattr(dataset, 'path', dataset.name)}: there are no labelled faces")
    faces.write_parquet(out / "faces.parquet")
    skips.save(out)
    return {"faces": faces.height}


def read_index(folder: Path) -> pl.DataFrame:
    return pl.read_parquet(folder / "faces.parquet", glob=False)


def load(dataset: FaceDataset, face: Face) -> np.ndarray:
    """A face's image, degraded if the data set says so."""
    image = dataset.load(face)
    dataset.expect_shape("an image", image, (*np.shape(image)[:2], 3))
    if image.dtype != np.uint8:
        raise dataset.fault(f"returned an image of {image.dtype}, where uint8 is required.")
    return dataset.degrade.apply(image, face_rng(face, dataset.degrade.seed)) if dataset.degrade else image


def face_rng(face: Face, *seeds: int) -> np.random.Generator:
    """Seeded by the id, so that adding or reordering rows changes no other image."""
    return np.random.default_rng([*seeds, *face.id.encode()])
