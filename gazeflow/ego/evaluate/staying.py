"""The baseline for a model that is given measured gaze: the gaze stays where it was.

Its point is the last measurement. Its map falls off around that as Student's t does, with a width and a tail that are
fitted to the training data, since a narrow blob would lose on likelihood to any model.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl

from gazeflow.ego.camera import VIEW
from gazeflow.ego.contracts import EgoMetric
from gazeflow.ego.evaluate.reference import USUAL_DRIFT, Prior
from gazeflow.ego.evaluate.tally import Measured, Tally
from gazeflow.ego.heatmaps import SIZE, gaze_points, nearest_cells
from gazeflow.ego.inputs.footage import measured_gaze

STAYS = "gaze_stays"
_WIDTHS_IN_CELLS, _POWERS = 2 ** np.arange(-1.5, 5.1, 0.5), [1, 1.25, 1.5, 2, 3, 5]
_MOST_FITTED = 500


def _last(measured: np.ndarray) -> np.ndarray:
    """(N, 8, 2) to the newest that is known, or NaN."""
    return measured[np.arange(len(measured)), np.isfinite(measured).all(-1).argmax(1)].astype(float)


def _maps(points: np.ndarray, drift: Sequence[float] | np.ndarray) -> np.ndarray:
    width, power = drift
    along = ((np.arange(SIZE) - SIZE * points[..., None]) / width).astype(np.float32) ** 2
    maps = (1 + along[:, 1, :, None] + along[:, 0, None, :]) ** np.float32(-power)
    return maps / maps.sum((1, 2), keepdims=True)


def fitted_drift(gaze: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """The width and power under which the gaze (N, 2) is likeliest."""
    last = _last(measured)
    known = np.flatnonzero(np.isfinite(last).all(1))
    if not len(known):
        return USUAL_DRIFT
    known = known[:: 1 + len(known) // _MOST_FITTED]
    x, y = nearest_cells(gaze[known]).T

    def likelihood(drift: Sequence[float]) -> float:
        return float(np.log(_maps(last[known], drift)[np.arange(len(known)), y, x] + 1e-30).mean())

    return np.array(max(product(_WIDTHS_IN_CELLS, _POWERS), key=likelihood))


def staying(frames: pl.DataFrame, metrics: Sequence[EgoMetric], prior: Prior) -> Measured:
    """Where nothing was measured lately, it answers with the mean map."""
    of_maps = Tally([metric for metric in metrics if not metric.of_points], prior.mean_map)
    of_points = Tally([metric for metric in metrics if metric.of_points], prior.mean_map)
    for part in frames.iter_slices(128):
        last = _last(measured_gaze(part))
        known = np.isfinite(last).all(1)
        maps = np.where(known[:, None, None], _maps(np.nan_to_num(last), prior.drift), prior.mean_map)
        peaks, confidence = gaze_points(maps)
        gaze, views = part.select("x", "y").to_numpy(), part.select(VIEW).to_numpy()
        of_maps.add(maps, gaze, views)
        of_points.add_points(np.where(known[:, None], last, peaks), confidence, gaze, views)
    return of_maps.measured() | of_points.measured()
