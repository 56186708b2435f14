"""The contracts of an optimiser and a schedule."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from gazeflow.plugin.component import Component

if TYPE_CHECKING:
    from torch.optim import Optimizer

Share = Annotated[float, Field(ge=0, lt=1)]
Keywords = dict[str, bool | int | float | str | list[int | float] | None]
"""Arguments that are passed on to a library."""


class Optimiser(Component):
    """Turns gradients into changes of the weights."""

    kind = "optimiser"

    @abstractmethod
    def build(self, groups: list[dict[str, Any]], lr: float, fused: bool) -> "Optimizer":
        """Each group has its `params` and its `weight_decay`, and gets its `lr` from the loop before every step.

        `fused` says whether torch's fused kernels may be used. All that the optimiser remembers must be in its
        `state_dict`, as tensors, numbers, text and containers of them, or training will not resume exactly.
        """


class Schedule(Component):
    """The learning rate after the warm-up."""

    kind = "schedule"

    @abstractmethod
    def factor(self, step: int, steps: int, steps_per_epoch: int) -> float:
        """The share of `train.lr` at this one of `steps` steps. Both count from the end of the warm-up.

        It must depend on its arguments alone, since training can resume at any step.
        """
