"""Runs a trained decoder over the validation and test sequences, in float32, and keeps each frame's statistics."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from safetensors.numpy import save_file

from gazeflow.ego.contracts import EgoMetric, Encoder
from gazeflow.ego.evaluate.tally import Tally
from gazeflow.ego.heatmaps import gaze_points, mean_label_map
from gazeflow.ego.inputs.footage import Footage
from gazeflow.ego.nets.architecture import Architecture
from gazeflow.ego.nets.decoder import WEIGHTS, Decoder, probabilities
from gazeflow.ego.nets.encoder import FrozenEncoder
from gazeflow.ego.steps.features import encoder_shape
from gazeflow.errors import RunError
from gazeflow.progress import track
from gazeflow.training.checkpoint import load_weights
from gazeflow.training.device import choose_device
from gazeflow.training.options import Compute

EXAMPLES = 12


def training_prior(footage: Footage) -> np.ndarray:
    return mean_label_map(footage.table.filter("valid", split="train").select("x", "y").to_numpy())


def example_rows(footage: Footage) -> list[int]:
    """Spread evenly over the test frames, whatever the model makes of them."""
    rows = footage.table.filter("valid", split="test", dataset=0)["row"].to_numpy()
    return np.unique(rows[((np.arange(EXAMPLES) + 0.5) * len(rows) / EXAMPLES).astype(int)]).tolist()


class _Runner:
    def __init__(self, decoder: Decoder, frozen: FrozenEncoder | None, footage: Footage, size: int, batch: int) -> None:
        self.decoder, self.frozen, self.footage, self.size, self.batch = decoder, frozen, footage, size, batch

    def _features(self, frames: pl.DataFrame) -> tuple[torch.Tensor, np.ndarray]:
        inputs, readable = self.footage.read(frames, self.size)
        tensor = torch.from_numpy(inputs).to(self.decoder.position.device)
        return torch.cat([self.frozen(part) for part in tensor.split(self.batch)]) if self.frozen else tensor, readable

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
            outputs = [torch.cat(streamed), *([self.decoder(features[None], teacher=True)[0, own]] if teacher else [])]
            yield sequence[start : start + self.batch], readable[own], outputs


def decoder(
    out: Path,
    trained: Path,
    weights: Path,
    architecture: Architecture,
    encoder: Encoder,
    metrics: list[EgoMetric],
    method: str,
    compute: Compute,
    **source: Any,
) -> None:
    footage, device = Footage(**source), choose_device(compute.device)
    model = Decoder(architecture, **encoder_shape(weights)).eval()
    load_weights(model, trained / WEIGHTS)
    frozen = FrozenEncoder.stored(encoder, weights).to(device) if footage.store is None else None
    runner = _Runner(model.to(device), frozen, footage, encoder.size, compute.inference_batch)
    methods = [method, *["teacher" if method == "student" else f"{method}_teacher"] * (architecture.horizon > 0)]
    tallies = {name: Tally(metrics, training_prior(footage)) for name in methods}
    shown, points = example_rows(footage), []
    examples: dict[str, np.ndarray] = {}
    sequences = footage.sequences("val", "test")
    with torch.no_grad():
        for sequence in track(sequences, "scoring", len(sequences)):
            for frames, readable, outputs in runner.logits(sequence, len(methods) > 1):
                scored = frames["valid"].to_numpy() & readable
                for name, logits in zip(methods, outputs, strict=True):
                    if not logits.isfinite().all():
                        raise RunError("The trained decoder's heatmaps are not finite. Lower `train.lr`.")
                    heatmaps = probabilities(logits.cpu().double()).numpy()
                    tallies[name].add(heatmaps[scored], frames.select("x", "y").to_numpy()[scored])
                    xy, confidence = gaze_points(heatmaps)
                    columns = {"pred_x": xy[:, 0], "pred_y": xy[:, 1], "confidence": confidence}
                    columns |= {"scored": scored, "readable": readable}
                    points.append(frames.select("row", method=pl.lit(name)).hstack(pl.DataFrame(columns)))
                    if name == method:
                        examples |= {
                            str(row): each for row, each in zip(frames["row"], heatmaps, strict=True) if row in shown
                        }
    pl.concat(points).write_parquet(out / "points.parquet")
    save_arrays(out / "examples.safetensors", examples)
    for name, tally in tallies.items():
        save_arrays(out / f"{methods.index(name)}.safetensors", tally.measured())


def save_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, path)
