"""The built-in schedules."""

import math
from types import SimpleNamespace
from typing import Any

from pydantic import Field

from gazeflow.errors import InputError
from gazeflow.training.contracts import Keywords, Schedule, Share


class Cosine(Schedule):
    """Half a cosine, down to zero."""

    name = "cosine"

    def factor(self, step: int, steps: int, steps_per_epoch: int) -> float:
        return 0.5 * (1 + math.cos(math.pi * step / steps))


class Linear(Schedule):
    """A straight line, down to zero."""

    name = "linear"

    def factor(self, step: int, steps: int, steps_per_epoch: int) -> float:
        return 1 - step / steps


class Constant(Schedule):
    """No decay."""

    name = "constant"

    def factor(self, step: int, steps: int, steps_per_epoch: int) -> float:
        return 1.0


class Stepped(Schedule):
    """Constant, with sudden drops."""

    name = "step"

    at: list[Share] = [0.5, 0.75]
    """When it drops, as shares of the training after the warm-up."""
    by: float = Field(default=0.1, gt=0, le=1)
    """What each drop multiplies it by."""

    def factor(self, step: int, steps: int, steps_per_epoch: int) -> float:
        return self.by ** sum(step >= round(share * steps) for share in self.at)


class TimmSchedule(Schedule):
    """Any of timm's schedulers but `plateau`."""

    name = "timm"

    algorithm: str = "tanh"
    """timm's name for it, such as `tanh`, `poly`, `step` or `multistep`."""
    options: Keywords = {}
    """Arguments of `create_scheduler_v2`. Epochs count from the warm-up's end, and rates are shares of `train.lr`."""

    def factor(self, step: int, steps: int, steps_per_epoch: int) -> float:
        from timm.scheduler import create_scheduler_v2

        if self.algorithm in ("plateau", "none"):
            raise InputError(f"train.schedule: {self.algorithm} is not supported. See `constant` and `train.patience`.")
        # A scheduler only writes to its optimiser's groups.
        holder: Any = SimpleNamespace(param_groups=[{"lr": 1.0}])
        length: dict[str, Any] = {"num_epochs": steps / steps_per_epoch, "updates_per_epoch": steps_per_epoch}
        options: dict[str, Any] = self.options
        try:
            scheduler, _ = create_scheduler_v2(holder, self.algorithm, step_on_epochs=False, **length, **options)
            scheduler.step_update(step)
        except (TypeError, ValueError, AssertionError, ZeroDivisionError) as error:
            raise InputError(f"train.schedule: timm cannot make {self.algorithm}: {error}") from None
        return holder.param_groups[0]["lr"]


SCHEDULES: list[type[Schedule]] = [Cosine, Linear, Constant, Stepped, TimmSchedule]
