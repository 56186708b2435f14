"""The contracts of the fiud recipe's factor extractors, teachers, students, baselines and metrics."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

import numpy as np
from pydantic import Field

from gazeflow.plugin.component import Component

if TYPE_CHECKING:
    from torch import Tensor, nn

    from gazeflow.face.nets.network import GazeNetwork

PATCH_SIZE = 96


class Observation:
    """One image, as factor extractors see it.

    `image` is the whole photo or frame, upright: (height, width, 3) uint8 RGB. `landmarks` is (478, 3), or None if no
    face was found: x, y and depth in the image's pixels, numbered as in MediaPipe's face mesh.
    """

    def __init__(self, image: np.ndarray, landmarks: np.ndarray | None) -> None:
        self.image = image
        self.landmarks = landmarks

    @cached_property
    def patch(self) -> np.ndarray:
        """The face in grey, (96, 96) float32 in 0..255. Without landmarks, the middle of the image."""
        from gazeflow.face.inputs.crop import face_patch

        return face_patch(self.image, self.landmarks, PATCH_SIZE)


class Reasons(NamedTuple):
    """What `predict --explain` says when a factor is unusually low, or high. None says nothing."""

    low: str | None = None
    high: str | None = None


class FactorExtractor(Component):
    """Measures image-quality factors for the teacher."""

    kind = "factor"
    factors: ClassVar[Mapping[str, Reasons]]
    """The name of each factor, in the order in which `measure` returns them."""
    needs_landmarks: ClassVar[bool] = True
    """If so, `measure` is not called without them, and the factors are missing."""

    @abstractmethod
    def measure(self, seen: Observation) -> Sequence[float]:
        """One value for each factor; NaN where it cannot be measured. Called on several threads."""


class FittedTeacher(Protocol):
    def predict(self, factors: np.ndarray) -> np.ndarray:
        """(N, factors) to the expected error in degrees, (N,)."""

    def contributions(self, factors: np.ndarray) -> np.ndarray:
        """(N, factors) to each factor's share of the prediction, such as its SHAP value: (N, factors), in degrees."""


class Teacher(Component):
    """Predicts the gaze model's error from the factors. Missing factors are NaN."""

    kind = "teacher"

    @abstractmethod
    def fit(self, factors: np.ndarray, error_deg: np.ndarray, seed: int, folder: Path) -> None:
        """Fit on (N, factors) and (N,), and write the model into `folder` in a format that runs no code."""

    @abstractmethod
    def load(self, folder: Path) -> FittedTeacher:
        """Read what `fit` wrote."""


class Student(Component):
    """The backbone under the gaze, uncertainty and auxiliary heads."""

    kind = "student"

    size: int = Field(default=96, ge=16, le=1024)
    """The side of the face crop, in pixels."""
    gaze_dropout: float = Field(default=0.2, ge=0, lt=1)
    """Dropout before the gaze head. MC dropout samples it."""

    @abstractmethod
    def build(self, fresh: bool) -> "nn.Module":
        """A module from ImageNet-normalised (B, 3, size, size) to features (B, width).

        `fresh` is False when stored weights will replace the module's own, so nothing should be downloaded.
        """


class Baseline(Component):
    """Another way to get gaze with an uncertainty, scored beside FIUD."""

    kind = "baseline"
    own_loss: ClassVar[bool] = False
    """Its networks train as long as FIUD's two stages, from the gaze model: with `loss` if so, else on the error."""

    def networks(self) -> int:
        """How many gaze models it needs, each with its own seed. The first is FIUD's own."""
        return 1

    def loss(self, error_deg: "Tensor", sigma_deg: "Tensor") -> "Tensor":
        """Each sample's loss, (B,), from its angular error and the uncertainty head's output."""
        raise NotImplementedError

    @abstractmethod
    def predict(self, networks: "Sequence[GazeNetwork]", crops: "Tensor") -> "tuple[Tensor, Tensor]":
        """uint8 crops (B, size, size, 3) to gaze vectors (B, 3) and uncertainties (B,)."""


class FaceMetric(Component):
    """One number for a method's predictions. It is called again on each bootstrap resample."""

    kind = "metric"
    needs_uncertainty: ClassVar[bool] = True
    """If so, it is left out for methods that give none."""

    @abstractmethod
    def compute(self, error_deg: np.ndarray, uncertainty: np.ndarray) -> float:
        """From two arrays of shape (N,)."""
