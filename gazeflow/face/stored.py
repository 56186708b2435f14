"""What a stored face model knows besides its weights."""

from typing import Literal

from gazeflow.face.calibration import Calibration
from gazeflow.plugin.options import Options


class Framing(Options):
    """How the training images were cut, so that new ones can be cut alike."""

    method: Literal["detect", "ready_made", "normalised"]
    box: list[float]
    """The crop relative to the landmarks' box: shift in x and y, in box sides, and scale."""
    aspect: list[float]
    """The range of the training images' width over height."""
    longest_side: float


class FaceModel(Options):
    """`model/model.json`. Components are kept as plain data, and a plugin is needed only when its part is used."""

    student: dict[str, object]
    extractors: list[dict[str, object]]
    teacher: dict[str, object]
    size: int
    framing: Framing
    calibration: Calibration
    predicts_gaze: bool
    generated_data: bool
    landmarker: str
