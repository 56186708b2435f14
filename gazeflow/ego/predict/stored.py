"""The network that a stored ego model deploys."""

from pathlib import Path

import numpy as np
from torch import Tensor, nn

from gazeflow.ego.nets.decoder import WEIGHTS, Decoder, probabilities
from gazeflow.ego.nets.encoder import FrozenEncoder
from gazeflow.ego.settings import EgoModel
from gazeflow.runtimes.engines import Deployable
from gazeflow.training.checkpoint import load_weights


class StreamStep(nn.Module):
    """The causal student on one frame."""

    def __init__(self, encoder: FrozenEncoder, decoder: Decoder) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder

    def forward(self, frame: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """uint8 (1, size, size, 3) and the state, to a heatmap (1, 64, 64) and the next state."""
        logits, following = self.decoder.step(self.encoder(frame), list(state))
        return probabilities(logits), *following


def deployable(folder: Path, stored: EgoModel) -> Deployable:
    frozen, architecture = stored.network()

    def build() -> nn.Module:
        encoder = FrozenEncoder.stored(frozen, folder)
        decoder = Decoder(architecture, encoder.width, encoder.grid)
        load_weights(decoder, folder / WEIGHTS)
        return StreamStep(encoder, decoder).eval()

    frame = np.random.default_rng(0).integers(256, size=(1, stored.size, stored.size, 3), dtype=np.uint8)
    state = {f"state_{place}": zeros for place, zeros in enumerate(stored.blank_state())}
    metadata = {
        "frame": f"uint8 RGB (1, {stored.size}, {stored.size}, 3): the upright frame"
        + ("'s central square" if stored.framing == "centre" else ", whole and stretched")
        + ", resized by area. Normalisation is in the graph.",
        "state": f"Start each state_K at zero. Feed next_state_K back with the frame {stored.stride_s:.4g} s later.",
        "heatmap": "(1, 64, 64), summing to 1. Cell (row, column) is (x, y) = (column / 64, row / 64) from top left.",
        "settings": stored.model_dump_json(include={"size", "stride_s", "framing", "generated_data"}),
    }
    return Deployable(
        build, {"frame": frame, **state}, ["heatmap", *(f"next_{name}" for name in state)], metadata, False
    )
