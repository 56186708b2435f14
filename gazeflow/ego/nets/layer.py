"""The base class of the decoder's layers, and the mask as they see it."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn


class Window(NamedTuple):
    """Which frames a layer may read."""

    past: tuple[int, ...]
    """How many frames back, in ascending order from 0."""
    future: int
    """Up to how many frames ahead. Always 0 for the student."""
    present: Tensor
    """(B, T) bool: False for padding before a stream's first frame or after a recording's last."""

    @property
    def lags(self) -> tuple[int, ...]:
        """Every frame in reach, as its distance back. Frames ahead are negative."""
        return (*range(-self.future, 0), *self.past)

    def allowed(self) -> Tensor:
        """(B, T, T) bool: whether the frame of the row may read the frame of the column."""
        frames = torch.arange(self.present.shape[1], device=self.present.device)
        lag = frames[:, None] - frames
        in_reach = torch.stack([lag == each for each in self.lags]).any(0)
        return (in_reach & self.present[:, None]) | (lag == 0)

    def shift(self, values: Tensor, lag: int) -> Tensor:
        """For each frame of (B, T, N, C), the frame `lag` before it; zeros where there is none."""
        source = torch.arange(values.shape[1], device=values.device) - lag
        inside = source.clamp(0, values.shape[1] - 1)
        return values[:, inside] * (self.present[:, inside] & (source == inside))[..., None, None]


class Layer(nn.Module):
    """Only `forward` is required. A layer can override `start` and `step` to stream without recomputing."""

    forgets: ClassVar[bool] = False
    """Whether nothing beyond `window.past` reaches its output, so that training need not give it more."""

    def forward(self, tokens: Tensor, window: Window) -> Tensor:
        """(B, T, N, C) to the same shape, reading other frames only as `window` allows."""
        raise NotImplementedError

    def part(self, tokens: Tensor, window: Window, wanted: slice) -> Tensor:
        """`forward`, for these frames alone. Override it to save the work on the others."""
        return self(tokens, window)[:, wanted]

    def start(self, frame: Tensor, depth: int) -> list[Tensor]:
        """The state before any frame. `frame` is zeros of (B, N, C), and `depth` the furthest lag in reach."""
        return [history(frame, depth)] if depth else []

    def step(self, frame: Tensor, state: list[Tensor], window: Window) -> tuple[Tensor, list[Tensor]]:
        """One new frame (B, N, C) to its output and the next state. `window` spans the last depth + 1 frames."""
        frames = torch.cat([*state, frame[:, None]], 1)
        return self(frames, window)[:, -1], [frames[:, 1:]] if state else []


def history(frame: Tensor, depth: int) -> Tensor:
    return frame.new_zeros(len(frame), depth, *frame.shape[1:])
