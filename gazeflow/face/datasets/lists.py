"""The space-separated label files that the public face benchmarks use."""

from collections.abc import Iterator
from math import degrees
from pathlib import Path

from gazeflow.data.skips import Skips
from gazeflow.errors import InputError


def split_lines(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each line that is not empty, as its place and its fields."""
    from gazeflow.data.tables import read_text

    for number, line in enumerate(read_text(path).split("\n"), 1):
        if fields := line.split():
            yield f"{path}:{number}", fields


def numbers(fields: list[str], count: int, where: str, skips: Skips) -> list[float] | None:
    """Exactly `count` numbers, or None with the row skipped."""
    try:
        values = [float(field) for field in fields]
    except ValueError:
        skips.add(where, "label is not a number")
        return None
    if len(values) != count:
        skips.add(where, "short row" if len(values) < count else "long row", f"{len(values)} numbers for {count}")
        return None
    return values


def gazehub_rows(path: Path, gaze_column: str, skips: Skips) -> Iterator[tuple[str, dict[str, str], list[float]]]:
    """A GazeHub label file's rows: the place, the fields by lower-case name, and the two angles in degrees."""
    lines = split_lines(path)
    header = [name.lower() for name in next(lines, ("", []))[1]]
    if missing := {"face", "origin", gaze_column} - set(header):
        raise InputError(f"{path}:1: the header has no column {', '.join(sorted(missing))}")
    for where, fields in lines:
        if len(fields) != len(header):
            skips.add(where, "short row" if len(fields) < len(header) else "long row", f"{len(fields)} fields")
            continue
        row = {name: field.replace("\\", "/") for name, field in zip(header, fields, strict=True)}
        if angles := numbers(row[gaze_column].split(","), 2, where, skips):
            yield where, row, [degrees(angle) for angle in angles]
