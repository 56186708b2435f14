"""The built-in head."""

from typing import TYPE_CHECKING

from pydantic import Field

from gazeflow.ego.contracts import EgoHead, Shape

if TYPE_CHECKING:
    from torch import nn


class LinearHead(EgoHead):
    """A 1×1 convolution over the token grid, upsampled to 64×64, under a softmax."""

    name = "linear"

    temperature: float = Field(default=2.0, gt=0)
    """Of the softmax."""
    subgrid: int = Field(default=1, ge=1, le=8)
    """Each token predicts this many cells a side, so a peak can fall between patch centres. The paper has 1."""

    def build(self, shape: Shape) -> "nn.Module":
        from gazeflow.ego.nets.cells import CellLogits

        return CellLogits(shape, self.subgrid, self.temperature)
