"""Reads the frames in use: as cached features, or as pixels from the videos."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from gazeflow.data.store import Rows
from gazeflow.ego.inputs.framing import out_of, region, view
from gazeflow.ego.steps.index import read_recordings
from gazeflow.ego.steps.select import read_selection
from gazeflow.media.video import frames_at

_WHOLE = np.array([0.0, 0.0, 1.0, 1.0])


class Footage:
    def __init__(self, select: Path, indexes: list[Path], cached: Path | None = None) -> None:
        self.table = read_selection(select)
        self.timing = json.loads((select / "timing.json").read_text())
        self.videos = {
            (place, name): Path(video)
            for place, index in enumerate(indexes)
            for name, video in read_recordings(index).select("recording", "video").iter_rows()
        }
        self.store = Rows(cached / "features.npy") if cached else None
        self.readable = np.load(cached / "readable.npy") if cached else None

    def sequences(self, *splits: str) -> list[pl.DataFrame]:
        return self.table.filter(pl.col("split").is_in(splits)).partition_by("sequence", maintain_order=True)

    def pixels(self, frames: pl.DataFrame, size: int, crop: np.ndarray = _WHOLE) -> Iterator[np.ndarray | None]:
        """One recording's frames as the model sees them, or a region of that; None for any that cannot be decoded."""
        for frame in frames_at(self.videos[frames["dataset"][0], frames["recording"][0]], frames["pts"].to_list()):
            if frame is not None:
                part = region(self.timing["framing"], frame.shape[1], frame.shape[0])
                frame = view(frame, np.concatenate([out_of(part, crop[:2]), part[2:] * crop[2:]]), size)
            yield frame

    def read(self, frames: pl.DataFrame, size: int, crop: np.ndarray = _WHOLE) -> tuple[np.ndarray, np.ndarray]:
        """Features (T, N, C) if they are cached, or else pixels (T, size, size, 3); and which could be decoded."""
        if self.store is not None and self.readable is not None:
            slots = frames["slot"].to_numpy()
            return self.store[slots], self.readable[slots]
        return stacked(list(self.pixels(frames, size, crop)), size)


def stacked(frames: list[np.ndarray | None], size: int) -> tuple[np.ndarray, np.ndarray]:
    blank = np.zeros((size, size, 3), np.uint8)
    return np.stack([blank if each is None else each for each in frames]), np.array(
        [each is not None for each in frames]
    )
