"""Writes what does not fit a table, such as heatmaps, to an `.npz`. Memory does not grow with the video."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl
from numpy.lib import format as npy

from gazeflow.data.store import RowWriter


class ArrayWriter:
    def __init__(self, path: Path) -> None:
        """`path` lies in a scratch folder of its own."""
        self.path, self.count = path, 0
        self._files = ExitStack()
        self._stores: dict[str, RowWriter] = {}

    def _scratch(self, name: str) -> Path:
        return self.path.with_name(f"{name}.npy")

    def add(self, arrays: Mapping[str, np.ndarray]) -> None:
        """One row's."""
        for name, array in arrays.items():
            if name not in self._stores:
                self._stores[name] = self._files.enter_context(RowWriter(self._scratch(name), array.shape, array.dtype))
            self._stores[name].append(array)
        self.count += 1

    def close(self) -> None:
        self._files.close()

    def save(self, rows: pl.LazyFrame) -> None:
        """With the columns of their rows. Those of files that had no answer come after them, and are left out."""
        self.close()
        arrays = {
            column.name: _plain(column) for column in rows.head(self.count).drop("problem", strict=False).collect()
        }
        arrays |= {name: np.load(self._scratch(name), mmap_mode="r")[: self.count] for name in self._stores}
        with ZipFile(self.path, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    npy.write_array(file, array, allow_pickle=False)


def _plain(column: pl.Series) -> np.ndarray:
    """An empty cell is "" among text, and NaN among anything else."""
    if column.dtype == pl.String:
        return column.fill_null("").to_numpy().astype(str)
    return (column.cast(pl.Float64) if column.has_nulls() else column).to_numpy()
