"""Keeps a stored model's answers on the training frames, for a smaller student to learn from."""

from math import isclose
from pathlib import Path

import numpy as np
import torch

from gazeflow.data.store import RowWriter
from gazeflow.ego.heatmaps import SIZE
from gazeflow.ego.inputs.footage import Footage, StoredAnswers
from gazeflow.ego.options import Timing
from gazeflow.ego.steps.features import as_cached
from gazeflow.ego.steps.folders import Part, Weights
from gazeflow.ego.steps.runner import Runner
from gazeflow.ego.steps.setup import Network
from gazeflow.ego.steps.tokens import Tokens
from gazeflow.errors import InputError
from gazeflow.progress import track
from gazeflow.training.options import Compute


def answers(
    out: Path, part: Part[Path], weights: Weights[Path], learnt: Path, network: Network, compute: Compute
) -> None:
    """As it would give them in use: streamed, and without the future."""
    footage = Footage(part)
    _require_same_timing(footage.timing, Timing.load(learnt))
    runner = Runner(Tokens(footage, weights.encoder, network.encoder, compute), weights, network, None)
    sequences, rows = footage.watched(), np.zeros(footage.videos.table.height, int)
    with RowWriter(out / StoredAnswers.LOGITS, (SIZE, SIZE), np.float16) as store, torch.no_grad():
        for sequence in track(sequences, "answering", len(sequences)):
            for piece in runner.pieces(sequence.frames, teacher=False):
                for slot, logits in zip(piece.frames["slot"], as_cached(piece.logits[0]).cpu().numpy(), strict=True):
                    rows[slot] = store.rows
                    store.append(logits)
    np.save(out / StoredAnswers.ROWS, rows)


def _require_same_timing(own: Timing, theirs: Timing) -> None:
    def described(timing: Timing) -> str:
        return f"a stride of {timing.stride_s:.3g} s, a lead of {timing.lead_s:.3g} s and protocol '{timing.protocol}'"

    times = (own.stride_s, theirs.stride_s), (own.lead_s, theirs.lead_s)
    if own.protocol != theirs.protocol or not all(isclose(*pair, abs_tol=own.frame_interval_s / 2) for pair in times):
        raise InputError(
            f"distil_from: that model has {described(theirs)}, and this spec has {described(own)}. "
            "Set `frames` and `lead` to match it."
        )
