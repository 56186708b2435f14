"""Accumulates metrics over heatmaps, and scores them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gazeflow.ego.contracts import EgoMetric, ScoredFrames
from gazeflow.ego.evaluate.metrics import F1, Aae, Auc
from gazeflow.ego.heatmaps import SIZE
from gazeflow.errors import InputError
from gazeflow.evaluate.scores import ALL_TEST_SAMPLES, Scope, Score, bootstrap, too_few
from gazeflow.progress import say

Measured = dict[str, np.ndarray]
"""Per-frame arrays, named `metric/array`."""


class Tally:
    def __init__(self, metrics: Sequence[EgoMetric], prior: np.ndarray) -> None:
        self.metrics, self.prior = metrics, prior
        self.parts: dict[str, list[np.ndarray]] = {}

    def add(self, heatmaps: np.ndarray, gaze: np.ndarray) -> None:
        frames = ScoredFrames(heatmaps, gaze, self.prior)
        for metric in self.metrics if len(gaze) else ():
            for name, values in metric.measure(frames).items():
                metric.expect_shape(f"'{name}'", values, (len(gaze), *np.shape(values)[1:]))
                self.parts.setdefault(f"{metric.name}/{name}", []).append(values)

    def measured(self) -> Measured:
        return {name: np.concatenate(parts) for name, parts in self.parts.items()}


def summarise(metrics: Sequence[EgoMetric], measured: Measured, validation: Measured) -> dict[str, float]:
    def own(metric: EgoMetric, arrays: Mapping[str, np.ndarray]) -> Measured:
        return {key.partition("/")[2]: array for key, array in arrays.items() if key.startswith(f"{metric.name}/")}

    return {
        name: float(value)
        for metric in metrics
        for name, value in metric.summarise(own(metric, measured), own(metric, validation)).items()
    }


def score(
    method: str,
    metrics: Sequence[EgoMetric],
    measured: Measured,
    validation: Measured,
    groups: np.ndarray,
    resamples: int,
    scope: Scope = ALL_TEST_SAMPLES,
) -> list[Score]:
    def statistic(rows: np.ndarray) -> dict[str, float]:
        return summarise(metrics, {name: array[rows] for name, array in measured.items()}, validation)

    return bootstrap(method, statistic, groups, resamples, scope)


def score_heatmaps(path: Path, resamples: int = 500) -> list[Score]:
    """Score an `.npz` with `pred` (N, 64, 64), `gaze` (N, 2), `valid` (N) and optionally `recording` (N)."""
    try:
        with np.load(path, allow_pickle=False) as stored:
            pred, gaze, valid = stored["pred"], stored["gaze"].astype(float), stored["valid"].astype(bool)
            groups = stored.get("recording")
    except Exception as error:
        raise InputError(f"{path}: expected an .npz file with the arrays pred, gaze and valid: {error}") from None
    count = valid.size
    shapes = [pred.shape, gaze.shape, valid.shape, valid.shape if groups is None else groups.shape]
    if shapes != [(count, SIZE, SIZE), (count, 2), (count,), (count,)] or pred.dtype.kind not in "fiu":
        raise InputError(f"{path}: pred, gaze and valid must be (N, 64, 64), (N, 2) and (N,), and are {shapes[:3]}")
    if not valid.any():
        raise InputError(f"{path}: no frame is valid")
    metrics, rows = [F1(), Auc(), Aae()], np.flatnonzero(valid)
    tally = Tally(metrics, np.full((SIZE, SIZE), SIZE**-2))
    for part in np.array_split(rows, -(-len(rows) // 256)):
        bad = ~np.isfinite(pred[part]).all((1, 2)) | ~(np.abs(gaze[part] - 0.5) <= 1).all(1)
        if bad.any():
            raise InputError(
                f"{path}: frame {part[bad][0]} is valid, but its map is not finite or its gaze is not in 0..1"
            )
        tally.add(pred[part].astype(np.promote_types(pred.dtype, np.float32)), gaze[part])
    if groups is None:
        say("There is no `recording` array, so the intervals resample frames. They are too narrow for video.")
    for note in () if groups is None else too_few(len(set(groups[rows])), "recordings"):
        say(note)
    return score("", metrics, tally.measured(), {}, rows if groups is None else groups[rows], resamples)
