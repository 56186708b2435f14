"""Reads tables of gaze points for `gazeflow score`: what `run` writes, or what `predict` writes with its labels."""

from pathlib import Path, PurePosixPath

import numpy as np

from gazeflow.data.skips import Skips
from gazeflow.data.tables import Table, read_table
from gazeflow.ego.camera import VIEW
from gazeflow.ego.datasets import label_checks
from gazeflow.ego.datasets.align import gaze_at
from gazeflow.ego.datasets.contract import Recording
from gazeflow.ego.datasets.table import VideoColumns, VideoTable, marked_invalid
from gazeflow.errors import InputError
from gazeflow.evaluate.tables import read_predictions, refuse_skipped
from gazeflow.media.video import VideoInfo
from gazeflow.recipe import ScoreRequest

_COLUMNS = ("x", "y", "pred_x", "pred_y", "confidence", "valid", "frame", "time", "seen_width", "seen_height", "pitch")


def read_points(request: ScoreRequest) -> Table | None:
    """None if the table is not of gaze points."""
    table = read_predictions(
        request, {name: name for name in (*_COLUMNS, *VIEW)} | {"recording": ("recording", "source")}
    )
    if "pred_x" in table or ("x" in table and "pitch" not in table):
        return table
    return None


def numbers(table: Table, *names: str) -> np.ndarray:
    """(N, names). NaN for an empty cell."""
    columns = []
    for name in names:
        if name not in table:
            raise InputError(f"{table.path}: there is no column '{name}'")
        columns.append(table.numbers(name))
        if len(bad := np.flatnonzero(table.unreadable(name, columns[-1]))):
            raise InputError(f"{table.where(int(bad[0]))}: {name} is not a number")
    return np.stack(columns, 1)


def points_and_gaze(table: Table, request: ScoreRequest) -> tuple[np.ndarray, np.ndarray]:
    """Each row's prediction, and its true gaze or NaN."""
    points = numbers(table, "pred_x", "pred_y") if "pred_x" in table else numbers(table, "x", "y")
    if request.labels:
        return points, _from_labels(table, request.labels, request)
    if "pred_x" not in table:
        raise InputError(f"{table.path} holds predictions alone. Give their true gaze with --labels.")
    return points, np.where(marked_invalid(table, None)[:, None], np.nan, numbers(table, "x", "y"))


def _from_labels(table: Table, labels: Path, request: ScoreRequest) -> np.ndarray:
    """`labels` is one video's gaze table, or a table of recordings."""
    reader = VideoTable.model_validate({"path": labels, "decimal": request.decimal, "encoding": request.encoding})
    sources = np.array([name or "" for name in table.text("recording")])
    listing = _peek(reader, labels)
    if "gaze" not in listing:
        # A folder of images is one video with a source for each frame.
        if len(set(sources)) > 1 and len(set(table.text("frame"))) < len(
            set(zip(sources, table.text("frame"), strict=True))
        ):
            raise InputError(f"{table.path} has several videos, so --labels must be a table with `video, gaze`")
        return _at_rows(reader, Recording("", None, labels), table, np.ones(len(table), bool))
    skips, gaze = Skips(), np.full((len(table), 2), np.nan)
    recordings = list(reader.recordings(skips))
    refuse_skipped(skips)
    for source in sorted(set(sources.tolist())):
        found = [each for each in recordings if each.name == source]
        found = found or [each for each in recordings if each.video and each.video.name == PurePosixPath(source).name]
        if len(found) != 1:
            raise InputError(f"{labels} lists {len(found)} videos named '{source}', and must list one")
        gaze[sources == source] = _at_rows(reader, found[0], table, sources == source)
    return gaze


def _peek(reader: VideoTable, path: Path) -> Table:
    optional = {"gaze": "gaze", "frame": "frame", "recording": ("recording", "source", "video")}
    return read_table(path, {"any": ("x", "gaze")}, optional, Skips(), reader.decimal, reader.encoding)


def _at_rows(reader: VideoTable, recording: Recording, table: Table, rows: np.ndarray) -> np.ndarray:
    """By frame if both tables number them, and else by time, as a run matches them."""
    labels, skips = _peek(reader, recording.gaze), Skips()
    if len(set(labels.text("recording"))) > 1:
        raise InputError(
            f"{recording.gaze} has the gaze of several videos. Give each a table, listed as `video, gaze`."
        )
    by_frame = "frame" in labels and "frame" in table
    clock = numbers(table, "frame" if by_frame else "time")[rows, 0]
    if not np.isfinite(clock).all():
        raise InputError(f"{table.path}: some rows have no time, so {recording.gaze} needs a `frame` column")
    if by_frame:
        reader = reader.changed(columns=VideoColumns(frame="frame"))
    # With frames a second apart, a frame's number is its time.
    gaze = reader.gaze(recording, VideoInfo(np.arange(2), np.arange(2.0), 1, 1), skips)
    refuse_skipped(skips)
    if by_frame and recording.offset_s:
        raise InputError(f"{recording.where}: an offset cannot be applied to frame numbers without the video")
    gaze = gaze.shifted(recording.offset_s)
    sample, xy = gaze_at(gaze, clock)
    findings = label_checks.of_samples(gaze, clock, sample >= 0)
    if texts := [text for name, text in findings.items() if not (by_frame and name in ("overlap", "time_unit"))]:
        raise InputError(f"{recording.gaze}: {texts[0]} Those are options of a spec, which `gazeflow evaluate` takes.")
    return xy
