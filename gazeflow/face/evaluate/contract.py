"""The contract of a face metric."""

from typing import ClassVar, NamedTuple

import numpy as np

from gazeflow.evaluate.scores import UNLIMITED, Limits
from gazeflow.plugin.component import Component


class ScoredFaces(NamedTuple):
    """One method's answers, with a row for each image. What a table does not give is NaN."""

    error_deg: np.ndarray
    uncertainty: np.ndarray
    label_deg: np.ndarray
    """(N, 2): pitch and yaw."""
    predicted_deg: np.ndarray
    """(N, 2)."""
    subject: np.ndarray
    """A number for each person. One who is drawn twice in a resample has their rows twice."""


class FaceMetric(Component):
    """One number for a method's predictions. It is called again on each resample. Implement either method."""

    kind = "metric"
    needs_uncertainty: ClassVar[bool] = True
    """If so, it is left out for methods that give none."""
    limits: ClassVar[Limits] = UNLIMITED
    """The lowest and highest value that it can take. Its interval stays within them."""

    def compute(self, error_deg: np.ndarray, uncertainty: np.ndarray) -> float:
        """From two arrays of shape (N,)."""
        raise self.fault("implements neither `compute` nor `measure`.")

    def measure(self, faces: ScoredFaces) -> float:
        """From labels, predictions and subjects as well."""
        return self.compute(faces.error_deg, faces.uncertainty)
