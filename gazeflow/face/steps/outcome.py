"""The typed inputs and options of the last steps, kept apart so that training does not depend on them."""

from typing import Generic, NamedTuple

from gazeflow.face.detect.contract import Detector
from gazeflow.face.evaluate.contract import FaceMetric
from gazeflow.face.geometry.screen import Screen
from gazeflow.face.inputs.framing import Framing
from gazeflow.face.nets.contract import Student
from gazeflow.face.nets.design import Design
from gazeflow.face.steps.records import Of, Pictures
from gazeflow.face.uncertainty.contract import FactorExtractor, Teacher
from gazeflow.runtimes.contract import Runtime
from gazeflow.training.options import Compute


class Parts(NamedTuple, Generic[Of]):
    """What a stored model is made from."""

    split: Of
    pictures: Pictures[Of]
    network: Of
    answers: Of
    teacher: Of | None


class Packing(NamedTuple):
    design: Design
    detector: Detector
    extractors: list[FactorExtractor]
    teacher: Teacher | None
    framing: Framing
    cut_by_us: bool
    """Whether the training images were whole photos."""
    predicts_gaze: bool
    generated: bool
    fast_paths: list[Runtime]
    compute: Compute
    screen: Screen | None


class FoldAnswers(NamedTuple, Generic[Of]):
    samples: dict[str, Of]
    """By the name of the test set. The data's own has none."""
    answers: dict[str, Of]
    """By method."""
    teacher: Of | None = None


class Exhibits(NamedTuple, Generic[Of]):
    """What the report shows besides scores."""

    inputs: Of
    factors: Of | None
    curves: dict[str, Of]


class Scoring(NamedTuple):
    deployed: str
    student: Student
    metrics: list[FaceMetric]
    coverage: float
    resamples: int
    unit: str
    """What the groups are, such as `people`."""
    stage_columns: list[str]
    notes: list[str]
    screens: dict[str, Screen]
    """By the name of each test set whose labels are points on one."""
    mean_gaze: list[float] | None = None
    """Of a stored model's training data."""
