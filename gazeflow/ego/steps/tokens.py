"""A part's frozen features, whether or not they are cached."""

from pathlib import Path

import numpy as np
import polars as pl
import torch

from gazeflow.ego.contracts import Encoder
from gazeflow.ego.inputs.footage import Footage, measured_gaze
from gazeflow.ego.inputs.measured import as_signal
from gazeflow.ego.nets.encoder import FrozenEncoder
from gazeflow.ego.nets.signals import Signals, thumbnails
from gazeflow.ego.steps.features import as_cached
from gazeflow.training.device import choose_device
from gazeflow.training.options import Compute


class Tokens:
    def __init__(self, footage: Footage, weights: Path, encoder: Encoder, compute: Compute) -> None:
        self.footage, self.size, self.batch = footage, encoder.size, compute.inference_batch
        self.device = choose_device(compute.device)
        self.frozen = FrozenEncoder.stored(encoder, weights).to(self.device) if footage.store is None else None

    def read(self, frames: pl.DataFrame) -> tuple[torch.Tensor, Signals, np.ndarray]:
        """(T, N, C) for frames of one sequence, the signals that are at hand, and which frames could be decoded."""
        inputs, readable = self.footage.read(frames, self.size)
        tensor = torch.from_numpy(inputs).to(self.device)
        signals = {"gaze": torch.from_numpy(as_signal(measured_gaze(frames)))}
        if self.footage.thumbnails:
            signals["pixels"] = torch.from_numpy(self.footage.thumbnails[frames["slot"].to_numpy()])
        if self.frozen:
            # Rounded alike, so that the cache changes no score.
            signals["pixels"] = as_cached(thumbnails(tensor))
            tensor = torch.cat([as_cached(self.frozen(part)) for part in tensor.split(self.batch)])
        return tensor, {name: each.to(self.device) for name, each in signals.items()}, readable
