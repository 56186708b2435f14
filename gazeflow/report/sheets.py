"""CSV files that are safe to open in a spreadsheet."""

from pathlib import Path
from typing import IO, TypeVar

import polars as pl

from gazeflow.data.skips import Skips

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


def without_formulas(table: Frame) -> Frame:
    """Put an apostrophe before text that a spreadsheet would run."""
    return table.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1"))


def write_csv(table: pl.DataFrame, target: Path | IO[str]) -> None:
    without_formulas(table).fill_nan(None).write_csv(target)


def write_skipped(skips: Skips, folder: Path) -> list[str]:
    """List skipped rows for the user, if there are any, and return a note that says so."""
    if not len(skips):
        return []
    write_csv(pl.DataFrame(skips.rows, schema=["where", "reason", "detail"], orient="row"), folder / "skipped.csv")
    return [f"Skipped: {skips.lines()[0]}. See skipped.csv."]
