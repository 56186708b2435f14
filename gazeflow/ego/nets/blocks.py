"""The built-in temporal blocks and GLFs. Their networks are in `nets`, which needs torch."""

from typing import TYPE_CHECKING

from gazeflow.ego.contracts import Glf, Reach, Shape, TemporalBlock

if TYPE_CHECKING:
    from gazeflow.ego.nets.layer import Layer


class Divided(TemporalBlock):
    """Attention over time at each position, and then over space in each frame."""

    name = "divided"

    def build(self, shape: Shape) -> "Layer":
        from gazeflow.ego.nets.temporal import DividedLayer

        return DividedLayer(shape)


class Joint(TemporalBlock):
    """One attention over all tokens of all frames in reach."""

    name = "joint"

    same_place: bool = True
    """Heads prefer recent frames, and half of them a token's own place. Without that, they hardly see change."""

    def build(self, shape: Shape) -> "Layer":
        from gazeflow.ego.nets.temporal import JointLayer

        return JointLayer(shape, self.same_place)


class Gru(TemporalBlock):
    """A GRU over time at each position, and then attention over space. Its past is not bounded by the context."""

    name = "gru"

    def build(self, shape: Shape) -> "Layer":
        from gazeflow.ego.nets.temporal import GruLayer

        return GruLayer(shape)

    def refuses(self, reach: Reach) -> str | None:
        unbroken = len(reach.past) > 1 and reach.past == tuple(range(len(reach.past)))
        return None if unbroken else "a GRU reads every earlier frame"


class NoTemporal(TemporalBlock):
    """Attention over space alone: the control for whether time helps."""

    name = "none"
    mixes_time = False

    def build(self, shape: Shape) -> "Layer":
        from gazeflow.ego.nets.temporal import SpatialLayer

        return SpatialLayer(shape)


class Dot(Glf):
    """The paper's: each token is gated by its cosine with a query made from the frame's global token."""

    name = "dot"

    def build(self, shape: Shape) -> "Layer":
        from gazeflow.ego.nets.focus import DotFocus

        return DotFocus(shape)


class CrossAttention(Glf):
    """The query first attends to the patches of all frames that the mask allows."""

    name = "cross_attention"
    mixes_time = True

    def build(self, shape: Shape) -> "Layer":
        from gazeflow.ego.nets.focus import CrossAttentionFocus

        return CrossAttentionFocus(shape)


class GlobalLocal(Glf):
    """Global-local correlation (Lai et al.): each patch attends only to itself and to the global token."""

    name = "global_local"

    def build(self, shape: Shape) -> "Layer":
        from gazeflow.ego.nets.focus import GlobalLocalCorrelation

        return GlobalLocalCorrelation(shape)


class NoGlf(Glf):
    """The tokens go straight to the head."""

    name = "none"

    def build(self, shape: Shape) -> "Layer":
        from gazeflow.ego.nets.focus import NoFocus

        return NoFocus()
