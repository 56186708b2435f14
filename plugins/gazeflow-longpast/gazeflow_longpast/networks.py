"""The networks. Neither implements `step`: gazeflow streams them from a buffer of recent frames."""

import torch
from torch import Tensor, nn

from gazeflow.api import Layer, Shape, SpatialLayer, Window


class ConvLayer(Layer):
    def __init__(self, shape: Shape, taps: int) -> None:
        super().__init__()
        self.norm, self.mix = nn.LayerNorm(shape.width), nn.Linear(shape.width, shape.width)
        self.past, self.future = (nn.Parameter(0.2 * torch.randn(taps, shape.width)) for _ in range(2))
        self.space = SpatialLayer(shape)

    def forward(self, tokens: Tensor, window: Window) -> Tensor:
        """(B, T, N, C) to the same."""
        normed = self.norm(tokens)
        taps = [*zip(window.past, self.past, strict=False), *((-1 - k, self.future[k]) for k in range(window.future))]
        mixed = torch.zeros_like(normed)
        for lag, weight in taps:
            mixed = mixed + weight.to(normed.dtype) * window.shift(normed, lag)
        return self.space(tokens + self.mix(nn.functional.gelu(mixed)), window)


class MotionLayer(Layer):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.gate = nn.Linear(shape.width, 1)

    def forward(self, tokens: Tensor, window: Window) -> Tensor:
        """(B, T, N, C) to the same."""
        allowed = window.allowed().to(tokens.dtype)
        usual = ((allowed / allowed.sum(2, keepdim=True)) @ tokens.flatten(2)).view(tokens.shape)
        return tokens + self.gate((tokens - usual).abs()).tanh() * tokens
