"""The outputs of `predict` and `export`. Each is written beside its place, and moved there when it is whole."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
from PIL import Image

from gazeflow.errors import InputError, RunError
from gazeflow.media.images import SUFFIXES
from gazeflow.media.video import VideoWriter
from gazeflow.predict.predictor import Annotated
from gazeflow.predict.sources import Source
from gazeflow.report.sheets import without_formulas

_ROWS_IN_MEMORY = 5000
_VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".webm")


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
    except OSError as error:
        raise RunError(f"Cannot write {target}: {error}") from None


class TableWriter:
    """Rows to CSV or Parquet, through pieces on disk, so that memory does not grow with the video."""

    def __init__(self, path: Path, columns: dict[str, type]) -> None:
        if path.suffix.lower() not in (".csv", ".parquet"):
            raise InputError(f"--out must end in .csv or .parquet, and is {path.name}")
        self.path, self.columns = path, columns
        self.rows: list[dict[str, Any]] = []
        self.pieces: list[Path] = []

    def write(self, row: dict[str, Any]) -> None:
        self.rows.append(row)
        if len(self.rows) == _ROWS_IN_MEMORY:
            self._flush()

    def _flush(self) -> None:
        self.pieces.append(self.path.with_name(f"{self.path.name}.{len(self.pieces)}"))
        pl.DataFrame(self.rows, schema=self.columns).fill_nan(None).write_parquet(self.pieces[-1])
        self.rows = []

    def close(self) -> None:
        self._flush()
        table = pl.scan_parquet(self.pieces, glob=False, hive_partitioning=False)
        if self.path.suffix.lower() == ".csv":
            without_formulas(table).sink_csv(self.path)
        else:
            table.sink_parquet(self.path)


class OverlayWriter:
    """An image for an image, a folder for a folder, and a video for a video or camera."""

    def __init__(self, path: Path, source: Source) -> None:
        suffix = path.suffix.lower()
        if source.moving and suffix not in _VIDEO_SUFFIXES:
            raise InputError(f"The overlay of a video must end in {', '.join(_VIDEO_SUFFIXES)}")
        if source.kind == "image" and suffix not in SUFFIXES:
            raise InputError("The overlay of an image must be an image, such as overlay.png")
        if source.kind == "folder" and suffix in (*SUFFIXES, *_VIDEO_SUFFIXES):
            raise InputError("The overlay of a folder is a folder. Give --overlay a name without an extension.")
        self.path, self.source = path, source
        self.video = VideoWriter(path) if source.moving else None

    def write(self, annotated: Annotated) -> None:
        if self.video:
            self.video.write(annotated.draw(), annotated.frame.time_s or 0.0)
            return
        path = self.path / annotated.frame.name if self.source.kind == "folder" else self.path
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(annotated.draw()).save(path)

    def close(self) -> None:
        if self.video:
            self.video.close()
