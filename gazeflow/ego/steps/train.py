"""Trains a decoder."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from gazeflow.ego.contracts import Encoder
from gazeflow.ego.inputs.footage import Footage
from gazeflow.ego.inputs.framing import into
from gazeflow.ego.nets.architecture import Architecture
from gazeflow.ego.nets.causality import check_architecture
from gazeflow.ego.nets.decoder import WEIGHTS, Decoder
from gazeflow.ego.nets.encoder import FrozenEncoder
from gazeflow.ego.nets.task import EgoTask, padded_window
from gazeflow.ego.options import Augment, Loss
from gazeflow.ego.steps.features import encoder_shape
from gazeflow.training.checkpoint import save_weights
from gazeflow.training.loop import fit
from gazeflow.training.options import Compute, Train


def check(out: Path, architecture: Architecture) -> None:
    check_architecture(architecture)


class Windows:
    """One training window for each `context` frames that hold some gaze, moved about at random."""

    def __init__(self, footage: Footage, architecture: Architecture, burn_in: int, augment: Augment, size: int) -> None:
        self.footage, self.burn_in, self.augment, self.size = footage, burn_in, augment, size
        self.context, self.horizon = architecture.decoder.context, architecture.horizon
        self.places = [
            (sequence, start)
            for sequence in footage.sequences("train")
            for start in range(0, sequence.height, self.context)
            if sequence["valid"][start : start + self.context].any()
        ]

    def __call__(self, index: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        sequence, start = self.places[index]
        start += int(rng.integers(self.context)) - self.context // 2
        start = max(min(start, sequence.height - self.context), 0)
        first, length = max(start - self.burn_in, 0), self.burn_in + self.context
        frames = sequence[first : first + length + self.horizon]
        side = rng.uniform(self.augment.crop, 1)
        crop = np.array([*rng.uniform(0, 1 - side, 2), side, side])
        inputs, readable = self.footage.read(frames, self.size, crop)
        gaze = into(crop, frames.select("x", "y").to_numpy())
        if self.augment.flip and rng.random() < 0.5:
            inputs, gaze = inputs[:, :, ::-1], gaze * [-1, 1] + [1, 0]
        position = first + np.arange(frames.height) - start
        scored = frames["valid"].to_numpy() & readable & (position >= 0) & (position < self.context)
        return padded_window(inputs, gaze, scored & ((gaze >= 0) & (gaze <= 1)).all(1), length, self.horizon)


def train(
    out: Path,
    check: Path,
    weights: Path,
    architecture: Architecture,
    encoder: Encoder,
    loss: Loss,
    augment: Augment,
    train: Train,
    compute: Compute,
    seed: int,
    **source: Any,
) -> dict[str, Any] | None:
    footage = Footage(**source)
    windows = Windows(footage, architecture, loss.burn_in, augment, encoder.size)
    frozen = FrozenEncoder.stored(encoder, weights) if footage.store is None else None
    torch.manual_seed(seed)
    decoder = Decoder(architecture, **encoder_shape(weights))
    encode = (lambda pixels: frozen.to(pixels.device)(pixels)) if frozen else None
    if facts := fit(EgoTask(decoder, loss, len(windows.places), windows, encode), train, compute, seed, out):
        save_weights(decoder, out / WEIGHTS)
    return facts
