"""A teacher that is a sum of look-up tables, one for each factor."""

import json
from pathlib import Path

import numpy as np
from pydantic import Field

from gazeflow.api import FittedTeacher, Teacher


def _bins(edges: list[float], values: np.ndarray) -> np.ndarray:
    """The last bin is for missing values."""
    return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))


class Additive(Teacher):
    """A sum of one step function for each factor. The whole model is `model/teacher/additive.json`."""

    name = "additive"

    bins: int = Field(default=10, ge=2, le=256)
    """Steps in each function, at the factor's quantiles."""
    rounds: int = Field(default=60, ge=1)
    """Passes over the factors. Small steps share the credit among correlated factors."""
    shrinkage: float = Field(default=20, ge=0)
    """Pulls a step toward zero, as this many samples with no effect would."""

    def fit(self, factors: np.ndarray, error_deg: np.ndarray, seed: int, folder: Path) -> None:
        shares = np.linspace(0, 1, self.bins + 1)[1:-1]
        edges = [np.unique(np.nanquantile(column, shares)).tolist() for column in factors.T]
        bins = [_bins(own, column) for own, column in zip(edges, factors.T, strict=True)]
        effects, residual = [np.zeros(len(own) + 2) for own in edges], error_deg - error_deg.mean()
        for _ in range(self.rounds):
            for effect, where in zip(effects, bins, strict=True):
                counts = np.bincount(where, minlength=len(effect))
                pull = np.bincount(where, residual, len(effect)) - self.shrinkage * effect
                step = 0.1 * pull / np.maximum(counts + self.shrinkage, 1)
                effect += step
                residual = residual - step[where]
        tables = [{"edges": own, "degrees": effect.tolist()} for own, effect in zip(edges, effects, strict=True)]
        (folder / "additive.json").write_text(json.dumps({"base": error_deg.mean(), "factors": tables}, indent=1))

    def load(self, folder: Path) -> FittedTeacher:
        return _Tables(**json.loads((folder / "additive.json").read_text()))


class _Tables:
    def __init__(self, base: float, factors: list[dict[str, list[float]]]) -> None:
        self.base, self.tables = base, factors

    def contributions(self, factors: np.ndarray) -> np.ndarray:
        pairs = zip(self.tables, factors.T, strict=True)
        return np.stack([np.take(table["degrees"], _bins(table["edges"], column)) for table, column in pairs], 1)

    def predict(self, factors: np.ndarray) -> np.ndarray:
        return self.base + self.contributions(factors).sum(1)
