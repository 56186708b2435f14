"""Trains a decoder."""

from functools import partial
from pathlib import Path
from typing import Any

import torch

from gazeflow.ego.inputs.footage import Footage
from gazeflow.ego.inputs.windows import Windows
from gazeflow.ego.nets.architecture import Architecture
from gazeflow.ego.nets.causality import check_architecture
from gazeflow.ego.nets.decoder import WEIGHTS, Decoder
from gazeflow.ego.nets.encoder import FrozenEncoder
from gazeflow.ego.nets.task import EgoTask
from gazeflow.ego.steps.features import encoder_shape
from gazeflow.ego.steps.folders import Part, Weights
from gazeflow.ego.steps.setup import Training
from gazeflow.errors import InputError
from gazeflow.training.checkpoint import load_weights, save_weights
from gazeflow.training.loop import fit
from gazeflow.training.options import Compute

_VALIDATION_WINDOWS = 16, 256
"""A quarter as many as an epoch trains on, within these bounds."""


def check(out: Path, architecture: Architecture) -> None:
    check_architecture(architecture)


def train(
    out: Path,
    checks: list[Path],
    weights: Weights[Path],
    training: Part[Path],
    validation: Part[Path],
    setup: Training,
    compute: Compute,
) -> dict[str, Any] | None:
    """It begins from `weights.decoder`, if there is one."""
    encoder, architecture = setup.network
    burn_in = setup.loss.burn_in
    windows = Windows(Footage(training), architecture, burn_in, encoder.size, setup.augment.in_order())
    fewest, most = _VALIDATION_WINDOWS
    held_out = partial(
        Windows(Footage(validation), architecture, burn_in, encoder.size).spread,
        min(max(len(windows.places) // 4, fewest), most),
        setup.train.batch_size,
    )
    frozen = None if training.features else FrozenEncoder.stored(encoder, weights.encoder)
    encode = (lambda pixels: frozen.to(pixels.device)(pixels)) if frozen else None
    torch.manual_seed(setup.seed)
    decoder = Decoder(architecture, **encoder_shape(weights.encoder))
    if weights.decoder:
        try:
            load_weights(decoder, weights.decoder / WEIGHTS)
        except InputError as error:
            raise InputError(f"start: that model's decoder is not the one that this spec describes. {error}") from None
    task = EgoTask(decoder, setup.loss, len(windows.places), windows, encode, held_out)
    if facts := fit(task, setup.train, compute, setup.seed, out):
        save_weights(decoder, out / WEIGHTS)
    return facts
