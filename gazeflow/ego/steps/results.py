"""Scores the trained decoders and the constant maps."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from safetensors.numpy import load_file

from gazeflow.data.skips import Skips
from gazeflow.ego.contracts import EgoMetric
from gazeflow.ego.datasets.contract import VideoDataset
from gazeflow.ego.evaluate.tally import Measured, Tally, score
from gazeflow.ego.heatmaps import angle_deg, label_maps
from gazeflow.ego.inputs.footage import Footage
from gazeflow.ego.predict.draw import TILE, draw_heatmap, draw_point
from gazeflow.ego.steps.features import skips_of
from gazeflow.ego.steps.measure import training_prior
from gazeflow.evaluate.scores import Scope, Score, too_few, write_scores
from gazeflow.media.draw import TRUE, sheet
from gazeflow.media.images import encode
from gazeflow.report.page import Page, Section, embed
from gazeflow.report.plots import sparsification_plot, training_curves
from gazeflow.report.sheets import write_skipped

_COLUMNS = ["recording", "frame", "time", "method", "subset", "x", "y", "valid"]
_COLUMNS += ["pred_x", "pred_y", "confidence", "error"]
_METHODS = (
    "student is the causal model, scored as it is streamed. teacher has the same weights and sees the future, so it "
    "cannot be deployed; with no look-ahead it is the student. mean_gaze is one label at the mean training gaze, and "
    "mean_map the mean of all training labels."
)


def results(
    out: Path,
    measures: list[Path],
    curves: list[Path],
    datasets: dict[str, VideoDataset],
    metrics: list[EgoMetric],
    resamples: int,
    curve_names: list[str],
    **source: Any,
) -> None:
    footage, measured, tables = Footage(**source), {}, []
    for folder in measures:
        points = pl.read_parquet(folder / "points.parquet", glob=False)
        for place, own in enumerate(points.partition_by("method", maintain_order=True)):
            measured[own["method"][0]] = load_file(folder / f"{place}.safetensors")
            tables.append(own.join(footage.table, on="row", maintain_order="left"))
    frames = tables[0].filter("scored")
    measured.setdefault("teacher", measured["student"])
    measured |= _constant_maps(footage, frames, metrics)
    parts = dict(_parts(frames, list(datasets)))
    scores: list[Score] = []
    for method, arrays in measured.items():
        validation = {name: array[parts[Scope(validation=True)]].mean(0) for name, array in arrays.items()}
        for scope, rows in parts.items():
            chosen = {name: array[rows] for name, array in arrays.items()}
            groups = frames["group"].to_numpy()[rows].astype(str)
            scores += score(method, metrics, chosen, validation, groups, resamples, scope)
    write_scores(scores, out)

    test = _in_frame_coordinates(pl.concat(tables).filter(split="test"))
    named = [pl.col("dataset").replace_strict(dict(enumerate(datasets)))] * (len(datasets) > 1)
    test.select(*_COLUMNS, *named).write_parquet(out / "predictions.parquet")

    student = test.filter("valid", method="student", dataset=0)
    notes = ["The data is generated: these figures say nothing about real gaze."] * any(
        d.generated for d in datasets.values()
    )
    notes += too_few(student["group"].n_unique(), "recordings")
    if shared := set(student["group"]) & set(footage.table.filter(split="train")["group"]):
        notes.append(f"{len(shared)} people or sessions are in both training and test.")
    lost = skips_of(tables[0].filter(~pl.col("readable")), footage, tables[0].height, datasets[""].max_skipped)
    listed = Skips.load([*source["indexes"], *filter(None, [source.get("cached")])])
    notes += write_skipped(Skips(list(dict.fromkeys(listed.rows + lost.rows))), out)
    curve = sparsification_plot("student", student["error"].to_numpy(), 1 - student["confidence"].to_numpy(), "°")
    sections = [
        Section("What the methods are", _METHODS),
        _heatmap_section(footage, load_file(measures[0] / "examples.safetensors")),
        Section("Confidence", "The gaze point's error as the least confident frames are dropped.", images=[curve]),
        training_curves(dict(zip(curve_names, curves, strict=True))),
    ]
    Page(notes, sections).save(out)


def _in_frame_coordinates(points: pl.DataFrame) -> pl.DataFrame:
    """With each point's error, which is measured in the part of the frame that the model saw."""
    error = angle_deg(points.select("pred_x", "pred_y").to_numpy(), points.select("x", "y").to_numpy())
    points = points.with_columns(error=pl.when("scored").then(pl.Series(error)), valid="scored").fill_nan(None)
    return points.with_columns(
        *(pl.col(name) * pl.col("width") + pl.col("left") for name in ("x", "pred_x")),
        *(pl.col(name) * pl.col("height") + pl.col("top") for name in ("y", "pred_y")),
    )


def _constant_maps(footage: Footage, frames: pl.DataFrame, metrics: list[EgoMetric]) -> dict[str, Measured]:
    prior, gaze = training_prior(footage), frames.select("x", "y").to_numpy()
    mean_gaze = footage.table.filter("valid", split="train").select("x", "y").mean().to_numpy()
    measured = {}
    for method, constant in (("mean_gaze", label_maps(mean_gaze)[0].astype(float)), ("mean_map", prior)):
        tally = Tally(metrics, prior)
        for part in np.array_split(gaze, -(-len(gaze) // 128)):
            tally.add(np.repeat(constant[None], len(part), 0), part)
        measured[method] = tally.measured()
    return measured


def _parts(frames: pl.DataFrame, datasets: list[str]) -> Iterator[tuple[Scope, np.ndarray]]:
    """The scope of each set of metrics, and the frames that it covers."""
    for place, name in enumerate(datasets):
        test = (frames["split"] == "test") & (frames["dataset"] == place)
        yield Scope(dataset=name), test.to_numpy()
        subsets = sorted(frames.filter(test)["subset"].drop_nulls().unique())
        for subset in subsets:
            yield Scope(dataset=name, subset=subset), (test & frames["subset"].eq_missing(subset)).to_numpy()
    yield Scope(validation=True), (frames["split"] == "val").to_numpy()


def _heatmap_section(footage: Footage, examples: dict[str, np.ndarray]) -> Section:
    tiles = []
    for row in sorted(map(int, examples)):
        frame = footage.table[row : row + 1]
        for pixels in footage.pixels(frame, TILE):
            if pixels is not None:
                tiles.append(draw_heatmap(pixels, examples[str(row)]))
                draw_point(tiles[-1], frame.select("x", "y").row(0), TRUE)
    text = "The student's heatmap on evenly spaced test frames. The green ring is the true gaze."
    return Section("Heatmaps", text, images=[embed(encode(sheet(tiles, 6)), "jpeg")])
