"""The built-in gaze heads and loss terms."""

from typing import TYPE_CHECKING

from gazeflow.face.nets.contract import FaceHead, FaceLossTerm, FaceOutputs

if TYPE_CHECKING:
    from torch import Tensor, nn

ANGULAR_UNIT_DEG = 10.0


def _linear(width: int, bias: list[float]) -> "nn.Module":
    """It starts near a gaze into the camera."""
    import torch

    layer = torch.nn.Linear(width, len(bias))
    with torch.no_grad():
        layer.weight.mul_(0.1)
        layer.bias.copy_(torch.tensor(bias))
    return layer


class Vector(FaceHead):
    """A linear map to a vector. Unlike two angles, it has no seam at ±180° for gaze that faces backwards."""

    name = "vector"

    def build(self, width: int) -> "nn.Module":
        return _linear(width, [0.0, 0.0, -1.0])

    def gaze(self, raw: "Tensor") -> "Tensor":
        return raw


class Angles(FaceHead):
    """A linear map to pitch and yaw in radians, as ETH-XGaze's models have."""

    name = "angles"

    def build(self, width: int) -> "nn.Module":
        return _linear(width, [0.0, 0.0])

    def gaze(self, raw: "Tensor") -> "Tensor":
        from gazeflow.face.nets.losses import gaze_vectors

        return gaze_vectors(raw.rad2deg())


class Angular(FaceLossTerm):
    """The angle between the predicted and the true gaze, in units of 10°."""

    name = "angular"

    def compute(self, outputs: FaceOutputs) -> "Tensor":
        return outputs.error_deg / ANGULAR_UNIT_DEG
