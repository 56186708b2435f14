"""Which measured gaze a frame is given, and which it is to predict."""

import numpy as np

from gazeflow.ego.datasets.align import nearest
from gazeflow.ego.options import Timing

SAMPLES = 8
_STALE_AFTER_S = 0.1


def memory_s(timing: Timing) -> float:
    """How long a measurement stays of use."""
    return (SAMPLES + 1) * timing.frame_interval_s + _STALE_AFTER_S


def frames_ahead(times: np.ndarray, lead_s: float, interval_s: float) -> np.ndarray:
    """For each frame, the one whose gaze it predicts, or -1 if the video has ended or has a gap there."""
    if not lead_s:
        return np.arange(len(times))
    found = nearest(times, times + lead_s)
    return np.where(np.abs(times[found] - times - lead_s) <= 0.51 * interval_s, found, -1)


def frames_before(times: np.ndarray, now: np.ndarray, timing: Timing) -> np.ndarray:
    """(N, 8): for the frames `now`, those whose gaze they are given, or -1. With no lead, a frame's own is withheld."""
    interval, now = timing.frame_interval_s, now[:, None]
    wanted = times[now] - interval * np.arange(SAMPLES)
    found = np.minimum(np.searchsorted(times, wanted + interval / 2) - 1, now)
    usable = (wanted - times[found] <= _STALE_AFTER_S + interval / 2) & ((found < now) | (timing.lead_s > 0))
    return np.where(usable, found, -1)


def as_signal(xy: np.ndarray) -> np.ndarray:
    """(..., 2) with NaN for none, to (..., 3): x, y and 1, or zeros."""
    known = np.isfinite(xy).all(-1, keepdims=True)
    return np.concatenate([np.where(known, xy, 0), known], -1).astype(np.float32)


def gaze_of(xy: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """These frames' gaze, with NaN for the frame -1."""
    return np.where(frames[..., None] >= 0, xy[frames], np.nan)
