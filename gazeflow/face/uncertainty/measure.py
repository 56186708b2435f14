"""Gathers a face's factors from the extractors."""

from collections.abc import Sequence

import numpy as np

from gazeflow.face.inputs.contract import Observation
from gazeflow.face.uncertainty.contract import FactorExtractor, Reasons

MODEL_FACTORS = ("mirror_disagreement", "off_axis", "ensemble_spread")
"""The gaze model's own signs of doubt, which a teacher may be given as well."""


def declared(extractors: Sequence[FactorExtractor]) -> dict[str, Reasons]:
    return {name: reasons for extractor in extractors for name, reasons in extractor.factors.items()}


def measure(extractors: Sequence[FactorExtractor], image: np.ndarray, landmarks: np.ndarray | None) -> np.ndarray:
    seen, values = Observation(image, landmarks), []
    for extractor in extractors:
        own = np.full(len(extractor.factors), np.nan)
        if landmarks is not None or not extractor.needs_landmarks:
            own = np.asarray(extractor.measure(seen), float)
            extractor.expect_shape("factors", own, (len(extractor.factors),))
        values.append(own)
    joined = np.concatenate(values)
    return np.where(np.isfinite(joined), joined, np.nan)
