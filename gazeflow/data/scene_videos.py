"""Tells videos from other files, and an eye tracker's scene video from the others in its folder."""

from collections.abc import Sequence
from pathlib import Path

VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".ogv",
    ".3gp", ".h264", ".mjpeg",
)  # fmt: skip
# Each kind of scene video, and a file that the tracker writes beside it. Neon Player's clean video comes before
# its `world.mp4`, which has the gaze drawn in.
_KINDS = (
    ("Neon Scene Camera v1 ps*.mp4", "Neon Scene Camera v1 ps*.time"),
    ("scene.mp4", "scene_timestamps.csv"),
    ("world.mp4", "world_timestamps.npy"),
    ("world.mp4", "gaze_positions.csv"),
    ("*.mp4", "world_timestamps.csv"),
    ("scenevideo.mp4", "gazedata.gz"),
    ("fullstream.mp4", "livedata.json*"),
)


def scene_videos(files: Sequence[Path]) -> list[Path]:
    """Among the files of one folder. There are none if it is not a tracker's."""
    for video, companion in _KINDS:
        if any(file.match(companion) for file in files) and (found := [file for file in files if file.match(video)]):
            return found
    return []
