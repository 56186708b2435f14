"""A part's frozen features, whether or not they are cached."""

from pathlib import Path

import numpy as np
import polars as pl
import torch

from gazeflow.ego.contracts import Encoder
from gazeflow.ego.inputs.footage import Footage
from gazeflow.ego.nets.encoder import FrozenEncoder
from gazeflow.ego.steps.features import as_cached
from gazeflow.training.device import choose_device
from gazeflow.training.options import Compute


class Tokens:
    def __init__(self, footage: Footage, weights: Path, encoder: Encoder, compute: Compute) -> None:
        self.footage, self.size, self.batch = footage, encoder.size, compute.inference_batch
        self.device = choose_device(compute.device)
        self.frozen = FrozenEncoder.stored(encoder, weights).to(self.device) if footage.store is None else None

    def read(self, frames: pl.DataFrame) -> tuple[torch.Tensor, np.ndarray]:
        """(T, N, C) for frames of one sequence, and which of them could be decoded."""
        inputs, readable = self.footage.read(frames, self.size)
        tensor = torch.from_numpy(inputs).to(self.device)
        if self.frozen:
            # Rounded alike, so that the cache changes no score.
            tensor = torch.cat([as_cached(self.frozen(part)) for part in tensor.split(self.batch)])
        return tensor, readable
