"""The weights that training keeps beside the current ones: their average, and the best so far."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from gazeflow.errors import InputError


def _copied(module: nn.Module, device: str | None = None) -> dict[str, Tensor]:
    return {name: tensor.to(device, copy=True) for name, tensor in module.state_dict().items()}


class Average:
    """An exponential moving average of a module's parameters and buffers, over the steps taken."""

    def __init__(self, module: nn.Module, decay: float) -> None:
        self.module, self.decay, self.weights = module, decay, _copied(module)
        # Counts, and masks that hold minus infinity, have no mean.
        self._moving = [name for name, x in self.weights.items() if x.is_floating_point() and x.isfinite().all()]

    def update(self, step: int) -> None:
        # Scaled as Adam scales its moments, or a short training would mostly keep the weights that it began with.
        share = (1 - self.decay) / (1 - self.decay ** (step + 1))
        current = self.module.state_dict()
        moving = self._moving
        torch._foreach_lerp_([self.weights[name] for name in moving], [current[name] for name in moving], share)
        for name in current.keys() - moving:
            self.weights[name].copy_(current[name])

    @contextmanager
    def in_place(self) -> Iterator[None]:
        current = _copied(self.module)
        self.module.load_state_dict(self.weights)
        yield
        self.module.load_state_dict(current)

    def state_dict(self) -> dict[str, Tensor]:
        return self.weights

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for name, tensor in state.items():
            self.weights[name].copy_(tensor)


class Best:
    """The epoch with the lowest validation figure."""

    def __init__(self, patience: int) -> None:
        self.patience, self.figure, self.epoch = patience, math.inf, 0
        self.weights: dict[str, Tensor] = {}

    def consider(self, module: nn.Module, figures: dict[str, float], epoch: int) -> None:
        name, figure = next(iter(figures.items()))
        if figure < self.figure:
            self.figure, self.epoch, self.weights = figure, epoch, _copied(module, "cpu")
        elif not self.weights:
            raise InputError(f"`train.patience` follows '{name}', which is {figure}. Check the validation data.")

    def out_of_patience(self, epoch: int) -> bool:
        return epoch - self.epoch >= self.patience

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
