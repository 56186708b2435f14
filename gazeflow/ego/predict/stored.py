"""The network that a stored ego model deploys."""

from pathlib import Path

import numpy as np
from torch import Tensor, nn

from gazeflow.ego.familiar import NOVELTY
from gazeflow.ego.nets.decoder import WEIGHTS, Decoder, probabilities
from gazeflow.ego.nets.encoder import FrozenEncoder
from gazeflow.ego.nets.novelty import CEILING, FrameNovelty
from gazeflow.ego.settings import EgoModel
from gazeflow.runtimes.engines import Deployable
from gazeflow.training.checkpoint import load_weights


class StreamStep(nn.Module):
    """The causal decoder on one frame."""

    def __init__(self, encoder: FrozenEncoder, decoder: Decoder, novelty: FrameNovelty | None = None) -> None:
        super().__init__()
        self.encoder, self.decoder, self.novelty = encoder, decoder, novelty

    def forward(self, frame: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """uint8 (1, size, size, 3) and the state, to a heatmap (1, 64, 64), any novelty (1,) and the next state."""
        tokens = self.encoder(frame)
        logits, following = self.decoder.step(tokens, list(state))
        novelty = [self.novelty(tokens)] if self.novelty else []
        return probabilities(logits), *novelty, *following


def deployable(folder: Path, stored: EgoModel) -> Deployable:
    frozen, architecture = stored.network()

    def build() -> nn.Module:
        encoder = FrozenEncoder.stored(frozen, folder)
        decoder = Decoder(architecture, encoder.width, encoder.grid)
        load_weights(decoder, folder / WEIGHTS)
        return StreamStep(encoder, decoder, FrameNovelty.stored(folder, encoder.width)).eval()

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
    outputs = ["heatmap"]
    if (folder / NOVELTY).exists():
        outputs.append("novelty")
        metadata["novelty"] = f"(1,), from 0 to {CEILING}. Above 1, the frame is unlike the training frames."
    outputs += [f"next_{name}" for name in state]
    return Deployable(build, {"frame": frame, **state}, outputs, metadata, False)
