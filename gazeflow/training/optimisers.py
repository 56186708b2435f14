"""The built-in optimisers."""

from typing import TYPE_CHECKING, Any

from pydantic import Field

from gazeflow.errors import InputError, suggest
from gazeflow.training.contracts import Keywords, Optimiser, Share

if TYPE_CHECKING:
    from torch.optim import Optimizer


class AdamW(Optimiser):
    """Adam with decoupled weight decay."""

    name = "adamw"

    betas: list[Share] = Field(default=[0.9, 0.999], min_length=2, max_length=2)
    """How slowly the means of the gradient and of its square move."""
    eps: float = Field(default=1e-8, gt=0)
    """Added to the gradient's typical size before dividing by it."""

    def build(self, groups: list[dict[str, Any]], lr: float, fused: bool) -> "Optimizer":
        import torch

        return torch.optim.AdamW(groups, lr, (self.betas[0], self.betas[1]), self.eps, fused=fused)


class Sgd(Optimiser):
    """Stochastic gradient descent with momentum."""

    name = "sgd"

    momentum: Share = 0.9
    """0 is plain gradient descent."""
    nesterov: bool = False
    """Use Nesterov's form of the momentum."""

    def build(self, groups: list[dict[str, Any]], lr: float, fused: bool) -> "Optimizer":
        import torch

        return torch.optim.SGD(groups, lr, self.momentum, nesterov=self.nesterov and self.momentum > 0)


class TimmOptimiser(Optimiser):
    """Any of timm's first-order optimisers."""

    name = "timm"

    algorithm: str = "lion"
    """timm's name for it, such as `lion`, `lamb`, `adam` or `rmsprop`."""
    options: Keywords = {}
    """Its own arguments, such as `betas` or `momentum`."""

    def build(self, groups: list[dict[str, Any]], lr: float, fused: bool) -> "Optimizer":
        from timm import optim

        if self.algorithm not in (known := optim.list_optimizers()):
            raise InputError(
                f"train.optimiser: timm has no optimiser '{self.algorithm}'. {suggest(self.algorithm, known)}"
            )
        if optim.get_optimizer_info(self.algorithm).second_order:
            raise InputError(f"train.optimiser: {self.algorithm} needs second derivatives, which are not computed")
        if taken := self.options.keys() & {"lr", "weight_decay"}:
            raise InputError(f"train.optimiser.options: write {min(taken)} as `train.{min(taken)}`")
        options: dict[str, Any] = self.options
        try:
            return optim.create_optimizer_v2(groups, self.algorithm, lr, **options)
        except (TypeError, ValueError, AssertionError, ImportError) as error:
            raise InputError(f"train.optimiser: timm cannot make {self.algorithm}: {error}") from None


OPTIMISERS: list[type[Optimiser]] = [AdamW, Sgd, TimmOptimiser]
