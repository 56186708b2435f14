"""The outputs of `predict` and `export`. Each is written beside its place, and moved there when it is whole."""

import json
import math
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import av
import numpy as np
import polars as pl
from PIL import Image

from gazeflow.errors import InputError, RunError
from gazeflow.media.draw import fit_within
from gazeflow.media.images import SUFFIXES, WRITABLE
from gazeflow.media.video import VideoWriter
from gazeflow.predict.predictor import Annotated, Row
from gazeflow.predict.sources import Source
from gazeflow.report.sheets import without_formulas

_ROWS_IN_MEMORY = 5000
_VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".webm")
_LONGEST_SIDE = {
    **dict.fromkeys(_VIDEO_SUFFIXES, 8192),
    **dict.fromkeys([".jpg", ".jpeg", ".jfif"], 65_500),
    ".webp": 16_383,
}


@contextmanager
def staged(target: Path, overwrite: bool) -> Iterator[Path]:
    """A path to write, in a scratch folder of its own."""
    if target.is_dir() and any(target.iterdir()):
        raise InputError(f"{target} is a folder that already holds files. Choose another.")
    if target.is_file() and not overwrite:
        raise InputError(f"{target} exists. Choose another name, or pass --overwrite.")
    try:
        target.absolute().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".gazeflow-partial-", dir=target.absolute().parent) as scratch:
            yield (path := Path(scratch) / target.name)
            if path.exists():
                path.replace(target)
    except (OSError, av.FFmpegError) as error:
        notes = getattr(error, "__notes__", ())
        raise RunError("\n".join([f"Cannot write {target}: {error}", *notes])) from None


def keep_as_partial(written: Path, target: Path) -> Path:
    """Move unfinished output beside its target, under a name that says so and replaces nothing."""
    marks = (f".partial-{number}" if number > 1 else ".partial" for number in count(1))
    names = (target.with_name(target.stem + mark + target.suffix) for mark in marks)
    return written.replace(next(name for name in names if not name.exists()))


class Rows:
    """Gathers rows through pieces in a scratch folder, so that memory does not grow with the video."""

    def __init__(self, columns: dict[str, type], scratch: Path) -> None:
        self.columns, self.scratch = columns, scratch
        self._loose: list[Row] = []
        self._pieces: list[Path] = []

    def add(self, rows: Iterable[Row]) -> None:
        # Ctrl-C can come between any two statements, and must find each frame's rows all there, once.
        self._loose.extend(list(rows))
        if len(self._loose) >= _ROWS_IN_MEMORY:
            self._pieces, self._loose = [*self._pieces, self._pack()], []

    def _pack(self) -> Path:
        piece = self.scratch / f"{len(self._pieces)}.parquet"
        pl.DataFrame(self._loose, schema=self.columns).fill_nan(None).write_parquet(piece)
        return piece

    def scan(self) -> pl.LazyFrame:
        return pl.scan_parquet([*self._pieces, self._pack()], glob=False, hive_partitioning=False)

    def save(self, path: Path) -> None:
        save_table(self.scan(), path)


def save_table(table: pl.LazyFrame, path: Path) -> None:
    # Polars cannot open a path that is not UTF-8.
    with path.open("wb") as file:
        if path.suffix.lower() == ".csv":
            without_formulas(table).sink_csv(file)
        else:
            table.sink_parquet(file)


class Lines:
    """Prints each row as a line of JSON, as soon as its frame is answered."""

    def __init__(self, columns: dict[str, type]) -> None:
        self.columns = columns

    def add(self, rows: Iterable[Row]) -> None:
        lines = [json.dumps({name: _plain(row.get(name), kind) for name, kind in self.columns.items()}) for row in rows]
        if lines:
            print("\n".join(lines), flush=True)


def _plain(value: Any, kind: type) -> Any:
    """JSON has no NaN, and knows none of NumPy's types."""
    return None if value is None or (kind is float and not math.isfinite(value)) else kind(value)


class OverlayWriter:
    """An image for an image, a folder for a folder, and a video for a video or camera."""

    def __init__(self, path: Path, source: Source) -> None:
        suffix = path.suffix.lower()
        if source.kind in ("video", "camera") and suffix not in _VIDEO_SUFFIXES:
            raise InputError(f"The overlay of a video must end in {', '.join(_VIDEO_SUFFIXES)}")
        if source.kind == "image" and suffix not in WRITABLE:
            raise InputError("The overlay of an image must be a common kind of image, such as overlay.png")
        if source.kind in ("folder", "videos") and suffix in (*SUFFIXES, *_VIDEO_SUFFIXES):
            raise InputError("The overlay of a folder is a folder. Give --overlay a name without an extension.")
        self.path, self.source = path, source
        self.video = VideoWriter(path) if source.kind in ("video", "camera") else None

    def write(self, annotated: Annotated, drawn: np.ndarray) -> None:
        path, name = self.path, annotated.frame.name
        if self.source.kind == "folder":
            path /= name if Path(name).suffix.lower() in WRITABLE else f"{name}.jpg"
        elif self.source.kind == "videos":
            path /= name if Path(name).suffix.lower() in _VIDEO_SUFFIXES else f"{name}.mp4"
            if annotated.frame.number == 0:
                self.close()
                path.parent.mkdir(parents=True, exist_ok=True)
                self.video = VideoWriter(path)
        if (side := _LONGEST_SIDE.get(path.suffix.lower())) and max(drawn.shape) > side:
            drawn = fit_within(drawn, side)
        if self.video:
            self.video.write(drawn, annotated.frame.time_s or 0.0)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(drawn).save(path)

    def close(self) -> None:
        video, self.video = self.video, None
        if video:
            video.close()
