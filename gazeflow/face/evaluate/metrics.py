"""The metrics of the fiud recipe."""

import numpy as np
from pydantic import Field

from gazeflow.evaluate.ranking import ause, sparsification, spearman
from gazeflow.face.evaluate.contract import FaceMetric, ScoredFaces
from gazeflow.face.geometry.angles import angular_error


class AngularError(FaceMetric):
    """The mean angle between true and predicted gaze, in degrees."""

    name = "angular_error"
    needs_uncertainty = False
    limits = (0, 180)

    def compute(self, error_deg: np.ndarray, uncertainty: np.ndarray) -> float:
        return float(error_deg.mean())


class ErrorLessBias(FaceMetric):
    """The mean error once each person's steady offset in pitch and yaw is taken out, in degrees."""

    name = "error_less_bias"
    needs_uncertainty = False
    limits = (0, 180)

    def measure(self, faces: ScoredFaces) -> float:
        miss = (faces.predicted_deg - faces.label_deg + 180) % 360 - 180
        counts = np.bincount(faces.subject).clip(1)
        bias = np.stack([np.bincount(faces.subject, axis) / counts for axis in miss.T], 1)
        return float(angular_error(faces.predicted_deg - bias[faces.subject], faces.label_deg).mean())


class Spearman(FaceMetric):
    """The rank correlation of uncertainty with error. Higher is better."""

    name = "spearman"
    limits = (-1, 1)

    def compute(self, error_deg: np.ndarray, uncertainty: np.ndarray) -> float:
        return spearman(error_deg, uncertainty)


class Ause(FaceMetric):
    """The area under the sparsification error, in degrees. Lower is better."""

    name = "ause"
    limits = (0, 180)

    def compute(self, error_deg: np.ndarray, uncertainty: np.ndarray) -> float:
        return ause(error_deg, uncertainty)


class KeptError(FaceMetric):
    """The mean error of the most trusted samples, in degrees."""

    name = "kept_error"
    limits = (0, 180)

    keep: float = Field(default=0.8, gt=0, le=1)
    """The share of samples to keep."""

    def compute(self, error_deg: np.ndarray, uncertainty: np.ndarray) -> float:
        dropped = len(error_deg) - max(round(self.keep * len(error_deg)), 1)
        return float(sparsification(error_deg, uncertainty)[dropped])
