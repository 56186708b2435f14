"""Splits the recordings, and chooses the sequences of frames to train and test on."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from gazeflow.data.splits import Split, assign, require_all
from gazeflow.ego.datasets.align import nearest
from gazeflow.ego.datasets.contract import VideoDataset
from gazeflow.ego.inputs.framing import into, region
from gazeflow.ego.options import Frames
from gazeflow.ego.steps.index import read_frames, read_recordings
from gazeflow.errors import InputError

MAX_SUBSETS = 20
REGION = ("left", "top", "width", "height")
"""The columns that say which part of the frame the model sees."""
_GLC_WINDOW = np.arange(0, 64, 9)


def with_split(recordings: pl.DataFrame, dataset: VideoDataset, rule: Split) -> pl.DataFrame:
    rule = rule.changed(allow_shared=rule.allow_shared or dataset.split_shares_groups)
    parts = assign(recordings["group"].to_list(), recordings["split"].to_list(), rule)
    return recordings.with_columns(split=pl.Series(parts))


def select(out: Path, indexes: list[Path], datasets: dict[str, VideoDataset], rule: Split, frames: Frames) -> None:
    tables: list[pl.DataFrame] = []
    for place, ((name, dataset), index) in enumerate(zip(datasets.items(), indexes, strict=True)):
        dataset.stop_on(json.loads((index / "check.json").read_text())["findings"])
        recordings = read_recordings(index)
        if lacking := recordings.filter(pl.col("video").is_null())["recording"].to_list():
            raise InputError(f"The recording '{lacking[0]}' has labels and no video")
        if not place:
            recordings = with_split(recordings, dataset, rule)
            trained_on = recordings.filter(pl.col("split") != "test")
            interval = float(np.median(recordings.filter(split="train")["interval"].to_numpy()))
        else:
            recordings = recordings.filter(split="test") if "test" in recordings["split"] else recordings
            seen = read_recordings(index).join(trained_on, on="video", how="semi")
            recordings = recordings.join(seen, on="group", how="anti").with_columns(split=pl.lit("test"))
        by_recording, before = read_frames(index).partition_by("recording", as_dict=True), len(tables)
        for recording in recordings.sort("recording").iter_rows(named=True):
            own = by_recording[(recording["recording"],)]
            part = region(frames.framing, recording["width"], recording["height"])
            xy = into(part, own.select("x", "y").to_numpy()).clip(0, 1)
            own = own.with_columns(
                x=xy[:, 0], y=xy[:, 1], dataset=place, **{k: pl.lit(recording[k]) for k in ("split", "group")}
            )
            own = own.with_columns(**dict(zip(REGION, part.tolist(), strict=True)))
            for rows in _sequences(own["time"].to_numpy(), recording["split"], frames, interval):
                if own["valid"][rows].any():
                    tables.append(own[rows].with_columns(sequence=len(tables)))
        if len(tables) == before:
            raise InputError(
                f"{f'test_data.{name}' if place else 'data'}: no frame has valid gaze, or all were trained on"
            )
    # A frame that several sequences use has one slot in the feature store, and the slots follow each video in order.
    table = pl.concat(tables).with_columns(slot=pl.struct("dataset", "recording", "frame").rank("dense") - 1)
    require_all(set(table.filter(dataset=0)["split"]), set(table["group"]), "recordings")
    if (subsets := table.filter(split="test")["subset"].drop_nulls().n_unique()) > MAX_SUBSETS:
        raise InputError(f"The test data has {subsets} subsets, and the limit is {MAX_SUBSETS}")
    table.write_parquet(out / "selection.parquet")
    timing = {"stride_s": frames.stride * interval, "frame_interval_s": interval, "framing": frames.framing}
    (out / "timing.json").write_text(json.dumps(timing))


def _sequences(times: np.ndarray, split: str, frames: Frames, interval: float) -> Iterator[np.ndarray]:
    if frames.protocol == "glc" and split != "train":
        yield np.minimum(_GLC_WINDOW, len(times) - 1)
        return
    for phase in np.arange(frames.phases) * frames.stride // frames.phases:
        wanted = np.arange(times[0] + phase * interval, times[-1] + interval / 2, frames.stride * interval)
        if len(wanted):
            yield np.unique(nearest(times, wanted))


def read_selection(select: Path) -> pl.DataFrame:
    """The frames in use, sequence by sequence, with gaze in the coordinates of the part that the model sees."""
    return pl.read_parquet(select / "selection.parquet", glob=False).with_row_index("row")
