"""What scoring takes from the training and validation data. It is stored with the model, which can then do without."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file, save_file

from gazeflow.ego.contracts import EgoMetric
from gazeflow.ego.heatmaps import label_maps, mean_label_map

USUAL_DRIFT = np.array([2.0, 2.0])
PRIOR, VALIDATION = "prior.safetensors", "validation.json"
Means = Mapping[str, Mapping[str, np.ndarray]]
"""By method, and then by `metric/array`."""


class Prior(NamedTuple):
    """The training labels, as two constant maps, and how far the gaze drifts from where it was last measured."""

    mean_gaze: np.ndarray
    mean_map: np.ndarray
    drift: np.ndarray = USUAL_DRIFT

    @classmethod
    def of(cls, gaze: np.ndarray, drift: np.ndarray = USUAL_DRIFT) -> "Prior":
        return cls(label_maps(gaze.mean(0, keepdims=True))[0].astype(float), mean_label_map(gaze), drift)

    @classmethod
    def load(cls, folder: Path) -> "Prior | None":
        """None for a model of format 1."""
        return cls(**load_file(folder / PRIOR)) if (folder / PRIOR).exists() else None

    def save(self, folder: Path) -> None:
        save_file(self._asdict(), folder / PRIOR)


def save_means(folder: Path, metrics: Sequence[EgoMetric], means: Means) -> None:
    plain = {method: {name: array.tolist() for name, array in own.items()} for method, own in means.items()}
    (folder / VALIDATION).write_text(json.dumps({"metrics": [metric.as_dict() for metric in metrics], "means": plain}))


def load_means(folder: Path, metrics: Sequence[EgoMetric]) -> Means:
    """The validation means of those of these metrics that were measured, with the same options."""
    if not (folder / VALIDATION).exists():
        return {}
    stored = json.loads((folder / VALIDATION).read_text())
    known = {metric.name for metric in metrics if metric.as_dict() in stored["metrics"]}
    return {
        method: {name: np.array(values) for name, values in own.items() if name.partition("/")[0] in known}
        for method, own in stored["means"].items()
    }
