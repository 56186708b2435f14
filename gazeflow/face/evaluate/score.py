"""Scores tables of face predictions: a run's own, and any other model's."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from gazeflow.data.skips import Skips
from gazeflow.data.tables import read_table
from gazeflow.errors import InputError
from gazeflow.evaluate.scores import ALL_TEST_SAMPLES, Scope, Score, bootstrap, too_few
from gazeflow.face.contracts import FaceMetric
from gazeflow.face.evaluate.metrics import AngularError, Ause, Spearman
from gazeflow.face.geometry.angles import angular_error
from gazeflow.progress import say

_ANGLES = ("pitch", "yaw", "pred_pitch", "pred_yaw")


def with_error(table: pl.DataFrame) -> pl.DataFrame:
    angles = table.select(_ANGLES).to_numpy()
    return table.with_columns(error=pl.Series(angular_error(angles[:, :2], angles[:, 2:])))


def score(
    method: str, table: pl.DataFrame, metrics: Sequence[FaceMetric], resamples: int, scope: Scope = ALL_TEST_SAMPLES
) -> list[Score]:
    """From the columns `subject`, `error` and, if the method has one, `uncertainty`."""
    error = table["error"].to_numpy()
    uncertainty = table["uncertainty"].to_numpy() if "uncertainty" in table.columns else np.full(len(error), np.nan)
    metrics = [metric for metric in metrics if "uncertainty" in table.columns or not metric.needs_uncertainty]

    def statistic(rows: np.ndarray) -> dict[str, float]:
        values = {metric.name: metric.compute(error[rows], uncertainty[rows]) for metric in metrics}
        for metric in metrics:
            metric.expect_shape("a value", np.asarray(values[metric.name]), ())
        return values

    return bootstrap(method, statistic, table["subject"].to_numpy().astype(str), resamples, scope)


def score_table(path: Path, resamples: int = 500) -> list[Score]:
    skips = Skips()
    optional = {name: name for name in ("error", *_ANGLES, "subject", "method", "variant", "dataset", "seed")}
    read = read_table(path, {"uncertainty": "uncertainty"}, optional, skips)
    needed = ["error"] if "error" in read else list(_ANGLES)
    if missing := [name for name in needed if name not in read]:
        raise InputError(
            f"{path}: needs the column `error`, or all of {', '.join(_ANGLES)}. It lacks {', '.join(missing)}."
        )
    table = pl.DataFrame({name: read.numbers(name) for name in (*needed, "uncertainty")})
    bad = np.isnan(table.to_numpy()).any(1) | (table["error"].to_numpy() < 0 if "error" in read else False)
    for row in np.flatnonzero(bad):
        skips.add(read.where(int(row)), "a value is empty, not a number, or a negative error")
    if len(skips):
        # Dropping rows would quietly change what is being scored.
        raise InputError(f"{path}: " + "\n".join(skips.lines()))
    if table.is_empty():
        raise InputError(f"{path}: there are no rows")
    table = table if "error" in read else with_error(table)
    parts = [
        name for name in ("variant", "seed", "dataset", "method") if name in read and read.cells[name].n_unique() > 1
    ]
    part = pl.concat_str(parts, separator="/", ignore_nulls=True) if parts else pl.lit("")
    subject = pl.coalesce("subject", "line") if "subject" in read else pl.col("line")
    table = table.hstack(read.cells.select(part.alias("part"), subject.cast(pl.String).alias("subject")))
    if "subject" not in read:
        say("There is no `subject` column, so the intervals resample rows. They are too narrow if rows share people.")
        table = table.sort("uncertainty", "error").with_columns(subject=pl.int_range(pl.len()))
    for note in too_few(table["subject"].n_unique(), "people") if "subject" in read else ():
        say(note)
    metrics = [AngularError(), Spearman(), Ause()]
    groups = table.partition_by("part", maintain_order=True)
    return [each for group in groups for each in score(group["part"][0], group, metrics, resamples)]
