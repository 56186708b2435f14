"""How well the other viewers of a video foretell each viewer's gaze."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from gazeflow.ego.camera import VIEW
from gazeflow.ego.contracts import EgoMetric
from gazeflow.ego.evaluate.tally import Measured, Tally
from gazeflow.ego.heatmaps import pooled_label_maps

OTHER_VIEWERS = "other_viewers"


def with_others(frames: pl.DataFrame) -> pl.DataFrame:
    """Those of these frames, which have valid gaze, that another viewer has gaze for too."""
    return frames.filter(pl.col("recording").n_unique().over("slot") > 1)


def agreement(frames: pl.DataFrame, metrics: Sequence[EgoMetric], prior: np.ndarray | None) -> Measured:
    """Measures the others' pooled label map as a prediction, for each row of `with_others(frames)`."""
    frames, tally = with_others(frames), Tally(metrics, prior)
    others = frames.unique(["slot", "recording"], maintain_order=True).select("slot", "x", "y", other="recording")
    for part in frames.iter_slices(128):
        pairs = (
            part.select("slot", "recording")
            .with_row_index("place")
            .join(others, on="slot", maintain_order="left_right")
        )
        pairs = pairs.filter(pl.col("other") != pl.col("recording"))
        pairs = pairs.with_columns(viewer=pl.int_range(pl.len()).over("place"))
        viewer = pairs["viewer"].to_numpy()
        gaze = np.full((part.height, viewer.max() + 1, 2), np.nan)
        gaze[pairs["place"].to_numpy(), viewer] = pairs.select("x", "y").to_numpy()
        tally.add(pooled_label_maps(gaze).astype(float), part.select("x", "y").to_numpy(), part.select(VIEW).to_numpy())
    return tally.measured()
