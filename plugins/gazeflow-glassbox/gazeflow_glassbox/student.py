"""A student for small devices."""

from itertools import pairwise
from typing import TYPE_CHECKING

from pydantic import Field

from gazeflow.api import Student

if TYPE_CHECKING:
    from torch import nn


class Compact(Student):
    """Four convolutions, trained from scratch. It pools to a 2×2 grid, since where a feature lies tells direction."""

    name = "compact"

    size: int = Field(default=64, ge=32, multiple_of=32)
    """The side of the face crop, in pixels."""
    width: int = Field(default=16, ge=1)
    """The first convolution's channels. Each later one has twice as many."""

    def build(self, fresh: bool) -> "nn.Module":
        from torch import nn

        widths, layers = [3, *(self.width * 2**stage for stage in range(4))], []
        for before, after in pairwise(widths):
            layers += [nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
        return nn.Sequential(*layers, nn.AvgPool2d(self.size // 32), nn.Flatten())
