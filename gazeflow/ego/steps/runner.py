"""Runs a trained decoder over whole sequences, in float32."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import torch

from gazeflow.ego.nets.decoder import WEIGHTS, Decoder
from gazeflow.ego.nets.novelty import FrameNovelty
from gazeflow.ego.steps.features import encoder_shape
from gazeflow.ego.steps.folders import Weights
from gazeflow.ego.steps.setup import Network
from gazeflow.ego.steps.tokens import Tokens
from gazeflow.training.checkpoint import load_weights


class Piece(NamedTuple):
    frames: pl.DataFrame
    readable: np.ndarray
    novelty: list[float | None]
    logits: list[torch.Tensor]
    """The student's, and then any teacher's."""


class Runner:
    def __init__(self, tokens: Tokens, weights: Weights[Path], network: Network, novelty: Path | None) -> None:
        assert weights.decoder
        shape = encoder_shape(weights.encoder)
        self.tokens, self.batch = tokens, tokens.batch
        self.decoder = Decoder(network.architecture, **shape).eval()
        load_weights(self.decoder, weights.decoder / WEIGHTS)
        self.decoder.to(tokens.device)
        self.novelty = FrameNovelty.stored(novelty, shape["features"]) if novelty else None
        if self.novelty:
            self.novelty.to(tokens.device)

    def pieces(self, sequence: pl.DataFrame, teacher: bool) -> Iterator[Piece]:
        """A batch of frames at a time.

        The student is streamed, exactly as in use. The teacher sees each piece with all the past and future that
        its masks reach, which is exact for attention and cuts a recurrent memory there.
        """
        behind, ahead = self.decoder.architecture.past, self.decoder.architecture.future
        state = self.decoder.start()
        for start in range(0, sequence.height, self.batch):
            first, stop = (
                (max(start - behind, 0), start + self.batch + ahead) if teacher else (start, start + self.batch)
            )
            features, signals, readable = self.tokens.read(sequence[first:stop])
            own, streamed = slice(start - first, start - first + self.batch), []
            for now in range(len(features))[own]:
                given = {name: each[now, None] for name, each in signals.items()}
                logits, state = self.decoder.step(features[now, None], state, given)
                streamed.append(logits)
            outputs = [torch.cat(streamed)]
            if teacher:
                given = {name: each[None] for name, each in signals.items()}
                outputs.append(self.decoder(features[None], teacher=True, signals=given, wanted=own)[0])
            novelty = self.novelty(features[own].float()).tolist() if self.novelty else [None] * len(streamed)
            yield Piece(sequence[start : start + self.batch], readable[own], novelty, outputs)
