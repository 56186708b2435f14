"""Reads the errors of someone else's gaze model."""

from pathlib import Path

import numpy as np
import polars as pl

from gazeflow.data.skips import Skips
from gazeflow.data.tables import read_table
from gazeflow.errors import InputError
from gazeflow.face.geometry.angles import angular_error
from gazeflow.face.options import GazePredictions
from gazeflow.face.steps.split import read_samples


def errors(out: Path, split: Path, table: GazePredictions) -> None:
    columns = {"id": ("id", "image"), "pred_pitch": "pred_pitch", "pred_yaw": "pred_yaw"}
    skips = Skips()
    theirs = read_table(table.path, columns, {}, skips, table.decimal, table.encoding)
    scale = np.degrees(1) if table.unit == "radians" else 1
    given = pl.DataFrame({name: theirs.numbers(name) * scale for name in ("pred_pitch", "pred_yaw")})
    given = given.with_columns(theirs.cells["id"].str.replace_all("\\", "/", literal=True)).fill_nan(None)
    if (repeated := given["id"].is_duplicated() & given["id"].is_not_null()).any():
        row = int(repeated.arg_true()[-1])
        raise InputError(f"{theirs.where(row)}: '{given['id'][row]}' is predicted twice")
    samples = read_samples(split).join(given, on="id", how="left", maintain_order="left")
    missing = samples.filter(pl.col("pred_pitch").is_null() | pl.col("pred_yaw").is_null())["id"]
    if len(missing):
        raise InputError(
            f"{table.path}: there is no usable prediction for {len(missing):,} of {samples.height:,} samples, such as "
            f"'{missing[0]}'. Ids must match those in `gazeflow inspect`'s samples.csv." + "\n".join(skips.lines())
        )
    error = angular_error(
        *(samples.select(pair).to_numpy() for pair in (["pred_pitch", "pred_yaw"], ["pitch_deg", "yaw_deg"]))
    )
    samples = samples.select("row", "split", "pred_pitch", "pred_yaw", copy=0, error=pl.Series(error))
    samples.write_parquet(out / "errors.parquet")
