"""Two metrics from saliency research, which need no threshold."""

from collections.abc import Mapping

import numpy as np

from gazeflow.api import Component, EgoMetric, ScoredFrames, hookimpl


def _standardised(maps: np.ndarray) -> np.ndarray:
    """A flat map becomes all zeros, and so scores as chance."""
    return (maps - maps.mean((1, 2), keepdims=True)) / (maps.std((1, 2), keepdims=True) + 1e-12)


class Nss(EgoMetric):
    """Normalised scanpath saliency: the heatmap at the true gaze, in standard deviations above its mean."""

    name = "nss"

    def measure(self, frames: ScoredFrames) -> Mapping[str, np.ndarray]:
        size = frames.heatmaps.shape[1]
        x, y = np.rint(size * frames.gaze).clip(0, size - 1).astype(int).T
        return {"nss": _standardised(frames.heatmaps)[np.arange(len(x)), y, x]}


class Cc(EgoMetric):
    """Pearson's correlation of the heatmap with the label map."""

    name = "cc"

    def measure(self, frames: ScoredFrames) -> Mapping[str, np.ndarray]:
        return {"cc": (_standardised(frames.heatmaps) * _standardised(frames.labels)).mean((1, 2))}


@hookimpl
def gazeflow_components() -> list[type[Component]]:
    return [Nss, Cc]
