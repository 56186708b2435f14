"""A long past at a low cost, for the ego recipe."""

from typing import TYPE_CHECKING

from pydantic import Field

from gazeflow.api import Component, Glf, Mask, Reach, Shape, TemporalBlock, hookimpl

if TYPE_CHECKING:
    from gazeflow.api import Layer

MOST_TAPS = 16


class Dilated(Mask):
    """Layer l reads every 2^l-th past frame, so the reach doubles with depth at no extra cost for each layer.

    Training windows grow to cover the reach. A longer `loss.window` shares that cost among more scored frames.
    """

    name = "dilated"

    taps: int = Field(default=3, ge=1, le=MOST_TAPS)
    """The frames that a layer reads, the present included."""
    cycle: int = Field(default=4, ge=1, le=8)
    """The dilation starts again at 1 after this many layers."""
    horizon: int = Field(default=0, ge=0, le=MOST_TAPS)
    """The teacher's look-ahead, in the first layer."""

    def reach(self, layer: int, layers: int, context: int) -> Reach:
        step = 2 ** (layer % self.cycle)
        return Reach(tuple(range(0, self.taps * step, step)), 0 if layer else self.horizon)


class CausalConv(TemporalBlock):
    """A depthwise convolution over the frames that the mask allows, and then attention over space."""

    name = "causal_conv"

    def build(self, shape: Shape) -> "Layer":
        from gazeflow_longpast.networks import ConvLayer

        return ConvLayer(shape, MOST_TAPS)

    def refuses(self, reach: Reach) -> str | None:
        return f"it has {MOST_TAPS} taps each way" if max(len(reach.past), reach.future) > MOST_TAPS else None


class MotionGate(Glf):
    """Gates each token by how it differs from its mean over the frames in reach: gaze follows what moves."""

    name = "motion_gate"
    mixes_time = True

    def build(self, shape: Shape) -> "Layer":
        from gazeflow_longpast.networks import MotionLayer

        return MotionLayer(shape)


@hookimpl
def gazeflow_components() -> list[type[Component]]:
    return [Dilated, CausalConv, MotionGate]
