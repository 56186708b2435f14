"""Runs a trained decoder over validation or test sequences, in float32, and keeps each frame's statistics."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import torch

from gazeflow.ego.contracts import EgoMetric
from gazeflow.ego.evaluate.reference import Prior
from gazeflow.ego.evaluate.tally import Tally, save_arrays
from gazeflow.ego.heatmaps import gaze_points
from gazeflow.ego.inputs.footage import Footage
from gazeflow.ego.nets.decoder import WEIGHTS, Decoder, probabilities
from gazeflow.ego.nets.encoder import FrozenEncoder
from gazeflow.ego.steps.features import as_cached, encoder_shape
from gazeflow.ego.steps.folders import Part, Weights
from gazeflow.ego.steps.setup import Network
from gazeflow.errors import RunError
from gazeflow.progress import track
from gazeflow.training.checkpoint import load_weights
from gazeflow.training.device import choose_device
from gazeflow.training.options import Compute

EXAMPLES = 12


class _Runner:
    def __init__(self, footage: Footage, weights: Weights[Path], network: Network, compute: Compute) -> None:
        assert weights.decoder
        self.footage, self.size, self.batch = footage, network.encoder.size, compute.inference_batch
        self.device = choose_device(compute.device)
        self.decoder = Decoder(network.architecture, **encoder_shape(weights.encoder)).eval()
        load_weights(self.decoder, weights.decoder / WEIGHTS)
        self.decoder.to(self.device)
        self.frozen = None
        if footage.store is None:
            self.frozen = FrozenEncoder.stored(network.encoder, weights.encoder).to(self.device)

    def _features(self, frames: pl.DataFrame) -> tuple[torch.Tensor, np.ndarray]:
        inputs, readable = self.footage.read(frames, self.size)
        tensor = torch.from_numpy(inputs).to(self.device)
        if self.frozen:
            # Rounded alike, so that the cache changes no score.
            tensor = torch.cat([as_cached(self.frozen(part)) for part in tensor.split(self.batch)])
        return tensor, readable

    def logits(
        self, sequence: pl.DataFrame, teacher: bool
    ) -> Iterator[tuple[pl.DataFrame, np.ndarray, list[torch.Tensor]]]:
        """A piece at a time: its frames, which are readable, the student's logits and then any teacher's.

        The student is streamed, exactly as in use. The teacher sees each piece with all the past and future that
        its masks reach, which is exact for attention and cuts a GRU's memory there.
        """
        behind, ahead = sum(self.decoder.depths), sum(reach.future for reach in self.decoder.reaches)
        state = self.decoder.start()
        for start in range(0, sequence.height, self.batch):
            first, stop = (
                (max(start - behind, 0), start + self.batch + ahead) if teacher else (start, start + self.batch)
            )
            features, readable = self._features(sequence[first:stop])
            own, streamed = slice(start - first, start - first + self.batch), []
            for frame in features[own]:
                logits, state = self.decoder.step(frame[None], state)
                streamed.append(logits)
            outputs = [torch.cat(streamed)]
            if teacher:
                outputs.append(self.decoder(features[None], teacher=True)[0, own])
            yield sequence[start : start + self.batch], readable[own], outputs


def measure(
    out: Path,
    part: Part[Path],
    weights: Weights[Path],
    prior: Path,
    network: Network,
    metrics: list[EgoMetric],
    method: str,
    compute: Compute,
) -> None:
    """Writes each method's points for all the part's rows, and its heatmap metrics for those that are scored."""
    footage, constant = Footage(part), Prior.load(prior)
    runner, methods = _Runner(footage, weights, network, compute), [method]
    if network.architecture.horizon:
        methods.append("teacher" if method == "student" else f"{method}_teacher")
    tallies = {name: Tally(metrics, constant.mean_map if constant else None) for name in methods}
    shown, points = _example_rows(footage), []
    examples: dict[str, np.ndarray] = {}
    sequences = footage.sequences()
    with torch.no_grad():
        for sequence in track(sequences, "scoring", len(sequences)):
            for frames, readable, outputs in runner.logits(sequence, len(methods) > 1):
                scored = frames["valid"].to_numpy() & readable
                for name, logits in zip(methods, outputs, strict=True):
                    heatmaps = probabilities(logits.cpu().double()).numpy()
                    if not np.isfinite(heatmaps).all():
                        raise RunError("The decoder's heatmaps are not finite. Train it with a lower `train.lr`.")
                    tallies[name].add(heatmaps[scored], frames.select("x", "y").to_numpy()[scored])
                    xy, confidence = gaze_points(heatmaps)
                    columns = {"pred_x": xy[:, 0], "pred_y": xy[:, 1], "confidence": confidence, "readable": readable}
                    points.append(pl.DataFrame(columns).with_columns(method=pl.lit(name)))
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
