"""The built-in side inputs. Their networks are in `nets`, which needs torch."""

from typing import TYPE_CHECKING

from pydantic import Field

from gazeflow.ego.contracts import EgoInput, Shape

if TYPE_CHECKING:
    from torch import nn


class Motion(EgoInput):
    """How much each pixel of a thumbnail has changed in one stride, through three small convolutions."""

    name = "motion"
    reads = "pixels"

    channels: int = Field(default=16, ge=1, le=256)
    """Of the first convolution. The second has twice as many."""

    @property
    def frames(self) -> int:
        return 2

    def build(self, shape: Shape) -> "nn.Module":
        from gazeflow.ego.nets.side import MotionTokens

        return MotionTokens(shape, self.channels)


class MeasuredGaze(EgoInput):
    """A tracker's gaze over the last eight video frames, up to but never at the time being predicted."""

    name = "gaze"
    reads = "gaze"

    dropout: float = Field(default=0.1, ge=0, lt=1)
    """The share of training frames that go without it, so that the model still answers when the tracker does not."""

    def build(self, shape: Shape) -> "nn.Module":
        from gazeflow.ego.nets.side import GazeTokens

        return GazeTokens(shape, self.dropout)


class OwnHeatmaps(EgoInput):
    """The model's own answers for the frames before."""

    name = "heatmaps"
    reads = "heatmaps"

    count: int = Field(default=2, ge=1, le=16)
    """How many, each a stride apart."""

    @property
    def frames(self) -> int:
        return self.count

    def build(self, shape: Shape) -> "nn.Module":
        from gazeflow.ego.nets.side import HeatmapTokens

        return HeatmapTokens(shape, self.count)
