"""A user's own videos, each with a table of gaze."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from gazeflow.data.dataset import TextFormat, beside
from gazeflow.data.skips import Skips
from gazeflow.data.splits import SUBJECT_HEADERS, read_split
from gazeflow.ego.datasets.align import times_of_frames
from gazeflow.ego.datasets.contract import Gaze, Recording, VideoDataset
from gazeflow.errors import InputError
from gazeflow.plugin.options import Options

if TYPE_CHECKING:
    from gazeflow.data.tables import Table
    from gazeflow.media.video import VideoInfo

_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


class VideoColumns(Options):
    """The tables' own name for each column."""

    video: str = "video"
    """In the table of recordings: a path relative to it."""
    gaze: str = "gaze"
    """In the table of recordings: the path of the gaze table."""
    split: str = "split"
    """In the table of recordings: `train`, `val` or `test`. Optional."""
    subject: str = "subject"
    """In the table of recordings: one person's recordings stay in one split. Optional."""
    subset: str = "subset"
    """In either table: results are also given for each value. Optional."""
    time: str = "time"
    """In a gaze table."""
    frame: str | None = None
    """In a gaze table: frame numbers from 0, to use in place of `time`."""
    x: str = "x"
    """In a gaze table. An empty cell is a moment without gaze."""
    y: str = "y"
    """In a gaze table."""


class VideoTable(TextFormat, VideoDataset):
    """A CSV, TSV or Parquet table with `video, gaze` and optionally `split`. Each gaze table has `time, x, y`."""

    name = "video_table"

    path: Path
    """The table of recordings."""
    columns: VideoColumns = VideoColumns()
    """Column names, if they differ."""
    unit: Literal["fraction", "pixels"] = "fraction"
    """Of x and y: 0..1, or pixels of the upright video."""
    origin: Literal["top_left", "bottom_left", "centre"] = "top_left"
    """Where x and y are 0. From the bottom, y runs up; from the centre, it runs down."""
    x_sign: Literal[1, -1] = 1
    """-1 mirrors x about the frame's middle."""
    y_sign: Literal[1, -1] = 1
    """-1 mirrors y about the frame's middle."""
    time_unit: Literal["s", "ms", "us", "ns"] = "s"
    """Of the time column."""
    time_origin: Literal["video", "first_sample"] = "video"
    """`video`: time 0 is the first frame. `first_sample`: the first gaze sample is taken at the first frame."""

    def files(self) -> Iterable[str | Path]:
        listed = [file for recording in self.recordings(Skips()) for file in (recording.video, recording.gaze) if file]
        return [*super().files(), *listed]

    def _read(self, path: Path, required: list[str], optional: list[str], skips: Skips) -> "Table":
        from gazeflow.data.tables import read_table

        names = self.columns.as_dict()
        # A column that the spec names must be there: a typo would otherwise drop the people or the split unnoticed.
        required = required + [key for key in optional if names[key] != key and key != "subset"]
        if names["subject"] == "subject":
            names["subject"] = SUBJECT_HEADERS
        wanted = [{key: names[key] for key in keys} for keys in (required, optional)]
        return read_table(path, wanted[0], wanted[1], skips, self.decimal, self.encoding)

    def recordings(self, skips: Skips) -> Iterable[Recording]:
        table = self._read(self.path, ["video", "gaze"], ["split", "subject", "subset"], skips)
        columns = [table.text(name) for name in ("video", "gaze", "split", "subject", "subset")]
        has_split, has_subject = any(columns[2]), any(columns[3])
        stems = [(video or "").replace("\\", "/").rpartition(".")[0] for video in columns[0]]
        # Names drop the extension unless that alone tells two videos apart.
        distinct = len(set(stems)) == len(set(columns[0])) and all(
            s or not v for s, v in zip(stems, columns[0], strict=True)
        )
        for row, (video, gaze, split, subject, subset) in enumerate(zip(*columns, strict=True)):
            if not (video and gaze) or (has_subject and not subject):
                skips.add(table.where(row), "no subject" if video and gaze else "no video or gaze file named")
            elif has_split and not read_split(split):
                skips.add(table.where(row), "split is not train, val or test", split or "empty")
            else:
                files = Path(beside(self.path, video)), Path(beside(self.path, gaze))
                name = stems[row] if distinct else video
                yield Recording(
                    name, *files, read_split(split), subject and subject.casefold(), subset, table.where(row)
                )

    def gaze(self, recording: Recording, video: "VideoInfo | None", skips: Skips) -> Gaze:
        assert video is not None
        clock = "frame" if self.columns.frame else "time"
        table = self._read(recording.gaze, [clock, "x", "y"], ["subset"], skips)
        if self.columns.subset != "subset" and "subset" not in table and recording.subset is None:
            raise InputError(f"{recording.gaze}: neither this table nor {self.path.name} gives '{self.columns.subset}'")
        time, x, y = (table.numbers(name) for name in (clock, "x", "y"))
        for row in np.flatnonzero(np.isnan(time) | table.unreadable("x", x) | table.unreadable("y", y)).tolist():
            skips.add(table.where(row), f"{clock}, x or y is not a number")
        xy = np.stack([x, y], 1) / ([video.width, video.height] if self.unit == "pixels" else 1)
        xy = xy + 0.5 if self.origin == "centre" else xy
        mirrored = [self.x_sign < 0, (self.y_sign < 0) != (self.origin == "bottom_left")]
        xy = np.where(mirrored, 1 - xy, xy)
        subset = np.array(table.text("subset"), object) if "subset" in table else None
        if not self.columns.frame:
            first = np.nanmin(time, initial=np.inf) if self.time_origin == "first_sample" else 0
            return Gaze((time - first) * _SECONDS[self.time_unit], xy, subset=subset)
        # A frame without a row must not borrow its neighbour's, so it gets an empty one.
        absent = np.setdiff1d(np.arange(len(video.times)), time) if np.any(time < len(video.times)) else np.zeros(0)
        subset = None if subset is None else np.concatenate([subset, np.full(len(absent), None)])
        xy = np.vstack([xy, np.full((len(absent), 2), np.nan)])
        return Gaze(times_of_frames(np.concatenate([time, absent]), video.times), xy, subset=subset)
