"""Measures every image's quality factors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gazeflow.errors import InputError
from gazeflow.face.contracts import FactorExtractor
from gazeflow.face.measure import declared, measure
from gazeflow.face.steps.prepare import Images, read_found, stored_landmarks


def factors(out: Path, landmarks: Path, extractors: Sequence[FactorExtractor], **source: Any) -> None:
    images, points, names = Images(**source), stored_landmarks(landmarks), list(declared(extractors))
    values = np.full((images.faces.height, len(names)), np.nan)
    for row, measured in enumerate(images.map(lambda row, image: measure(extractors, image, points(row)), "factors")):
        if not isinstance(measured, InputError):
            values[row] = measured
    table = pl.DataFrame(values, schema=names, orient="row").fill_nan(None)
    table = table.select(images.faces["id"], read_found(landmarks)["face_found"], pl.all())
    table.write_parquet(out / "factors.parquet")
