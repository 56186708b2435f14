"""From frozen features to gaze logits, over a window or one frame at a time."""

import torch
from torch import Tensor, nn

from gazeflow.ego.contracts import EgoHead, Shape
from gazeflow.ego.heatmaps import SIZE
from gazeflow.ego.nets.architecture import Architecture
from gazeflow.ego.nets.layer import Layer, Window

WEIGHTS = "decoder.safetensors"


class Decoder(nn.Module):
    def __init__(self, architecture: Architecture, features: int, grid: int) -> None:
        super().__init__()
        width = architecture.decoder.width
        self.shape, self.head_component = Shape(width, architecture.decoder.heads, grid), architecture.head
        self.embedding = nn.Identity() if features == width else nn.Linear(features, width)
        self.position = nn.Parameter(0.02 * torch.randn(1 + grid**2, width))
        self.components, self.reaches = zip(*architecture.layers(), strict=True)
        self.stack: list[Layer] = [component.build(self.shape) for component in self.components]
        for component, layer in zip(self.components, self.stack, strict=True):
            if not isinstance(layer, Layer):
                raise component.fault(f"built a {type(layer).__name__}, where a subclass of Layer is required.")
        self.layers = nn.ModuleList(self.stack)
        self.norm = nn.LayerNorm(width)
        self.head = architecture.head.build(self.shape)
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

    def decode(self, tokens: Tensor, present: Tensor, teacher: bool = False) -> dict[str, Tensor]:
        """Embedded tokens (B, T, N, C) to the head's outputs, (B, T, ...). The teacher differs only in its mask."""
        for place, (layer, reach) in enumerate(zip(self.stack, self.reaches, strict=True)):
            tokens = self._before(place, tokens)
            output = layer(tokens, Window(reach.past, reach.future if teacher else 0, present))
            self.components[place].expect_shape("tokens", output, tuple(tokens.shape))
            tokens = output
        outputs = head_outputs(self.head_component, self.head, tokens.flatten(0, 1))
        return {name: each.unflatten(0, tokens.shape[:2]) for name, each in outputs.items()}

    def forward(self, features: Tensor, present: Tensor | None = None, teacher: bool = False) -> Tensor:
        """Features (B, T, N, encoder's width) to logits (B, T, 64, 64)."""
        present = features.new_ones(features.shape[:2], dtype=torch.bool) if present is None else present
        return self.decode(self.embed(features), present, teacher)["logits"]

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
        return head_outputs(self.head_component, self.head, tokens)["logits"], following

    def _before(self, place: int, tokens: Tensor) -> Tensor:
        # The last norm precedes the GLF. After it, the norm would undo the gate.
        return self.norm(tokens) if place == len(self.stack) - 1 else tokens


def head_outputs(component: EgoHead, head: nn.Module, tokens: Tensor) -> dict[str, Tensor]:
    """Tokens (B, N, C) to the head's outputs in float32, checked against its contract."""
    outputs = head(tokens)
    if not (isinstance(outputs, dict) and "logits" in outputs):
        raise component.fault("must return a dictionary of tensors, with `logits` among them.")
    for name, output in outputs.items():
        rest = (SIZE, SIZE) if name == "logits" else getattr(output, "shape", ())[1:]
        component.expect_shape(f"'{name}'", output, (len(tokens), *rest))
    return {name: output.float() for name, output in outputs.items()}


def probabilities(logits: Tensor) -> Tensor:
    """(..., 64, 64) to maps that sum to 1."""
    return logits.flatten(-2).softmax(-1).unflatten(-1, (SIZE, SIZE))
