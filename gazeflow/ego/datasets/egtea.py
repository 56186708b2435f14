"""EGTEA Gaze+ (Li, Liu and Rehg, 2018), read as the protocol of Lai et al. reads it."""

import re
from collections.abc import Iterable
from functools import lru_cache
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gazeflow.data.dataset import find_root
from gazeflow.data.skips import Skips
from gazeflow.ego.align import times_of_frames
from gazeflow.ego.dataset import Gaze, Recording
from gazeflow.ego.datasets.clip_lists import ListedClips
from gazeflow.errors import InputError

if TYPE_CHECKING:
    from gazeflow.media.video import VideoInfo

_CLIP = re.compile(r"(?P<session>.+)-\d+-\d+-F(?P<first>\d+)-F\d+")
_RATE, _FRAME_SIZE = 24, (1280, 960)


class Egtea(ListedClips):
    """EGTEA Gaze+: the cropped clips, with either layout of gaze file. Only fixations are valid."""

    name = "egtea"
    split_shares_groups = True

    def recordings(self, skips: Skips) -> Iterable[Recording]:
        root, _ = find_root(self.path, ["cropped_clips/*/*.mp4"], "EGTEA Gaze+")
        gaze_files = {file.stem.removesuffix("-GazeData"): file for file in sorted((root / "gaze_data").rglob("*.txt"))}
        listed: list[tuple[str, str | None, str]] = list(self.listed(["{}_split1.txt", "{}_gaze*.csv", "{}*.csv"]))
        for name, split, where in listed or [
            (f.stem, None, str(f)) for f in sorted(root.glob("cropped_clips/*/*.mp4"))
        ]:
            if not (clip := _CLIP.fullmatch(name)):
                skips.add(where, "not the name of a clip", name)
                continue
            session = clip["session"]
            gaze = gaze_files.get(session, root / "gaze_data" / f"{session}.txt")
            yield Recording(name, root / "cropped_clips" / session / f"{name}.mp4", gaze, split, session, where=where)

    def gaze(self, recording: Recording, video: "VideoInfo | None", skips: Skips) -> Gaze:
        clip = _CLIP.fullmatch(recording.name)
        assert clip and video
        if not recording.gaze.is_file():
            raise InputError(f"{recording.gaze} does not exist")
        fixations, bad_rows = _session(recording.gaze, recording.gaze.stat().st_ctime_ns, self.max_skipped)
        skips.known += bad_rows.rows
        margin = int(abs(self.time_offset) * _RATE) + 1
        frames = np.arange(-margin, len(video.times) + margin)
        rows = (int(clip["first"]) - 1 + frames).tolist()
        return Gaze(
            times_of_frames(frames, video.times), np.array([fixations.get(row, (np.nan, np.nan)) for row in rows])
        )


@lru_cache(maxsize=4)
def _session(path: Path, changed_ns: int, max_skipped: float) -> tuple[dict[int, tuple[float, float]], Skips]:
    """The fixated point of each frame that has one, in 0..1."""
    from gazeflow.data.tables import read_table

    columns = {
        "x": ("B POR X [px]", "L POR X [px]"),
        "y": ("B POR Y [px]", "L POR Y [px]"),
        "frame": "Frame",
        "event": ("B Event Info", "L Event Info"),
    }
    skips = Skips()
    table = read_table(path, columns, {}, skips)
    points: dict[int, tuple[float, float]] = {}
    events = {}
    rows = zip(
        table.text("frame"), table.numbers("x").tolist(), table.numbers("y").tolist(), table.text("event"), strict=True
    )
    for row, (cell, x, y, event) in enumerate(rows):
        try:
            *clock, frame = map(int, (cell or "").split(":"))
            if clock:
                hours, minutes, seconds = clock
                frame += (3600 * hours + 60 * minutes + seconds) * _RATE
        except ValueError:
            skips.add(table.where(row), "frame is neither a number nor hh:mm:ss:ff", cell)
            continue
        events[frame] = event
        if isfinite(x + y):
            earlier = points.get(frame, (x, y))
            points[frame] = (earlier[0] + x) / 2, (earlier[1] + y) / 2
    skips.enforce(len(table) + len(skips), max_skipped)
    width, height = _FRAME_SIZE
    return {
        frame: (min(max(x / width, 0), 1), min(max(y / height, 0), 1))
        for frame, (x, y) in points.items()
        if events[frame] == "Fixation"
    }, skips
