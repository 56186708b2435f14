"""The files that `gazeflow inspect` writes for any data set."""

from pathlib import Path
from typing import Any

import polars as pl

from gazeflow.data.dataset import Dataset
from gazeflow.data.skips import Skips
from gazeflow.data.splits import SPLITS
from gazeflow.report.sheets import write_csv, write_skipped
from gazeflow.report.text import terminal


def write_inspection(
    out: Path,
    place: int,
    name: str,
    dataset: Dataset,
    samples: pl.DataFrame,
    counts: pl.DataFrame,
    skips: Skips,
    checked: dict[str, Any],
) -> Path:
    """Add the `place`th data set to `summary.txt`, and return the folder for its own files."""
    folder = out / f"test_data_{place}" if place else out
    folder.mkdir(exist_ok=True)
    write_csv(samples, folder / "samples.csv")
    write_skipped(skips, folder)
    ordered = sorted(counts.rows(), key=lambda row: SPLITS.index(row[0]))
    rows = [["n/a" if cell is None else str(cell) for cell in row] for row in ordered]
    lines = [f"\ntest_data.{name}, in {folder.name}:"] if place else []
    lines += [terminal([counts.columns, *rows]), ""]
    lines += ["The data is generated."] * dataset.generated
    lines += ["Skipped: " + "\n".join(skips.lines(10)) if len(skips) else "Nothing was skipped.", *checked["remarks"]]
    for finding, text in checked["findings"].items():
        lines.append(f"{'Marked as intended' if finding in dataset.intended else 'LOOKS WRONG'} ({finding}): {text}")
    with (out / "summary.txt").open("a", encoding="utf-8") as summary:
        summary.write("\n".join(lines) + "\n")
    return folder
