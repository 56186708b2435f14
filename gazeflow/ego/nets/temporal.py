"""The temporal blocks."""

import math

import torch
from torch import Tensor, nn

from gazeflow.ego.contracts import Shape
from gazeflow.ego.nets.attention import NEVER, Projections, attend, attend_across_frames, mlp, remember
from gazeflow.ego.nets.layer import Layer, Window, history

_DISTINCT_LAGS = 32


class SpatialLayer(Layer):
    """A transformer block within each frame."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.attention, self.mlp = Projections(shape), mlp(shape.width)

    def forward(self, tokens: Tensor, window: Window) -> Tensor:
        """(..., N, C) to the same."""
        query, key, value = self.attention(tokens.flatten(0, -3))
        tokens = tokens + self.attention.out(attend(query, key, value, self.attention.heads)).view(tokens.shape)
        return tokens + self.mlp(tokens)


class KeyValueLayer(Layer):
    """A layer that streams from cached keys and values."""

    forgets = True

    def start(self, frame: Tensor, depth: int) -> list[Tensor]:
        return [history(frame, depth), history(frame, depth)] if depth else []


class DividedLayer(KeyValueLayer):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.time, self.space = Projections(shape), SpatialLayer(shape)
        # Each head starts with its own preference for recent frames.
        slopes = 2.0 ** -torch.arange(shape.heads)
        self.lag_bias = nn.Parameter(-torch.arange(-_DISTINCT_LAGS, _DISTINCT_LAGS + 1).abs()[:, None] * slopes)

    def _bias(self, window: Window) -> Tensor:
        """(B, T, T, heads)."""
        frames = torch.arange(window.present.shape[1], device=window.present.device)
        lag = (frames[:, None] - frames).clamp(-_DISTINCT_LAGS, _DISTINCT_LAGS)
        return torch.where(window.allowed()[..., None], self.lag_bias[lag + _DISTINCT_LAGS], NEVER)

    def forward(self, tokens: Tensor, window: Window) -> Tensor:
        """(B, T, N, C) to the same."""
        return self.part(tokens, window, slice(None))

    def part(self, tokens: Tensor, window: Window, wanted: slice) -> Tensor:
        query, key, value = (
            each.unflatten(3, (self.time.heads, -1)).permute(0, 2, 3, 1, 4) for each in self.time(tokens)
        )
        bias = self._bias(window)[:, wanted].permute(0, 3, 1, 2)[:, None]
        scores = query[..., wanted, :] @ key.mT * query.shape[-1] ** -0.5 + bias
        mixed = (scores.softmax(-1).to(value.dtype) @ value).permute(0, 3, 1, 2, 4).flatten(3)
        return self.space(tokens[:, wanted] + self.time.out(mixed), window)

    def step(self, frame: Tensor, state: list[Tensor], window: Window) -> tuple[Tensor, list[Tensor]]:
        query, key, value = self.time(frame)
        (keys, values), state = remember(state, key, value)
        query, keys, values = (each.unflatten(-1, (self.time.heads, -1)) for each in (query[:, None], keys, values))
        scores = (query * keys).sum(-1) * query.shape[-1] ** -0.5 + self._bias(window)[:, -1, :, None]
        mixed = (scores.softmax(1)[..., None] * values).sum(1).flatten(2)
        return self.space(frame + self.time.out(mixed), window), state


class JointLayer(KeyValueLayer):
    own_place: Tensor | None

    def __init__(self, shape: Shape, same_place: bool) -> None:
        super().__init__()
        self.attention, self.mlp = Projections(shape), mlp(shape.width)
        # Such a head starts with 95% of its attention on a token's own place.
        bonus = math.log(20 * shape.grid**2) * (torch.arange(shape.heads) % 2 == 0)
        self.register_buffer("own_place", bonus if same_place else None)

    def _bias(self, tokens: Tensor, window: Window) -> dict[int, Tensor]:
        """For each lag, (heads, N, N)."""
        if self.own_place is None:
            return {}
        places = self.own_place[:, None, None] * torch.eye(tokens.shape[2], device=tokens.device)
        slopes = 2.0 ** -torch.arange(len(places), device=tokens.device)[:, None, None]
        return {lag: places - abs(lag) * slopes for lag in window.lags}

    def _mix(self, tokens: Tensor, query: Tensor, keys: Tensor, values: Tensor, window: Window, first: int) -> Tensor:
        heads, bias = self.attention.heads, self._bias(tokens, window)
        tokens = tokens + self.attention.out(attend_across_frames(query, keys, values, heads, window, first, bias))
        return tokens + self.mlp(tokens)

    def forward(self, tokens: Tensor, window: Window) -> Tensor:
        """(B, T, N, C) to the same."""
        return self.part(tokens, window, slice(0, None))

    def part(self, tokens: Tensor, window: Window, wanted: slice) -> Tensor:
        query, key, value = self.attention(tokens)
        return self._mix(tokens[:, wanted], query[:, wanted], key, value, window, wanted.start)

    def step(self, frame: Tensor, state: list[Tensor], window: Window) -> tuple[Tensor, list[Tensor]]:
        query, key, value = self.attention(frame)
        (keys, values), state = remember(state, key, value)
        return self._mix(frame[:, None], query[:, None], keys, values, window, keys.shape[1] - 1)[:, 0], state


class GruLayer(Layer):
    """The cell is written out, since torch's own runs in neither mixed precision on a CPU nor 8 bits in ONNX."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.from_input = nn.Sequential(nn.LayerNorm(shape.width), nn.Linear(shape.width, 3 * shape.width))
        self.from_state = nn.Linear(shape.width, 3 * shape.width)
        self.out, self.space = nn.Linear(shape.width, shape.width), SpatialLayer(shape)

    def _cell(self, given: Tensor, state: Tensor) -> Tensor:
        (reset, update, new), (own_reset, own_update, own_new) = given.chunk(3, -1), self.from_state(state).chunk(3, -1)
        candidate = (new + (reset + own_reset).sigmoid() * own_new).tanh()
        return candidate + (update + own_update).sigmoid() * (state - candidate)

    def forward(self, tokens: Tensor, window: Window) -> Tensor:
        """(B, T, N, C) to the same. The teacher fuses frame t with the state at t + H, or at the last frame."""
        return self.part(tokens, window, slice(None))

    def part(self, tokens: Tensor, window: Window, wanted: slice) -> Tensor:
        state, states = torch.zeros_like(tokens[:, 0]), []
        for given, present in zip(self.from_input(tokens).unbind(1), window.present.unbind(1), strict=True):
            state = torch.where(present[:, None, None], self._cell(given, state), state)
            states.append(state)
        ahead = torch.stack([states[min(now + window.future, len(states) - 1)] for now in range(len(states))], 1)
        return self.space(tokens[:, wanted] + self.out(ahead[:, wanted]), window)

    def start(self, frame: Tensor, depth: int) -> list[Tensor]:
        return [frame.clone()]

    def step(self, frame: Tensor, state: list[Tensor], window: Window) -> tuple[Tensor, list[Tensor]]:
        hidden = self._cell(self.from_input(frame), state[0])
        return self.space(frame + self.out(hidden), window), [hidden]
