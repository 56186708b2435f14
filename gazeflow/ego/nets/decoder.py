"""From frozen features to gaze logits, over a window or one frame at a time."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pixel_shuffle

from gazeflow.ego.contracts import Shape
from gazeflow.ego.heatmaps import SIZE
from gazeflow.ego.nets.architecture import Architecture
from gazeflow.ego.nets.layer import Layer, Window

WEIGHTS = "decoder.safetensors"


class Decoder(nn.Module):
    def __init__(self, architecture: Architecture, features: int, grid: int) -> None:
        super().__init__()
        width, head = architecture.decoder.width, architecture.head
        self.shape, self.options = Shape(width, architecture.decoder.heads, grid), head
        self.embedding = nn.Identity() if features == width else nn.Linear(features, width)
        self.position = nn.Parameter(0.02 * torch.randn(1 + grid**2, width))
        self.components, self.reaches = zip(*architecture.layers(), strict=True)
        self.stack: list[Layer] = [component.build(self.shape) for component in self.components]
        for component, layer in zip(self.components, self.stack, strict=True):
            if not isinstance(layer, Layer):
                raise component.fault(f"built a {type(layer).__name__}, where a subclass of Layer is required.")
        self.layers = nn.ModuleList(self.stack)
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, head.subgrid**2)
        self.depths = [max(reach.past) for reach in self.reaches]
        blank = torch.zeros(1, 1 + grid**2, width)
        self.state_sizes = [
            len(layer.start(blank, depth)) for layer, depth in zip(self.stack, self.depths, strict=True)
        ]

    def embed(self, features: Tensor) -> Tensor:
        """(..., N, encoder's width) to (..., N, C)."""
        tokens = self.embedding(features.to(self.position.dtype))
        # Under autocast the tokens stay in half precision, which halves the memory traffic of every later layer.
        return tokens + self.position.to(tokens.dtype)

    def decode(self, tokens: Tensor, present: Tensor, teacher: bool = False) -> Tensor:
        """Embedded tokens (B, T, N, C) to logits (B, T, 64, 64). The teacher differs only in its mask."""
        for place, (layer, reach) in enumerate(zip(self.stack, self.reaches, strict=True)):
            tokens = self._before(place, tokens)
            output = layer(tokens, Window(reach.past, reach.future if teacher else 0, present))
            self.components[place].expect_shape("tokens", output, tuple(tokens.shape))
            tokens = output
        return self._logits(tokens.flatten(0, 1)).unflatten(0, tokens.shape[:2])

    def forward(self, features: Tensor, present: Tensor | None = None, teacher: bool = False) -> Tensor:
        """Features (B, T, N, encoder's width) to logits (B, T, 64, 64)."""
        present = features.new_ones(features.shape[:2], dtype=torch.bool) if present is None else present
        return self.decode(self.embed(features), present, teacher)

    def start(self) -> list[Tensor]:
        """The state of one stream before its first frame: which recent frames exist, and then each layer's own."""
        blank = torch.zeros_like(self.position)[None]
        states = [layer.start(blank, depth) for layer, depth in zip(self.stack, self.depths, strict=True)]
        return [blank.new_zeros(1, max(self.depths) + 1), *(tensor for state in states for tensor in state)]

    def step(self, features: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """One frame's features (1, N, encoder's width) to logits (1, 64, 64) and the next state."""
        seen = torch.cat([state[0][:, 1:], torch.ones_like(state[0][:, :1])], 1)
        tokens, rest, following = self.embed(features), state[1:], [seen]
        for place, (layer, reach, size) in enumerate(zip(self.stack, self.reaches, self.state_sizes, strict=True)):
            window = Window(reach.past, 0, seen[:, -self.depths[place] - 1 :] > 0)
            tokens, own = layer.step(self._before(place, tokens), rest[:size], window)
            rest, following = rest[size:], following + own
        return self._logits(tokens), following

    def _before(self, place: int, tokens: Tensor) -> Tensor:
        # The last norm precedes the GLF. After it, the norm would undo the gate.
        return self.norm(tokens) if place == len(self.stack) - 1 else tokens

    def _logits(self, tokens: Tensor) -> Tensor:
        # The 1×1 convolution commutes with bilinear upsampling, and is far cheaper before it.
        cells = self.head(tokens[:, 1:]).float().mT.unflatten(2, (self.shape.grid, self.shape.grid))
        cells = pixel_shuffle(cells, self.options.subgrid) if self.options.subgrid > 1 else cells
        return interpolate(cells, (SIZE, SIZE), mode="bilinear")[:, 0] / self.options.temperature


def probabilities(logits: Tensor) -> Tensor:
    """(..., 64, 64) to maps that sum to 1."""
    return logits.flatten(-2).softmax(-1).unflatten(-1, (SIZE, SIZE))
