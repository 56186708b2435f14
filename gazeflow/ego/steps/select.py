"""Chooses the sequences of frames to train, validate and test on."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from gazeflow.data.splits import Split, require_all
from gazeflow.ego.camera import VIEW
from gazeflow.ego.datasets.align import nearest
from gazeflow.ego.datasets.contract import VideoDataset
from gazeflow.ego.inputs.framing import into, region
from gazeflow.ego.inputs.measured import frames_ahead, frames_before, gaze_of
from gazeflow.ego.options import Frames, Timing
from gazeflow.ego.steps.index import read_checks, read_frames, read_recordings
from gazeflow.ego.steps.split import (
    fitting,
    refuse_leaks,
    untaught_tests,
    viewers_note,
    with_groups,
    with_own_groups,
    with_split,
)
from gazeflow.errors import InputError
from gazeflow.evaluate.leaks import Seen

MAX_SUBSETS = 20
REGION = ("_left", "_top", "_width", "_height")
"""The columns that say which part of the frame the model sees."""
_GLC_FRAMES, _GLC_STRIDE = 8, 8


def select(
    out: Path,
    index: Path,
    start: Path | None,
    distilled: Path | None,
    dataset: VideoDataset,
    rule: Split,
    frames: Frames,
    lead: float,
    every_frame: bool,
) -> None:
    """For the data that is trained on. `every_frame` adds the frames between those that are scored, for stages."""
    recordings = _usable(index, dataset)
    rule = fitting(recordings, rule)
    recordings = with_split(recordings, rule)
    refuse_leaks(recordings, dataset, rule)
    _require_all(recordings, rule)
    learnt, seen = recordings.filter(pl.col("split") != "test"), Seen.load(filter(None, (start, distilled)))
    notes: list[str] = []
    if start or distilled:
        tests, notes = untaught_tests(recordings, seen, dataset, rule, "data")
        recordings = pl.concat([learnt, tests])
    if start:
        interval = Timing.load(start).frame_interval_s
    else:
        interval = float(np.median(recordings.filter(split="train")["interval"].to_numpy()))
    (seen | Seen.of(learnt, dataset.people_of())).save(out)
    timing = frames.at(interval).changed(lead_s=round(lead / interval) * interval)
    if lead and not timing.lead_s:
        raise InputError(f"lead: {lead:g} s is less than half of the {interval:.3g} s between two frames")
    timing.save(out)
    table = _write(out, index, recordings, timing, every_frame, "data")
    _require_all(recordings.join(table.filter("valid"), on="recording", how="semi"), rule)
    notes += [*viewers_note(recordings, rule), *_shared_note(recordings), *_timing_notes(timing)]
    (out / "notes.json").write_text(json.dumps(notes))


def select_tests(
    out: Path, index: Path, learnt: Path, dataset: VideoDataset, rule: Split, key: str, every_frame: bool
) -> None:
    """For data that is only tested on. `learnt` holds the model's timing, and what it has seen."""
    recordings, timing = _usable(index, dataset), Timing.load(learnt)
    rule = fitting(recordings, rule)
    recordings = with_own_groups(recordings, rule)
    split = pl.col("split").fill_null("train") if "test" in recordings["split"] else pl.lit("test")
    tests, notes = untaught_tests(recordings.with_columns(split=split), Seen.load([learnt]), dataset, rule, key)
    timing.save(out)
    _write(out, index, with_groups(tests, rule), timing, every_frame, key)
    (out / "notes.json").write_text(json.dumps(notes + viewers_note(recordings, rule) + _timing_notes(timing)))


def read_selection(select: Path, split: str | None, every_frame: bool = True, among_all: bool = False) -> pl.DataFrame:
    """One split's frames, or all, sequence by sequence, with gaze in the coordinates of the part that the model sees.

    Frames that are not `listed` are there for the stages alone. A frame has one `slot`, however many sequences and
    viewers it has. Its `clip` is the first recording of its video. With `among_all`, the slots are those of every
    split's frames together.
    """
    if among_all:
        return read_selection(select, None, every_frame).filter(split=split)
    table = pl.read_parquet(select / "selection.parquet", glob=False)
    table = table.filter(split=split) if split else table
    table = table if every_frame else table.filter("listed")
    return table.with_columns(sequence=pl.col("sequence").rle_id(), slot=pl.struct("clip", "frame").rank("dense") - 1)


def _usable(index: Path, dataset: VideoDataset) -> pl.DataFrame:
    dataset.stop_on(read_checks(index)["findings"])
    recordings = read_recordings(index)
    if lacking := recordings.filter(pl.col("video").is_null())["recording"].to_list():
        raise InputError(f"The recording '{lacking[0]}' has labels and no video")
    return recordings


def _require_all(recordings: pl.DataFrame, rule: Split) -> None:
    unit, advice = "videos" if rule.by == "video" else "sessions or recordings", ""
    if rule.by == "person" and recordings["person"].drop_nulls().len():
        unit = "person" if recordings["group"].n_unique() == 1 else "people"
        advice = "For a model of the same people in other sessions, set `split.by: session`."
    require_all(set(recordings["split"]), set(recordings["group"]), unit, advice)


def _shared_note(recordings: pl.DataFrame) -> list[str]:
    who = recordings.select("split", who=pl.coalesce("person", "group"))
    shared = set(who.filter(split="train")["who"]) & set(who.filter(split="test")["who"])
    return [f"People or sessions in both training and test: {len(shared)}."] if shared else []


def _timing_notes(timing: Timing) -> list[str]:
    notes = [f"The gaze is predicted {1000 * timing.lead_s:.0f} ms ahead of each frame."] if timing.lead_s else []
    if timing.protocol == "glc" and timing.stride != _GLC_STRIDE:
        window = ", ".join(map(str, _glc_window(timing.stride)))
        notes.append(
            f"At a stride of {timing.stride}, GLC's test window is frames {window} of each clip. "
            f"Published figures are for a stride of {_GLC_STRIDE}, and are not comparable."
        )
    return notes


def _glc_window(stride: int) -> np.ndarray:
    """GLC spreads its frames over as many strides, with both ends included: 0, 9, …, 63 at a stride of 8."""
    return np.arange(_GLC_FRAMES) * (_GLC_FRAMES * stride - 1) // (_GLC_FRAMES - 1)


def _write(
    out: Path, index: Path, recordings: pl.DataFrame, timing: Timing, every_frame: bool, key: str
) -> pl.DataFrame:
    by_recording = read_frames(index).partition_by("recording", as_dict=True)
    tables: list[pl.DataFrame] = []
    recordings = recordings.with_columns(clip=pl.col("recording").min().over("content"))
    for recording in recordings.sort("recording").iter_rows(named=True):
        own = by_recording[(recording["recording"],)]
        part = region(timing.framing, recording["width"], recording["height"])
        xy = into(part, own.select("x", "y").to_numpy()).clip(0, 1)
        own = own.with_columns(x=xy[:, 0], y=xy[:, 1])
        own = own.with_columns(pl.lit(recording[name]).alias(name) for name in ("split", "group", "clip"))
        own = own.with_columns(**dict(zip(REGION, part.tolist(), strict=True)))
        view = {name: None if timing.protocol == "glc" else recording[name] for name in VIEW}
        own = own.with_columns(pl.lit(value, pl.Float64).alias(name) for name, value in view.items())
        times, scored = own["time"].to_numpy(), recording["split"] != "train"
        listed = [rows for rows in _sequences(times, scored, timing) if own["valid"][rows].any()]
        own = _ahead(own, timing, recording["interval"])
        tables += [own[rows].with_columns(sequence=len(tables) + n, listed=True) for n, rows in enumerate(listed)]
        if every_frame and scored and listed and timing.protocol != "glc":
            for rows in _between(times, listed, timing, recording["interval"]):
                tables.append(own[rows].with_columns(valid=False, sequence=len(tables), listed=False))
    if not any(table["valid"].any() for table in tables):
        raise InputError(f"{key}: no frame in use has valid gaze{f' {timing.lead_s:g} s later' * bool(timing.lead_s)}")
    table = pl.concat(tables)
    if (subsets := table.filter("listed", split="test")["subset"].drop_nulls().n_unique()) > MAX_SUBSETS:
        raise InputError(f"{key}: the test data has {subsets} subsets, and the limit is {MAX_SUBSETS}")
    table.write_parquet(out / "selection.parquet")
    return table


def _ahead(own: pl.DataFrame, timing: Timing, interval: float) -> pl.DataFrame:
    """One recording, with the gaze that each frame is to predict, and the gaze that was `measured` before."""
    times, valid, xy = own["time"].to_numpy(), own["valid"].to_numpy(), own.select("x", "y").to_numpy()
    target, before = frames_ahead(times, timing.lead_s, interval), frames_before(times, np.arange(len(times)), timing)
    # A slow tracker's sample, or a fixation, can stand for several frames, among them the one to be predicted.
    sampled = own["sample_time"].to_numpy()
    too_late = sampled[before] >= np.where(target >= 0, sampled[target], np.nan)[:, None]
    measured = gaze_of(xy, np.where(valid[before] & ~too_late, before, -1))
    x, y = gaze_of(xy, target).T
    return own.drop("sample_time").with_columns(
        x=x, y=y, valid=valid[target] & (target >= 0), measured=measured.reshape(len(times), -1).astype(np.float32)
    )


def _sequences(times: np.ndarray, scored: bool, timing: Timing) -> list[np.ndarray]:
    if timing.protocol == "glc" and scored:
        return [np.minimum(_glc_window(timing.stride), len(times) - 1)]
    phases = np.arange(timing.phases) * timing.stride // timing.phases
    return list(_interleaved(times, phases, timing.frame_interval_s, timing.stride_s))


def _between(times: np.ndarray, listed: list[np.ndarray], timing: Timing, interval: float) -> list[np.ndarray]:
    """The other sequences that a stream of this video would interleave."""
    lanes = _interleaved(times, np.arange(np.ceil(timing.stride_s / interval - 0.01)), interval, timing.stride_s)
    return [rows for rows in lanes if not np.isin(rows, np.concatenate(listed)).all()]


def _interleaved(times: np.ndarray, phases: np.ndarray, interval: float, stride_s: float) -> Iterator[np.ndarray]:
    for phase in phases:
        wanted = np.arange(times[0] + phase * interval, times[-1] + interval / 2, stride_s)
        if len(wanted):
            yield np.unique(nearest(times, wanted))
