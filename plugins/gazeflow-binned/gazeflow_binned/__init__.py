"""Gaze as a choice among bins of each angle, after L2CS-Net (Abdelrahman et al., 2022)."""

from typing import TYPE_CHECKING

from pydantic import Field

from gazeflow.api import Component, FaceHead, FaceLossTerm, FaceOutputs, hookimpl

if TYPE_CHECKING:
    from torch import Tensor, nn


class Binned(FaceHead):
    """Scores for evenly spaced values of pitch and of yaw. Each angle is their expectation."""

    name = "binned"

    bins: int = Field(default=45, ge=2)
    """For each angle."""
    limit_deg: float = Field(default=66, gt=0, le=180)
    """The outermost bins' angle."""

    def build(self, width: int) -> "nn.Module":
        from torch import nn

        return nn.Sequential(nn.Linear(width, 2 * self.bins), nn.Unflatten(1, (2, self.bins)))

    def centres(self, like: "Tensor") -> "Tensor":
        import torch

        return torch.linspace(-self.limit_deg, self.limit_deg, self.bins, device=like.device)

    def gaze(self, raw: "Tensor") -> "Tensor":
        from gazeflow.api import gaze_vectors

        return gaze_vectors((raw.softmax(2) * self.centres(raw)).sum(2))


class BinLoss(FaceLossTerm):
    """The cross-entropy of each angle's nearest bin. Use it beside `angular`."""

    name = "bin_loss"
    head = Binned

    def compute(self, outputs: FaceOutputs) -> "Tensor":
        assert isinstance(outputs.head, Binned)
        nearest = (outputs.label_deg[..., None] - outputs.head.centres(outputs.raw)).abs().argmin(2, keepdim=True)
        return -outputs.raw.log_softmax(2).gather(2, nearest).mean((1, 2))


@hookimpl
def gazeflow_components() -> list[type[Component]]:
    return [Binned, BinLoss]
