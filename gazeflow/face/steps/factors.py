"""Gathers every image's quality factors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gazeflow.data.store import Rows
from gazeflow.errors import InputError
from gazeflow.face.contracts import FactorExtractor
from gazeflow.face.steps.prepare import Images, read_found
from gazeflow.face.uncertainty.factors import PAPER_EXTRACTORS
from gazeflow.face.uncertainty.measure import declared, measure


def factors(out: Path, landmarks: Path, extractors: Sequence[FactorExtractor], **source: Any) -> None:
    """The paper's were measured with the landmarks, so only other extractors need the images again."""
    images, found = Images(**source), read_found(landmarks)["face_found"]
    columns = dict(zip(declared(PAPER_EXTRACTORS), np.load(landmarks / "factors.npy").T, strict=True))
    if others := [extractor for extractor in extractors if extractor not in PAPER_EXTRACTORS]:
        points, values = Rows(landmarks / "landmarks.npy"), np.full((len(found), len(declared(others))), np.nan)
        seen = images.map(lambda row, image: measure(others, image, points[row] if found[row] else None), "factors")
        for row, measured in enumerate(seen):
            if not isinstance(measured, InputError):
                values[row] = measured
        columns |= zip(declared(others), values.T, strict=True)
    table = pl.DataFrame({name: columns[name] for name in declared(extractors)}).fill_nan(None)
    table.select(images.faces["id"], found, pl.all()).write_parquet(out / "factors.parquet")
