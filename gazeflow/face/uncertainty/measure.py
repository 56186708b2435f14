"""Gathers a face's factors: from the extractors, and from the gaze model itself."""

from collections.abc import Sequence

import numpy as np

from gazeflow.face.contracts import FactorExtractor, Observation, Reasons
from gazeflow.face.geometry.angles import angular_error

MODEL_FACTORS = {"mirror_disagreement": Reasons(None, "ambiguous view"), "off_axis": Reasons(None, "looking far aside")}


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


def model_factors(gaze_deg: np.ndarray, mirrored_gaze_deg: np.ndarray) -> dict[str, np.ndarray]:
    """From the model's answers, (N, 2), for the crops and for their mirror images."""
    values = angular_error(gaze_deg, mirrored_gaze_deg * [1, -1]), angular_error(gaze_deg, [0, 0])
    return dict(zip(MODEL_FACTORS, values, strict=True))
