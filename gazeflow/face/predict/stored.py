"""What a stored face model knows besides its weights."""

from typing import Literal

import numpy as np

from gazeflow.face.inputs.crop import cut
from gazeflow.face.uncertainty.calibration import Calibration
from gazeflow.media.draw import fit_within
from gazeflow.plugin.options import Options


class Framing(Options):
    """How the training images were cut, so that new ones can be cut alike."""

    method: Literal["detect", "ready_made", "normalised"]
    box: list[float]
    """The crop relative to the landmarks' box: shift in x and y, in box sides, and scale."""
    aspect: list[float]
    """The range of the training images' width over height."""
    longest_side: float

    def cut(self, image: np.ndarray, face: np.ndarray) -> np.ndarray:
        """The part of a frame that frames this face as the training images framed theirs, at about their size."""
        x, y, height = face[0] + self.box[0] * face[2], face[1] + self.box[1] * face[2], self.box[2] * face[2]
        width = height * float(np.mean(self.aspect))
        square = cut(image, np.array([x, y, max(width, height)]))[0]
        top, left = (max(round((len(square) - side) / 2), 0) for side in (height, width))
        return fit_within(square[top : len(square) - top, left : len(square) - left], round(self.longest_side))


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
