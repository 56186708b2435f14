"""Reads tables as people save them: any common separator, title rows, empty rows, decimal commas."""

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from gazeflow.data.skips import Skips
from gazeflow.errors import InputError, suggest

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 100
_EMPTY = ["", "nan", "na", "n/a", "#n/a", "null", "none", "-"]
_GROUPED = r"^[-+]?[1-9]\d{0,2}([MARK]\d{3})+$"

Columns = Mapping[str, str | Sequence[str]]
"""Our name for each column, with the header or headers that it may have in the file."""


@dataclass
class Table:
    """The wanted columns as trimmed text, null where empty, with each row's `line` in the file."""

    path: Path
    cells: pl.DataFrame
    decimal: str | None = None
    others: Callable[[], pl.DataFrame] = pl.DataFrame
    """Reads the file's other columns."""

    @cached_property
    def unused(self) -> dict[str, list[str]]:
        """The header of each other column, with its first few distinct values."""
        columns = (column.cast(pl.String, strict=False).str.strip_chars() for column in self.others())
        return {column.name: column.drop_nulls().unique(maintain_order=True).head(20).to_list() for column in columns}

    def __len__(self) -> int:
        return self.cells.height

    def __contains__(self, name: str) -> bool:
        return name in self.cells.columns

    def where(self, row: int) -> str:
        return f"{self.path}:{self.cells['line'][row]}"

    def text(self, name: str) -> list[str | None]:
        return self.cells[name].to_list() if name in self else [None] * len(self)

    def numbers(self, name: str) -> np.ndarray:
        """A column as floats, NaN where a cell is empty or not a number."""
        column = self.cells[name]
        values = column.cast(pl.Float64, strict=False)
        if values.null_count() > column.null_count() or self.decimal == "," or self._decimal_commas:
            values = self._as_python_writes(name).cast(pl.Float64, strict=False)
        array = values.fill_null(np.nan).to_numpy()
        return np.where(np.isfinite(array), array, np.nan)

    def unreadable(self, name: str, values: np.ndarray) -> np.ndarray:
        """Which of the NaNs in `numbers` stand for text, as opposed to an empty cell."""
        missing = np.isnan(values)
        missing[missing] = ~self.cells[name].filter(missing).fill_null("").str.to_lowercase().is_in(_EMPTY).to_numpy()
        return missing

    def nanoseconds(self, name: str) -> np.ndarray:
        """A column of 64-bit timestamps, which a float would round."""
        values = self.cells[name].cast(pl.Int64, strict=False)
        if values.null_count():
            row = int(values.is_null().arg_true()[0])
            raise InputError(
                f"{self.where(row)}: '{self.cells[name][row]}' is not a whole number of nanoseconds. "
                "A spreadsheet rounds these when it saves a file: use the original export."
            )
        return values.to_numpy()

    @cached_property
    def _decimal_commas(self) -> bool:
        """Whether any column surely has them, which settles a column of values such as 1,234 or 1.234."""
        return any(_surely_decimal(",", column).any() for column in self.cells.drop("line"))

    def _as_python_writes(self, name: str) -> pl.Series:
        column = self.cells[name].str.replace_all("[−–]", "-").str.replace_all(r"\s*°|[\s'’](\d{3}\b)", "$1")
        column = column.str.replace(r"^\((.*)\)$", "-$1").str.replace(r"^(.+\d)-$", "-$1")
        comma, point = _surely_decimal(",", column), _surely_decimal(".", column)
        decimal = self.decimal or ("," if comma.any() or (self._decimal_commas and not point.any()) else ".")
        clash = point if decimal == "," else comma
        if decimal == "." and not (self.decimal or point.any()):
            clash = column.str.contains(_GROUPED.replace("MARK", ","))
        if clash.any():
            row = int(clash.arg_true()[0])
            raise InputError(
                f"{self.where(row)}: cannot tell whether the mark in '{self.cells[name][row]}' is decimal or groups "
                'thousands. Write all numbers one way, or set `data.decimal` to "," or ".".'
            )
        column = column.str.replace_all("." if decimal == "," else ",", "", literal=True)
        return column.str.replace(",", ".", literal=True)


def _surely_decimal(mark: str, column: pl.Series) -> pl.Series:
    """Numbers in which this mark comes last, and cannot be grouping thousands."""
    number = column.str.contains(rf"^[-+]?[\d.,]*[{mark}]\d+([eE][-+]?\d+)?$")
    return number & ~column.str.contains(_GROUPED.replace("MARK", mark))


def read_table(
    path: Path, required: Columns, optional: Columns, skips: Skips, decimal: str | None = None, encoding: str = "utf-8"
) -> Table:
    """Read CSV, TSV or Parquet. Headers match in any letter case. Rows of the wrong length go into `skips`."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path}: this is a spreadsheet. Save it as CSV UTF-8.")
    try:
        if path.suffix.lower() == ".parquet":
            header = list(pl.read_parquet_schema(path))
            places = _match(header, required, optional, str(path))
            source = pl.scan_parquet(path, glob=False)

            def read(columns: dict[str, int]) -> pl.DataFrame:
                plain = {name: i for name, i in columns.items() if not source.collect_schema()[header[i]].is_nested()}
                return source.select(
                    pl.nth(i).cast(pl.String, strict=False).alias(name) for name, i in plain.items()
                ).collect()

            cells = read(places).with_row_index("line", 1)
        else:
            rows, header, places = _read_text(path, read_text(path, encoding), required, optional, skips)

            def read(columns: dict[str, int]) -> pl.DataFrame:
                return rows.select(pl.col("row").list.get(i).alias(name) for name, i in columns.items())

            cells = read(places).insert_column(0, rows["line"])
    except (OSError, pl.exceptions.PolarsError, csv.Error) as error:
        raise InputError(f"{path}: cannot read this table: {getattr(error, 'strerror', None) or error}") from None
    # The apostrophe is how spreadsheets, and our own CSV files, keep text from being taken for a formula.
    text = pl.exclude("line").str.strip_chars().str.replace(r"^'([=+\-@])", "$1").replace("", None)
    rest = {name.strip(): place for place, name in enumerate(header) if name.strip() and place not in places.values()}
    return Table(path, cells.with_columns(text), decimal, lambda: read(rest))


def read_text(path: Path, encoding: str = "utf-8") -> str:
    try:
        return path.read_text(encoding=encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        line = getattr(error, "object", b"")[: getattr(error, "start", 0)].count(b"\n") + 1
        raise InputError(f"{path}:{line}: this is not {encoding} text. Save the file as CSV UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _read_text(
    path: Path, text: str, required: Columns, optional: Columns, skips: Skips
) -> tuple[pl.DataFrame, list[str], dict[str, int]]:
    lines = text.split("\n")
    start, separator, header = _find_header(path, lines[:_HEADER_SEARCH_LINES], required)
    places = _match(header, required, optional, f"{path}:{start + 1}")
    if '"' in text:
        reader = csv.reader(io.StringIO("\n".join(lines[start + 1 :])), delimiter=separator, skipinitialspace=True)
        numbered, last = [], 0
        for fields in reader:
            if reader.line_num > last + 1 and any(cell.count(separator) >= len(header) - 1 > 0 for cell in fields):
                raise InputError(f"{path}:{start + last + 2}: a quotation mark opens here and swallows the next rows")
            numbered.append((start + last + 2, fields))
            last = reader.line_num
        rows = pl.DataFrame(numbered, schema={"line": pl.UInt32, "row": pl.List(pl.String)}, orient="row")
    else:
        body = pl.Series("row", lines[start + 1 :], pl.String).str.split(separator)
        rows = body.to_frame().with_row_index("line", start + 2)
    row, named = pl.col("row"), max(i for i, name in enumerate(header) if name.strip()) + 1
    rows = rows.filter(row.list.join("").str.contains(r"\S"))
    # A surplus cell is most often a decimal comma, which has shifted every cell after it.
    broken = (row.list.len() < named) | row.list.slice(len(header)).list.join("").str.contains(r"\S")
    for line, count in rows.filter(broken).select("line", row.list.len()).iter_rows():
        reason = "short row" if count < named else "more cells than the header has"
        skips.add(f"{path}:{line}", reason, f"{count} cells for {named} columns")
    first = next(iter(places.values()))
    return rows.filter(~broken).filter(row.list.get(first) != header[first]), header, places


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lstrip("# ").casefold())


def _spellings(headers: str | Sequence[str]) -> list[str]:
    return [_plain(name) for name in ([headers] if isinstance(headers, str) else headers)]


def _find_header(path: Path, lines: list[str], required: Columns) -> tuple[int, str, list[str]]:
    """The first line that holds the most of the required names; failing any, the first that has the most cells."""

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, int]:
        names = {_plain(cell) for cell in candidate[2]}
        found = sum(not names.isdisjoint(_spellings(headers)) for headers in required.values())
        return found, 0 if found else len(candidate[2])

    candidates = [
        (number, separator, next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)))
        for number, line in enumerate(lines)
        if line.strip()
        for separator in _SEPARATORS
    ]
    if not candidates:
        raise InputError(f"{path}: the file is empty")
    if "\0" in lines[0]:
        raise InputError(f"{path}:1: this is not UTF-8 text. Save the file as CSV UTF-8.")
    return max(candidates, key=merit)


def _match(header: list[str], required: Columns, optional: Columns, where: str) -> dict[str, int]:
    names = [_plain(cell) for cell in header]
    places = {}
    for ours, headers in {**required, **optional}.items():
        found = next((name for name in _spellings(headers) if name in names), None)
        if found and names.count(found) > 1:
            raise InputError(f"{where}: two columns are named '{found}'")
        if found:
            places[ours] = names.index(found)
        elif ours in required:
            wanted = headers if isinstance(headers, str) else headers[0]
            raise InputError(f"{where}: there is no column '{wanted}'. {suggest(wanted, filter(None, header[:40]))}")
    return places
