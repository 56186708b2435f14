"""Gives every frame of every recording its gaze."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gazeflow.data.skips import Skips
from gazeflow.data.tables import read_table
from gazeflow.ego.datasets import label_checks
from gazeflow.ego.datasets.align import match, typical_interval
from gazeflow.ego.datasets.contract import Gaze, Recording, VideoDataset
from gazeflow.errors import InputError
from gazeflow.media.video import VideoInfo, probe
from gazeflow.progress import track
from gazeflow.threads import ordered_map

_RECORDINGS = {
    **dict.fromkeys(["recording", "video", "split", "group"], pl.String),
    **dict.fromkeys(["width", "height", "interval"], pl.Float64),
}


def read_recordings(index: Path) -> pl.DataFrame:
    table = pl.read_parquet(index / "recordings.parquet", glob=False)
    return table.with_columns(pl.col("video").map_elements(lambda video: str(index / video), pl.String))


def read_frames(index: Path) -> pl.DataFrame:
    return pl.read_parquet(index / "frames.parquet", glob=False)


def index(out: Path, dataset: VideoDataset) -> dict[str, int]:
    reader, skips, bad_rows = dataset.materialise(out), Skips(), Skips()
    recordings: dict[str, Recording] = {}
    for recording in reader.recordings(skips):
        if not isinstance(recording, Recording):
            raise reader.fault(f"listed a {type(recording).__name__}, where a Recording is required.")
        if recordings.setdefault(recording.name, recording) is not recording:
            raise InputError(f"{recording.where or recording.gaze}: the recording '{recording.name}' is listed twice")
    listed, probed = len(recordings) + len(skips), lru_cache(4)(probe)

    def read(recording: Recording) -> Any:
        try:
            return _read(reader, recording, probed(recording.video) if recording.video else None, dataset)
        except InputError as error:
            return error

    rows, tables = [], []
    found: dict[str, list[str]] = {}
    shared: dict[tuple[str, str, str], None] = {}
    for recording, result in zip(
        recordings.values(), track(ordered_map(read, recordings.values()), "indexing", len(recordings)), strict=True
    ):
        if isinstance(result, InputError):
            skips.add(recording.where or recording.name, "unreadable recording", result)
            continue
        table, size, own_skips, own_findings = result
        tables.append(table)
        bad_rows.rows += own_skips.rows
        shared |= dict.fromkeys(own_skips.known)
        for name, text in own_findings.items():
            found.setdefault(name, []).append(f"{recording.gaze}: {text}")
        # Generated videos move with this folder when the step is committed.
        video = recording.video and str(
            recording.video.relative_to(out) if recording.video.is_relative_to(out) else recording.video.resolve()
        )
        interval = typical_interval(table["time"].to_numpy())
        rows.append((recording.name, video, recording.split, recording.group or recording.name, *size, interval))
    skips.enforce(listed, dataset.max_skipped, "recordings")
    if not tables:
        raise InputError(f"{getattr(dataset, 'path', dataset.name)}: there are no recordings")

    frames = _with_subsets(pl.concat(tables), dataset.subsets, bad_rows) if dataset.subsets else pl.concat(tables)
    frames.write_parquet(out / "frames.parquet")
    pl.DataFrame(rows, schema=_RECORDINGS, orient="row").write_parquet(out / "recordings.parquet")
    Skips([*skips.rows, *bad_rows.rows, *shared]).save(out)
    texts = {name: f"In {len(each)} of {len(rows)} recordings, such as {each[0]}" for name, each in found.items()}
    clear = {name: text for name, text in texts.items() if len(found[name]) > dataset.max_skipped * len(rows)}
    remarks = [text for name, text in texts.items() if name not in clear]
    (out / "check.json").write_text(json.dumps({"findings": clear, "remarks": remarks}))
    return {"recordings": len(rows), "frames": frames.height}


def _read(
    reader: VideoDataset, recording: Recording, video: VideoInfo | None, dataset: VideoDataset
) -> tuple[pl.DataFrame, tuple[Any, Any], Skips, dict[str, str]]:
    first, skips = 0, Skips()
    if video and video.promised:
        skips.known.append((str(recording.video), "video ends early", f"{len(video.pts)} of {video.promised} frames"))
    if video and recording.span:
        first, last = np.searchsorted(video.times, np.array(recording.span) - 1e-6).tolist()
        if first == last:
            raise InputError(f"{recording.video} ends before {recording.span[0]} s")
        video = VideoInfo(video.pts[first:last], video.times[first:last], video.width, video.height)
    gaze = reader.gaze(recording, video, skips)
    reader.expect_shape("gaze", gaze.xy, (len(gaze.time_s), 2))
    skips.enforce(len(gaze.time_s) + len(skips), dataset.max_skipped)
    if not np.isfinite(gaze.xy).any():
        if not reader.may_lack_gaze:
            raise InputError(f"{recording.gaze} holds no valid gaze")
        skips.known.append((recording.where, "no valid gaze", recording.name))
    clock, times = _frame_clock(recording, gaze, video), gaze.time_s + dataset.time_offset
    sample = match(times, clock)
    # Row -1 is what a frame without a sample gets.
    xy = np.vstack([gaze.xy, [np.nan, np.nan]])[sample]
    subset = [recording.subset] * len(clock) if gaze.subset is None else np.append(gaze.subset, [None])[sample].tolist()
    table = pl.DataFrame(
        {
            "recording": pl.Series([recording.name]).new_from_index(0, len(clock)),
            "frame": first + np.arange(len(clock)),
            "time": video.times if video else clock - clock[0],
            "pts": video.pts if video else np.zeros(len(clock), np.int64),
            "x": xy[:, 0],
            "y": xy[:, 1],
            "valid": ((xy >= 0) & (xy <= 1)).all(1),
            "subset": pl.Series(subset, dtype=pl.String),
        }
    )
    size = (video.width, video.height) if video else (None, None)
    return table, size, skips, label_checks.findings(times, gaze.xy, clock, sample >= 0)


def _frame_clock(recording: Recording, gaze: Gaze, video: VideoInfo | None) -> np.ndarray:
    """Each frame's time on the gaze's clock."""
    listed = gaze.frame_time_s
    if listed is None or not len(listed):
        if video is None or listed is not None:
            raise InputError(f"{recording.name} has no frame times")
        return video.times
    if video is None or len(listed) == len(video.times):
        return listed
    # A shorter tail is harmless. A frame lost in the middle would shift every later label.
    common = min(len(listed), len(video.times))
    drift = np.median(((listed[:common] - listed[0]) - video.times[:common])[-5:])
    if abs(drift) > 0.75 * typical_interval(video.times):
        raise InputError(
            f"{recording.video} has {len(video.times)} frames and {len(listed)} timestamps, which drift apart"
        )
    return np.concatenate([listed[:common], np.full(len(video.times) - common, np.nan)])


def _with_subsets(frames: pl.DataFrame, path: Path, skips: Skips) -> pl.DataFrame:
    table = read_table(path, {"recording": "recording", "subset": "subset"}, {"frame": "frame"}, skips)
    given, keys = table.cells.select("recording", given="subset"), ["recording"]
    if "frame" in table:
        given, keys = (
            given.with_columns(frame=pl.Series(table.numbers("frame")).cast(pl.Int64, strict=False)),
            [*keys, "frame"],
        )
    if (repeated := given.select(keys).is_duplicated()).any():
        raise InputError(f"{table.where(int(repeated.arg_true()[-1]))}: this {keys[-1]} is listed twice")
    joined = frames.join(given, on=keys, how="left", maintain_order="left")
    if joined["given"].null_count() == joined.height:
        raise InputError(f"{path}: no row names one of the recordings, such as '{frames['recording'][0]}'")
    return joined.with_columns(subset=pl.coalesce("given", "subset")).drop("given")
