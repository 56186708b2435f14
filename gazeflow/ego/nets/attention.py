"""Attention within a frame, and across the frames in a window."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from gazeflow.ego.contracts import Shape
from gazeflow.ego.nets.layer import Window

NEVER = -1e4
"""Added to a masked score. It is finite in half precision, and its exponential is exactly 0."""


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    """(B, Q, C) over (B, K, C), to (B, Q, C)."""
    query, key, value = (each.unflatten(2, (heads, -1)).transpose(1, 2) for each in (query, key, value))
    return scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)


def _rotated(values: Tensor, heads: int, first_frame: int = 0) -> Tensor:
    """Rotary positions over the frames of (B, T, N, C), so that attention sees only how far apart two frames are."""
    a, b = values.unflatten(3, (heads, 2, -1)).unbind(4)
    speeds = torch.linspace(0, -math.log(100), a.shape[-1], device=values.device).exp()
    angles = ((torch.arange(values.shape[1], device=values.device) + first_frame)[:, None] * speeds)[:, None, None]
    cos, sin = angles.cos().to(values.dtype), angles.sin().to(values.dtype)
    return torch.stack([a * cos - b * sin, a * sin + b * cos], 4).flatten(3)


def attend_across_frames(
    query: Tensor, key: Tensor, value: Tensor, heads: int, window: Window, first: int, bias: Mapping[int, Tensor]
) -> Tensor:
    """The queries (B, T', Q, C) of the frames from `first` on, over all tokens of the frames in reach, (B, T, N, C).

    A frame at a time, so that work and memory grow with the window and not with T². `bias` may be empty, or holds
    (heads, Q, N) for each lag.
    """
    keys, values, outputs = _rotated(key, heads).unbind(1), value.unbind(1), []
    barred = torch.where(window.allowed(), 0, NEVER)
    for now, own in enumerate(_rotated(query, heads, first).unbind(1), first):
        seen = [now - lag for lag in window.lags if 0 <= now - lag < len(keys)]
        mask = torch.cat([barred[:, now, frame, None].expand(-1, key.shape[2]) for frame in seen], 1)[:, None, None]
        if bias:
            mask = mask + torch.cat([bias[now - frame] for frame in seen], -1)
        gathered = [torch.cat([each[frame] for frame in seen], 1) for each in (keys, values)]
        outputs.append(attend(own, gathered[0], gathered[1], heads, mask.to(own.dtype)))
    return torch.stack(outputs, 1)


class Projections(nn.Module):
    """A pre-norm attention's weights."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.norm = nn.LayerNorm(shape.width)
        self.qkv = nn.Linear(shape.width, 3 * shape.width)
        self.out = nn.Linear(shape.width, shape.width)

    def forward(self, tokens: Tensor) -> tuple[Tensor, ...]:
        """(..., C) to a query, key and value of that shape."""
        return self.qkv(self.norm(tokens)).chunk(3, -1)


def mlp(width: int) -> nn.Sequential:
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


def remember(state: list[Tensor], *newest: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Append one frame (B, N, C) to each history. Returns the longer histories, and the next state."""
    joined = [torch.cat([*state[place : place + 1], frame[:, None]], 1) for place, frame in enumerate(newest)]
    return joined, [each[:, 1:] for each in joined] if state else []
