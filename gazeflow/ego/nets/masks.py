"""The built-in temporal masks."""

from pydantic import Field

from gazeflow.ego.contracts import Mask, Reach


class Causal(Mask):
    """No look-ahead, and so no teacher."""

    name = "causal"

    def reach(self, layer: int, layers: int, context: int) -> Reach:
        return Reach(tuple(range(context)))


class Lookahead(Mask):
    """The paper's mask: every layer of the teacher looks ahead, so L layers see L × horizon frames."""

    name = "lookahead"

    horizon: int = Field(default=5, ge=0, le=256)
    """In frames, after the stride."""

    def reach(self, layer: int, layers: int, context: int) -> Reach:
        return Reach(tuple(range(context)), self.horizon)


class ExactHorizon(Lookahead):
    """Only the first layer of the teacher looks ahead, so it sees exactly `horizon` frames."""

    name = "exact_horizon"

    def reach(self, layer: int, layers: int, context: int) -> Reach:
        return Reach(tuple(range(context)), 0 if layer else self.horizon)
