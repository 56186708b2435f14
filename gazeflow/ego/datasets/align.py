"""Matches gaze samples to frames by time."""

import numpy as np

_TOLERANCE_RANGE_S = 0.02, 0.1


def typical_interval(times: np.ndarray, default: float = 1 / 30) -> float:
    steps = np.diff(np.unique(times))
    return float(np.median(steps)) if len(steps) else default


def nearest(sorted_times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each wanted time, the index of the nearest."""
    return np.searchsorted((sorted_times[1:] + sorted_times[:-1]) / 2, wanted)


def match(sample_times: np.ndarray, frame_times: np.ndarray) -> np.ndarray:
    """Each frame's nearest sample, or -1 if none is within half the samples' interval (from 20 to 100 ms)."""
    order = np.argsort(sample_times, kind="stable")[: np.isfinite(sample_times).sum()]
    if not len(order):
        return np.full(len(frame_times), -1)
    ordered = sample_times[order]
    tolerance = np.clip(0.51 * typical_interval(ordered), *_TOLERANCE_RANGE_S)
    found = nearest(ordered, frame_times)
    return np.where(np.abs(ordered[found] - frame_times) <= tolerance, order[found], -1)


def times_of_frames(frames: np.ndarray, frame_times: np.ndarray) -> np.ndarray:
    """The times of frames given by number, continued at the usual rate beyond the video's ends. NaN stays NaN."""
    inside = np.nan_to_num(frames).clip(0, len(frame_times) - 1).astype(int)
    return frame_times[inside] + (frames - inside) * typical_interval(frame_times)
