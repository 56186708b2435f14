"""Accumulates metrics over frames, and scores them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from gazeflow.ego.contracts import EgoMetric, NotAtHand, ScoredFrames
from gazeflow.evaluate.scores import ALL_TEST_SAMPLES, Scope, Score, bootstrap

Measured = dict[str, np.ndarray]
"""Per-frame arrays, named `metric/array`."""


class Tally:
    """A metric that asks for what is not at hand, such as the prior of a model that stores none, is passed over."""

    def __init__(self, metrics: Sequence[EgoMetric], prior: np.ndarray | None) -> None:
        self.metrics, self.prior = metrics, prior
        self.parts: dict[str, list[np.ndarray]] = {}

    def add(self, heatmaps: np.ndarray, gaze: np.ndarray, views: np.ndarray | None = None) -> None:
        self._add(ScoredFrames(heatmaps, gaze, self.prior, views=views))

    def add_points(
        self, points: np.ndarray, confidence: np.ndarray | None, gaze: np.ndarray, views: np.ndarray | None = None
    ) -> None:
        self._add(ScoredFrames(None, gaze, self.prior, (points, confidence), views))

    def _add(self, frames: ScoredFrames) -> None:
        for metric in self.metrics if len(frames.gaze) else ():
            with suppress(NotAtHand):
                for name, values in metric.measure(frames).items():
                    metric.expect_shape(f"'{name}'", values, (len(frames.gaze), *np.shape(values)[1:]))
                    self.parts.setdefault(f"{metric.name}/{name}", []).append(values)

    def measured(self) -> Measured:
        return {name: np.concatenate(parts) for name, parts in self.parts.items()}


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, path)


def _own(metric: EgoMetric, arrays: Mapping[str, np.ndarray]) -> Measured:
    return {key.partition("/")[2]: array for key, array in arrays.items() if key.startswith(f"{metric.name}/")}


def scorable(metrics: Sequence[EgoMetric], measured: Measured, validation: Mapping[str, np.ndarray]) -> list[EgoMetric]:
    """Those that were measured, less any that cannot do without the validation means that it lacks."""

    def can_score(metric: EgoMetric) -> bool:
        if _own(metric, measured) and not _own(metric, validation):
            try:
                metric.summarise(_own(metric, measured), {})
            except KeyError:
                return False
        return bool(_own(metric, measured))

    return list(filter(can_score, metrics))


def summarise(
    metrics: Sequence[EgoMetric], measured: Measured, validation: Mapping[str, np.ndarray]
) -> dict[str, float]:
    return {
        name: float(value)
        for metric in metrics
        for name, value in metric.summarise(_own(metric, measured), _own(metric, validation)).items()
    }


def score(
    method: str,
    metrics: Sequence[EgoMetric],
    measured: Measured,
    validation: Mapping[str, np.ndarray],
    groups: np.ndarray,
    resamples: int,
    scope: Scope = ALL_TEST_SAMPLES,
    samples: np.ndarray | None = None,
) -> list[Score]:
    def statistic(rows: np.ndarray) -> dict[str, float]:
        return summarise(metrics, {name: array[rows] for name, array in measured.items()}, validation)

    limits = {name: own for metric in metrics for name, own in metric.limits.items()}
    return bootstrap(method, statistic, groups, resamples, scope, limits, samples)
