"""Scores the decoders and the constant maps, and writes the report's content."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from safetensors.numpy import load_file

from gazeflow.data.skips import Skips
from gazeflow.ego.camera import VIEW, angle_deg
from gazeflow.ego.contracts import EgoMetric
from gazeflow.ego.datasets.contract import VideoDataset
from gazeflow.ego.evaluate.agreement import OTHER_VIEWERS, with_others
from gazeflow.ego.evaluate.labels import LABELS, label
from gazeflow.ego.evaluate.reference import Means, Prior, load_means
from gazeflow.ego.evaluate.tally import scorable, score
from gazeflow.ego.familiar import FLAGS
from gazeflow.ego.heatmaps import gaze_points
from gazeflow.ego.inputs.footage import Videos
from gazeflow.ego.predict.draw import TILE, draw_heatmap, draw_point
from gazeflow.ego.steps.folders import Learning, Scored, Selection
from gazeflow.ego.steps.index import read_checks
from gazeflow.ego.steps.narrow import lost_frames
from gazeflow.ego.steps.points import ADDED, as_seen, read_points
from gazeflow.errors import InputError
from gazeflow.evaluate.scores import Scope, Score, too_few, write_scores
from gazeflow.media.draw import TRUE, sheet
from gazeflow.media.images import encode
from gazeflow.report.page import Page, Section, embed
from gazeflow.report.plots import sparsification_plot, training_curves
from gazeflow.report.sheets import write_skipped

_COLUMNS = ["recording", "frame", "time", "method", "subset", "x", "y", "valid"]
_COLUMNS += ["pred_x", "pred_y", "confidence", "error", "group", *FLAGS]
_LEAST_GAIN = 0.05
_METHODS = (
    "The student is the causal model, scored as it is streamed. The teacher has the same weights and sees the "
    "future, so it cannot be deployed; with no look-ahead it is the student. The mean gaze is one label at the mean "
    "training gaze, and the mean map the mean of all training labels."
)
_OTHER_VIEWERS = (
    " Other viewers is the pooled label map of everyone else who watched the same frame. It shows how far the viewers "
    "agree, which a model can hardly pass unless they are few."
)


class _Part:
    def __init__(self, folders: Scored[Path], scope: Scope, dataset: VideoDataset) -> None:
        self.folders, self.scope = folders, scope
        self.where = f"test_data.{scope.dataset}" if scope.dataset else "the test data"
        self.table, self.measured = read_points(folders.points)
        self.method = next(iter(self.measured))
        """The deployed decoder's name."""
        own = self.table.filter(method=self.method)
        self.lost = lost_frames(folders.frames, own.filter(~pl.col("readable"))["slot"].unique().sort().to_numpy())
        self.lost.enforce(own["slot"].n_unique(), dataset.max_skipped, "frames")
        self.deployed = own.filter("valid")
        """The rows that the measurements are of."""
        if self.deployed.is_empty():
            raise InputError(f"No frame with valid gaze can be decoded: {self.lost.lines()[1].strip()}")

    def _scopes(self, frames: pl.DataFrame) -> Iterator[tuple[Scope, np.ndarray]]:
        yield self.scope, np.ones(frames.height, bool)
        for subset in [] if self.scope.validation else sorted(frames["subset"].drop_nulls().unique()):
            yield Scope(dataset=self.scope.dataset, subset=subset), frames["subset"].eq_missing(subset).to_numpy()

    def scores(self, method: str, metrics: list[EgoMetric], means: Means, resamples: int) -> Iterator[Score]:
        if method not in self.measured:
            return
        frames = self.deployed
        if method == OTHER_VIEWERS:
            # The validation videos may each have had one viewer.
            frames, metrics = with_others(frames), scorable(metrics, self.measured[method], means.get(method, {}))
        groups = frames["group"].to_numpy().astype(str)
        # With their labels, since two data sets may name their recordings alike.
        named = pl.format("{} {} {}", "recording", "frame", pl.col("x").round(3))
        samples = frames.select(named).to_series().to_numpy().astype(str)
        for scope, rows in self._scopes(frames):
            chosen = {name: array[rows] for name, array in self.measured[method].items()}
            yield from score(
                method, metrics, chosen, means.get(method, {}), groups[rows], resamples, scope, samples[rows]
            )


def results(
    out: Path,
    selections: list[Selection[Path]],
    tests: dict[str, Scored[Path]],
    learning: Learning[Path],
    datasets: dict[str, VideoDataset],
    metrics: list[EgoMetric],
    resamples: int,
    notes: list[str],
) -> None:
    parts = [_Part(folders, Scope(dataset=name), datasets[name]) for name, folders in tests.items()]
    held_out = [_Part(learning.validation, Scope(validation=True), datasets[""])] if learning.validation else []
    means, first = load_means(learning.means, metrics), parts[0]
    usable = scorable(metrics, first.measured[first.method], means.get(first.method, {}))
    if not usable:
        raise InputError("metrics: each of these needs more of the training data than this model stores")
    methods = list(dict.fromkeys(method for part in parts for method in part.measured))
    scores = (part.scores(method, usable, means, resamples) for method in methods for part in parts + held_out)
    write_scores([each for own in scores for each in own], out)
    _predictions(parts).write_parquet(out / "predictions.parquet")

    notes = [*notes, *too_few(first.deployed["group"].n_unique(), "people or recordings")]
    notes += [note for part in parts for note in _unfamiliar(part) + _view_note(part)]
    if left_out := [metric.name for metric in metrics if metric not in usable]:
        notes.append(
            f"Not scored, since the model stores no training or validation figures for: {', '.join(left_out)}."
        )
    for folders in selections:
        notes += json.loads((folders.select / "notes.json").read_text()) + read_checks(folders.indexed)["remarks"]
    skipped = [Skips.load(each.indexed for each in selections), *(part.lost for part in parts + held_out)]
    if learning.training and learning.training.features:
        readable = np.load(learning.training.features / "readable.npy")
        skipped.append(lost_frames(learning.training.frames, np.flatnonzero(~readable)))
    notes += write_skipped(Skips(list(dict.fromkeys(row for each in skipped for row in each.rows))), out)

    error, doubt = first.deployed["error"].to_numpy(), 1 - first.deployed["confidence"].to_numpy()
    curve = sparsification_plot(LABELS.get(first.method, first.method), error, doubt, "°")
    sections = [
        Section("What the methods are", _METHODS + (_OTHER_VIEWERS if OTHER_VIEWERS in methods else "")),
        _heatmap_section(first),
        Section("Confidence", "The gaze point's error as the least confident frames are dropped.", images=[curve]),
    ]
    if learning.curves:
        sections.append(training_curves(learning.curves))
    prior = Prior.load(learning.prior)
    alerts = [alert for part in parts for alert in _alerts(part, prior)] if prior else []
    page = Page(list(dict.fromkeys(notes)), sections, alerts)
    label(page, methods, datasets)
    page.save(out)


def _predictions(parts: list[_Part]) -> pl.DataFrame:
    table = pl.concat(part.table.with_columns(dataset=pl.lit(part.scope.dataset)) for part in parts)
    own = [*_COLUMNS, "dataset"] if len(parts) > 1 else _COLUMNS
    if (table["_width"] * table["_height"] < 1).any():
        # The central part of the frame, within which the error is measured.
        table, own = (
            table.rename({"_width": "seen_width", "_height": "seen_height"}),
            [*own, "seen_width", "seen_height"],
        )
    if table[VIEW[0]].is_not_null().any():
        own = [*own, *VIEW]
    added = {name.removeprefix(ADDED): name for name in table.columns if name.startswith(ADDED)}
    # A stage's column must not pass for a label or the like.
    return table.select(*own, **{f"stage_{name}" if name in own else name: column for name, column in added.items()})


def _unfamiliar(part: _Part) -> list[str]:
    count, total = part.deployed["familiar"].not_().sum(), part.deployed.height
    note = f"Unfamiliar frames in {part.where}: {count:,} of {total:,}. They are scored with the rest."
    return [note] if count else []


def _view_note(part: _Part) -> list[str]:
    known = part.deployed[VIEW[0]].drop_nulls()
    if known.is_empty():
        return []
    widths = " and ".join(f"{width:g}°" for width in known.unique().sort())
    rest = ", and for 60° where the camera is not known" if len(known) < part.deployed.height else ""
    return [f"Angles on {part.where} are for a view {widths} wide{rest}."]


def _alerts(part: _Part, prior: Prior) -> list[str]:
    gaze, error = as_seen(part.deployed, "x", "y"), part.deployed["error"].to_numpy().mean()
    mean_gaze = np.repeat(gaze_points(prior.mean_gaze[None])[0], len(gaze), 0)
    constant = angle_deg(mean_gaze, gaze, part.deployed.select(VIEW).to_numpy()).mean()
    if error < (1 - _LEAST_GAIN) * constant:
        return []
    return [
        f"On {part.where} the model does no better than the mean gaze: its point is {error:.1f}° off, and always "
        f"answering the mean training gaze is {constant:.1f}° off. Check the labels with `gazeflow inspect`, or train "
        "for longer."
    ]


def _heatmap_section(part: _Part) -> Section:
    examples, videos, tiles = load_file(part.folders.points / "examples.safetensors"), Videos(part.folders.frames), []
    for frame in part.deployed.filter(pl.col("row").is_in(list(map(int, examples)))).iter_slices(1):
        for pixels in videos.pixels(frame["slot"].to_numpy(), TILE):
            if pixels is not None:
                tiles.append(draw_heatmap(pixels, examples[str(frame["row"][0])]))
                draw_point(tiles[-1], as_seen(frame, "x", "y")[0].tolist(), TRUE)
    text = "The deployed model's heatmap on evenly spaced test frames. The green ring is the true gaze."
    return Section("Heatmaps", text, images=[embed(encode(sheet(tiles, 6)), "jpeg")] if tiles else [])
