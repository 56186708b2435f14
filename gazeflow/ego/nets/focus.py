"""Global-local focusing. Token 0 of each frame is its global token."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from gazeflow.ego.contracts import Shape
from gazeflow.ego.nets.attention import Projections, attend_across_frames, mlp, remember
from gazeflow.ego.nets.layer import Layer, Window
from gazeflow.ego.nets.temporal import KeyValueLayer, SpatialLayer


def _gated(tokens: Tensor, query: Tensor) -> Tensor:
    gate = (normalize(tokens, dim=-1) * normalize(query, dim=-1)).sum(-1, keepdim=True)
    return tokens + gate * tokens


class _Query(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.linear = nn.LayerNorm(width), nn.Linear(width, width)
        self.prior = nn.Parameter(0.02 * torch.randn(width))

    def forward(self, tokens: Tensor) -> Tensor:
        """(..., N, C) to (..., 1, C)."""
        return self.linear(self.norm(tokens[..., :1, :])) + self.prior


class NoFocus(Layer):
    def forward(self, tokens: Tensor, window: Window) -> Tensor:
        """(B, T, N, C), unchanged."""
        return tokens


class DotFocus(Layer):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.query = _Query(shape.width)

    def forward(self, tokens: Tensor, window: Window) -> Tensor:
        """(B, T, N, C) to the same."""
        return _gated(tokens, self.query(tokens))


class CrossAttentionFocus(KeyValueLayer):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads, self.query = shape.heads, _Query(shape.width)
        self.to_query, self.out = nn.Linear(shape.width, shape.width), nn.Linear(shape.width, shape.width)
        self.to_key_value = nn.Sequential(nn.LayerNorm(shape.width), nn.Linear(shape.width, 2 * shape.width))

    def _focus(self, tokens: Tensor, keys: Tensor, values: Tensor, window: Window) -> Tensor:
        query, first = self.query(tokens), keys.shape[1] - tokens.shape[1]
        patches = keys[:, :, 1:], values[:, :, 1:]
        gathered = attend_across_frames(self.to_query(query), *patches, self.heads, window, first, {})
        return _gated(tokens, query + self.out(gathered))

    def forward(self, tokens: Tensor, window: Window) -> Tensor:
        """(B, T, N, C) to the same."""
        key, value = self.to_key_value(tokens).chunk(2, -1)
        return self._focus(tokens, key, value, window)

    def step(self, frame: Tensor, state: list[Tensor], window: Window) -> tuple[Tensor, list[Tensor]]:
        (keys, values), state = remember(state, *self.to_key_value(frame).chunk(2, -1))
        return self._focus(frame[:, None], keys, values, window)[:, 0], state


class GlobalLocalCorrelation(Layer):
    """Ordinary self-attention beside attention that is suppressed but for each token itself and the global token."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.plain = SpatialLayer(shape)
        self.correlation, self.mlp = Projections(shape), mlp(shape.width)
        self.merge = nn.Sequential(nn.Linear(2 * shape.width, shape.width), nn.LayerNorm(shape.width))

    def forward(self, tokens: Tensor, window: Window) -> Tensor:
        """(B, T, N, C) to the same."""
        query, key, value = (each.unflatten(3, (self.correlation.heads, -1)) for each in self.correlation(tokens))
        # A softmax over two scores is the sigmoid of their difference.
        to_global = ((query * (key[:, :, :1] - key)).sum(-1, keepdim=True) * query.shape[-1] ** -0.5).sigmoid()
        correlated = tokens + self.correlation.out((value + to_global * (value[:, :, :1] - value)).flatten(3))
        return self.merge(torch.cat([self.plain(tokens, window), correlated + self.mlp(correlated)], -1))
