"""Gaze as a 64×64 map, and a map as a gaze point. Points are (x, y) in 0..1 from the top left."""

import numpy as np

SIZE = 64
COLUMNS: dict[str, type] = {"x": float, "y": float, "confidence": float}
"""What a heatmap gives to a row, before any stage."""
_LABEL_REACH, _LABEL_SIGMA = 9, 3.2
_PEAK_REACH = 6
_CELLS = np.arange(SIZE)


def label_maps(gaze: np.ndarray) -> np.ndarray:
    """(N, 2) to (N, 64, 64): a 19×19 Gaussian, cut at the border and scaled to sum to 1. Uniform if nothing is left."""
    distance = _CELLS - np.rint(SIZE * np.asarray(gaze, float))[..., None]
    lines = np.where(np.abs(distance) <= _LABEL_REACH, np.exp(-(distance**2) / (2 * _LABEL_SIGMA**2)), 0)
    lines[(np.count_nonzero(lines, -1) < 2).any(-1)] = 1
    lines = (lines / lines.sum(-1, keepdims=True)).astype(np.float32)
    return lines[:, 1, :, None] * lines[:, 0, None, :]


def mean_label_map(gaze: np.ndarray) -> np.ndarray:
    cells, counts = np.unique(np.rint(SIZE * gaze), axis=0, return_counts=True)
    return np.tensordot(counts / counts.sum(), label_maps(cells / SIZE), 1)


def gaze_points(heatmaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 64, 64) to the centroid around each peak, (N, 2), and the probability around it, (N,): the confidence."""
    # Upsampling leaves plateaus at the border, on which rounding alone would choose the peak. Take a middle cell.
    flat = heatmaps.reshape(len(heatmaps), SIZE * SIZE)
    counted = np.cumsum(flat >= flat.max(1, keepdims=True) * (1 - 1e-4), 1)
    rows, columns = np.divmod((2 * counted > counted[:, -1:]).argmax(1), SIZE)
    near = heatmaps * (np.abs(_CELLS - rows[:, None]) <= _PEAK_REACH)[:, :, None]
    near = near * (np.abs(_CELLS - columns[:, None]) <= _PEAK_REACH)[:, None, :]
    mass = near.sum((1, 2), dtype=float)
    points = np.stack([near.sum(1) @ _CELLS, near.sum(2) @ _CELLS], 1) / (SIZE * mass[:, None])
    return points, mass
