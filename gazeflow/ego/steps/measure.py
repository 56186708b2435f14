"""Runs a trained decoder over validation or test sequences, in float32, and keeps each frame's statistics."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import torch

from gazeflow.ego.camera import VIEW
from gazeflow.ego.contracts import EgoMetric
from gazeflow.ego.evaluate.labels import teacher_of
from gazeflow.ego.evaluate.reference import Prior
from gazeflow.ego.evaluate.tally import Tally, save_arrays
from gazeflow.ego.familiar import FLAGS, flags
from gazeflow.ego.heatmaps import gaze_points
from gazeflow.ego.inputs.footage import Footage
from gazeflow.ego.nets.decoder import WEIGHTS, Decoder, probabilities
from gazeflow.ego.nets.novelty import FrameNovelty
from gazeflow.ego.steps.features import encoder_shape
from gazeflow.ego.steps.folders import Part, Weights
from gazeflow.ego.steps.setup import Network
from gazeflow.ego.steps.tokens import Tokens
from gazeflow.errors import RunError
from gazeflow.progress import track
from gazeflow.training.checkpoint import load_weights
from gazeflow.training.options import Compute

EXAMPLES = 12


class _Piece(NamedTuple):
    frames: pl.DataFrame
    readable: np.ndarray
    novelty: list[float | None]
    logits: list[torch.Tensor]
    """The student's, and then any teacher's."""


class _Runner:
    def __init__(self, tokens: Tokens, weights: Weights[Path], network: Network, novelty: Path) -> None:
        assert weights.decoder
        shape = encoder_shape(weights.encoder)
        self.tokens, self.batch = tokens, tokens.batch
        self.decoder = Decoder(network.architecture, **shape).eval()
        load_weights(self.decoder, weights.decoder / WEIGHTS)
        self.decoder.to(tokens.device)
        self.novelty = FrameNovelty.stored(novelty, shape["features"])
        if self.novelty:
            self.novelty.to(tokens.device)

    def pieces(self, sequence: pl.DataFrame, teacher: bool) -> Iterator[_Piece]:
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
            yield _Piece(sequence[start : start + self.batch], readable[own], novelty, outputs)


def measure(
    out: Path,
    part: Part[Path],
    weights: Weights[Path],
    prior: Path,
    novelty: Path,
    network: Network,
    metrics: list[EgoMetric],
    method: str,
    compute: Compute,
) -> None:
    """Writes each method's points for all the part's rows, and its heatmap metrics for those that are scored."""
    footage, constant = Footage(part), Prior.load(prior)
    runner = _Runner(Tokens(footage, weights.encoder, network.encoder, compute), weights, network, novelty)
    methods = [method]
    if network.architecture.horizon:
        methods.append(teacher_of(method))
    tallies = {name: Tally(metrics, constant.mean_map if constant else None) for name in methods}
    shown, points = _example_rows(footage), []
    examples: dict[str, np.ndarray] = {}
    sequences = footage.sequences()
    with torch.no_grad():
        for sequence in track(sequences, "scoring", len(sequences)):
            for frames, readable, novelties, outputs in runner.pieces(sequence, len(methods) > 1):
                flagged = pl.DataFrame(list(map(flags, novelties)), schema=FLAGS)
                scored = frames["valid"].to_numpy() & readable
                gaze, views = frames.select("x", "y").to_numpy()[scored], frames.select(VIEW).to_numpy()[scored]
                for name, logits in zip(methods, outputs, strict=True):
                    heatmaps = probabilities(logits.cpu().double()).numpy()
                    if not np.isfinite(heatmaps).all():
                        raise RunError("The decoder's heatmaps are not finite. Train it with a lower `train.lr`.")
                    tallies[name].add(heatmaps[scored], gaze, views)
                    xy, confidence = gaze_points(heatmaps)
                    columns = {"pred_x": xy[:, 0], "pred_y": xy[:, 1], "confidence": confidence, "readable": readable}
                    points.append(pl.DataFrame(columns).hstack(flagged).with_columns(method=pl.lit(name)))
                    if name == method:
                        examples |= {
                            str(row): each for row, each in zip(frames["row"], heatmaps, strict=True) if row in shown
                        }
    pl.concat(points).write_parquet(out / "points.parquet")
    save_arrays(out / "examples.safetensors", examples)
    for place, tally in enumerate(tallies.values()):
        save_arrays(out / f"{place}.safetensors", tally.measured())


def _example_rows(footage: Footage) -> list[int]:
    """Spread evenly over the frames, whatever the model makes of them."""
    rows = footage.table.filter("valid")["row"].to_numpy()
    return np.unique(rows[((np.arange(EXAMPLES) + 0.5) * len(rows) / EXAMPLES).astype(int)]).tolist()
