"""Looks for the usual faults in a recording's gaze."""

import numpy as np

_LEAST_OVERLAP = 0.2


def findings(time_s: np.ndarray, xy: np.ndarray, frame_time_s: np.ndarray, matched: np.ndarray) -> dict[str, str]:
    found = {}
    points, times = xy[np.isfinite(xy).all(1)], time_s[np.isfinite(time_s)]
    if len(points) and np.mean(np.abs(points - 0.5).max(1) > 1) > 0.5:
        found["pixels"] = f"gaze reaches {np.abs(points).max():.4g} and not 1. Are these pixels? Set `unit: pixels`."
    elif len(points) and 0 < np.abs(points).max() < 0.02:
        found["tiny_range"] = "all gaze lies in the frame's corner. Is it in 0..1, and not in pixels? Check `unit`."
    if len(times) and matched.mean() < _LEAST_OVERLAP:
        found["overlap"] = (
            f"only {matched.mean():.0%} of the frames have a gaze sample. Gaze runs from {times.min():.2f} to "
            f"{times.max():.2f} s, the video from {np.nanmin(frame_time_s):.2f} to {np.nanmax(frame_time_s):.2f} s. "
            "Check `time_unit`, `time_origin` and `time_offset`."
        )
    return found
