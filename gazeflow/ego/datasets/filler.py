"""Finds the flat grey frames with which Pupil Labs' exports fill gaps in the scene video."""

from pathlib import Path

import numpy as np

from gazeflow.media.decoder import open_video
from gazeflow.media.video import VideoInfo, frames_at


def filler_frames(path: Path, video: VideoInfo) -> np.ndarray:
    """Their numbers. A flat frame takes few bytes, so only such frames and their neighbours are decoded."""
    most_bytes = 1000 + video.width * video.height // 400
    with open_video(path) as opened:
        stamps = [packet.pts for packet in opened.packets() if packet.pts is not None and packet.size < most_bytes]
    small = np.isin(video.pts, stamps)
    suspects = np.flatnonzero(small | np.roll(small, 1) | np.roll(small, -1))
    return suspects[[_is_grey(pixels) for pixels in frames_at(path, video.pts[suspects].tolist())]]


def _is_grey(pixels: np.ndarray | None) -> bool:
    if pixels is None:
        return False
    sample = pixels[:: max(len(pixels) // 64, 1), :: max(len(pixels) // 64, 1)].astype(int)
    level = np.median(sample)
    # Player draws its gaze ring on these frames too.
    return bool(96 <= level <= 160 and np.mean(np.abs(sample - level).max(-1) <= 3) > 0.995)
