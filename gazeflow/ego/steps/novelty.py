"""Learns where the training frames' features lie, and from validation frames how far out is still familiar."""

from math import ceil
from pathlib import Path

import torch

from gazeflow.ego.contracts import Encoder
from gazeflow.ego.familiar import NOVELTY
from gazeflow.ego.inputs.footage import Footage
from gazeflow.ego.nets.novelty import FrameNovelty, pooled
from gazeflow.ego.steps.features import encoder_shape
from gazeflow.ego.steps.folders import Part
from gazeflow.ego.steps.tokens import Tokens
from gazeflow.training.checkpoint import save_weights
from gazeflow.training.options import Compute

_MOST_FRAMES = 4000


def novelty(
    out: Path, training: Part[Path], validation: Part[Path], weights: Path, encoder: Encoder, compute: Compute
) -> None:
    """Writes nothing if hardly a frame can be decoded, which the steps that count lost frames report."""
    learnt, held_out = (_sample(Tokens(Footage(part), weights, encoder, compute)) for part in (training, validation))
    if len(learnt) > 1 and len(held_out):
        module = FrameNovelty(encoder_shape(weights)["features"])
        module.fit(learnt, held_out)
        save_weights(module, out / NOVELTY)


def _sample(tokens: Tokens) -> torch.Tensor:
    """The pooled features of evenly spaced frames."""
    table, pieces = tokens.footage.table, []
    for sequence in table.gather_every(ceil(table.height / _MOST_FRAMES)).partition_by("sequence", maintain_order=True):
        for frames in sequence.iter_slices(tokens.batch):
            features, _, readable = tokens.read(frames)
            pieces.append(pooled(features.float()).cpu()[torch.from_numpy(readable)])
    return torch.cat(pieces)
