"""Tables for files and the terminal. Users' text stays text in every one."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TypeVar

import polars as pl

from gazeflow.data.skips import Skips
from gazeflow.progress import printable

Rows = Sequence[Sequence[str]]
"""A header and then the rows."""
Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_LATEX |= {">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "\n": " ", "Δ": r"$\Delta$"}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}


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


def number(value: float, signed: bool = False) -> str:
    if not math.isfinite(value):
        return "n/a"
    return f"{value:{'+' if signed else ''}.{1 if abs(value) >= 10 else 2}f}"


def with_interval(value: float, low: float, high: float, signed: bool = False) -> str:
    interval = f" [{number(low, signed)}, {number(high, signed)}]" if math.isfinite(low) else ""
    return number(value, signed) + interval


def markdown(rows: Rows) -> str:
    cells = [[re.sub(r"([\\|<>*`&!]|(?<=\])\()", r"\\\1", cell).replace("\n", " ") for cell in row] for row in rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in [cells[0], ["---"] * len(cells[0]), *cells[1:]])


def latex(rows: Rows) -> str:
    lines = [" & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\" for row in rows]
    body = [lines[0], r"\hline", *lines[1:]]
    return "\n".join([rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}", *body, r"\end{tabular}", ""])


def terminal(rows: Rows) -> str:
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [cells[0], ["-" * width for width in widths], *cells[1:]]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
