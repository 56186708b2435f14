"""Tables as text: for the terminal, Markdown and LaTeX. Users' text stays text in each."""

import math
import re
from collections.abc import Sequence

from gazeflow.progress import printable

Rows = Sequence[Sequence[str]]
"""A header and then the rows."""
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_LATEX |= {">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "\n": " ", "Δ": r"$\Delta$"}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}


def number(value: float, signed: bool = False) -> str:
    if not math.isfinite(value):
        return "n/a"
    decimals = 1 if abs(value) >= 10 else 2 if abs(value) >= 0.1 else 3
    return f"{value:{'+' if signed else ''}.{decimals}f}"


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
