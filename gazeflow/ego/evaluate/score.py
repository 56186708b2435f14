"""Scores any model's heatmaps or gaze points, for `gazeflow score`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gazeflow.ego.contracts import EgoMetric
from gazeflow.ego.datasets.label_checks import of_points
from gazeflow.ego.evaluate.metrics import F1, Aae, Auc
from gazeflow.ego.evaluate.tally import Tally, scorable, score
from gazeflow.ego.heatmaps import SIZE, angle_deg, gaze_points
from gazeflow.errors import InputError, warn
from gazeflow.evaluate.scores import Score, too_few
from gazeflow.threads import chunks

_RESAMPLES = 500
_FEWEST_TO_JUDGE = 30


def score_heatmaps(path: Path, metrics: Sequence[EgoMetric] = ()) -> list[Score]:
    """Score an `.npz` with `pred` (N, 64, 64), `gaze` (N, 2), `valid` (N) and optionally `recording` (N)."""
    pred, gaze, valid, groups = _read_arrays(path)
    rows, tally, points = np.flatnonzero(valid), Tally(metrics or [F1(), Auc(), Aae()], None), []
    check_gaze(path, gaze[rows])
    for part in chunks(rows, 256):
        heatmaps = _as_probabilities(path, pred[part], part)
        tally.add(heatmaps, gaze[part])
        points.append(gaze_points(heatmaps)[0])
    check_axes(path, np.concatenate(points), gaze[rows])
    if groups is None:
        warn("There is no `recording` array, so the intervals resample frames. They are too narrow for video.")
    else:
        for note in too_few(len(set(groups[rows])), "recordings"):
            warn(note)
    return scores_of(path, "", tally, rows if groups is None else groups[rows])


def scores_of(path: Path, method: str, tally: Tally, groups: np.ndarray) -> list[Score]:
    measured = tally.measured()
    usable = scorable(tally.metrics, measured, {})
    if lacking := [metric.name for metric in tally.metrics if metric not in usable]:
        raise InputError(
            f"{path} does not hold all that the metric '{lacking[0]}' needs, such as heatmaps or the training labels. "
            "`gazeflow evaluate` scores a stored model by any metric."
        )
    return score(method, usable, measured, {}, groups, _RESAMPLES)


def _read_arrays(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    try:
        with np.load(path, allow_pickle=False) as stored:
            pred, gaze, valid = stored["pred"], stored["gaze"].astype(float), stored["valid"].astype(float)
            groups = stored.get("recording")
    except Exception as error:
        raise InputError(f"{path}: expected an .npz file with the arrays pred, gaze and valid: {error}") from None
    count = valid.size
    shapes = [pred.shape, gaze.shape, valid.shape, valid.shape if groups is None else groups.shape]
    if shapes != [(count, SIZE, SIZE), (count, 2), (count,), (count,)] or pred.dtype.kind not in "fiu":
        raise InputError(f"{path}: pred, gaze and valid must be (N, 64, 64), (N, 2) and (N,), and are {shapes[:3]}")
    if len(odd := valid[~np.isin(valid, (0, 1))]):
        raise InputError(f"{path}: valid must be true or false, and holds {odd[0]:g}. Is it the type of eye movement?")
    if not valid.any():
        raise InputError(f"{path}: no frame is valid")
    return pred, gaze, valid, groups


def _as_probabilities(path: Path, maps: np.ndarray, frames: np.ndarray) -> np.ndarray:
    maps = maps.astype(np.promote_types(maps.dtype, np.float32))
    low, high = maps.min((1, 2)), maps.max((1, 2))
    faults = {
        # Resizing leaves small negative ripples, which are harmless.
        "has negative values. If these are logits or log-probabilities, take their softmax": low < -0.05 * abs(high),
        "is not finite": ~np.isfinite(low + high),
        "is all zeros": high == 0,
    }
    for text, found in faults.items():
        if found.any():
            raise InputError(f"{path}: frame {frames[found][0]} is valid, and its map {text}.")
    maps = maps.clip(0)
    return maps / maps.sum((1, 2), keepdims=True)


def check_gaze(path: Path, gaze: np.ndarray) -> None:
    inside = ((gaze >= 0) & (gaze <= 1)).all(1)
    if not (np.abs(gaze - 0.5) <= 1).all() or inside.mean() < 0.75:
        x, y = gaze[~inside][0]
        raise InputError(f"{path}: valid gaze must be in 0..1 from the top left, and one point is ({x:.4g}, {y:.4g})")
    if 0 < np.abs(gaze).max() < 0.02:
        raise InputError(f"{path}: all gaze lies in the frame's corner. Was it divided by the frame's size twice?")
    if "piled" in of_points(gaze):
        warn(f"{path}: much of the true gaze is at one exact point. If the tracker had lost the eye, mark it invalid.")


def check_axes(path: Path, points: np.ndarray, gaze: np.ndarray) -> None:
    """Stop if the predictions plainly follow the labels, once they are turned another way."""
    if len(gaze) < _FEWEST_TO_JUDGE:
        return
    constant = angle_deg(np.broadcast_to(np.median(gaze, 0), gaze.shape), gaze).mean()
    error = angle_deg(points, gaze).mean()
    turned = {"x and y swapped": points[:, ::-1], "y from the bottom": points * [1, -1] + [0, 1]}
    for fault, other in (turned | {"x from the right": points * [-1, 1] + [1, 0]}).items():
        if (better := angle_deg(other, gaze).mean()) < 0.5 * min(error, constant):
            raise InputError(
                f"{path}: the predictions are {error:.1f}° off as they stand, and {better:.1f}° with {fault}. Points "
                "are (x, y) from the top left, and a map is indexed [y, x]."
            )
