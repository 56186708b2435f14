"""The metrics of the fiud recipe."""

import numpy as np
from pydantic import Field

from gazeflow.evaluate.ranking import ause, sparsification, spearman
from gazeflow.face.contracts import FaceMetric


class AngularError(FaceMetric):
    """The mean angle between true and predicted gaze, in degrees."""

    name = "angular_error"
    needs_uncertainty = False

    def compute(self, error_deg: np.ndarray, uncertainty: np.ndarray) -> float:
        return float(error_deg.mean())


class Spearman(FaceMetric):
    """The rank correlation of uncertainty with error. Higher is better."""

    name = "spearman"

    def compute(self, error_deg: np.ndarray, uncertainty: np.ndarray) -> float:
        return spearman(error_deg, uncertainty)


class Ause(FaceMetric):
    """The area under the sparsification error, in degrees. Lower is better."""

    name = "ause"

    def compute(self, error_deg: np.ndarray, uncertainty: np.ndarray) -> float:
        return ause(error_deg, uncertainty)


class KeptError(FaceMetric):
    """The mean error of the most trusted samples, in degrees."""

    name = "kept_error"

    keep: float = Field(default=0.8, gt=0, le=1)
    """The share of samples to keep."""

    def compute(self, error_deg: np.ndarray, uncertainty: np.ndarray) -> float:
        dropped = len(error_deg) - max(round(self.keep * len(error_deg)), 1)
        return float(sparsification(error_deg, uncertainty)[dropped])
