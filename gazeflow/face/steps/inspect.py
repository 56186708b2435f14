"""What `gazeflow inspect` shows of face data."""

import json
import shutil
from pathlib import Path

import polars as pl

from gazeflow.data.skips import Skips
from gazeflow.face.datasets.contract import FaceDataset
from gazeflow.face.options import PersonSplit
from gazeflow.face.steps.index import read_index
from gazeflow.face.steps.split import nobody_named, with_split
from gazeflow.report.inspection import write_inspection


def inspect(
    out: Path, indexes: list[Path], checks: list[Path], datasets: dict[str, FaceDataset], rule: PersonSplit
) -> None:
    for place, ((name, dataset), index, check) in enumerate(zip(datasets.items(), indexes, checks, strict=True)):
        checked, faces = json.loads((check / "check.json").read_text()), read_index(index)
        faces = faces.with_columns(pl.col("split").fill_null("test")) if name else with_split(faces, dataset, rule)
        faces = faces.filter(~pl.int_range(pl.len()).is_in(checked["unreadable"]))
        samples = faces.select("id", "subject", "split", pitch="pitch_deg", yaw="yaw_deg")
        counts = samples.group_by("split").agg(
            pl.len().alias("images"),
            pl.col("subject").n_unique().alias("people"),
            *(
                pl.format("{} to {}", pl.col(a).min().round(2), pl.col(a).max().round(2)).alias(f"{a} (°)")
                for a in ("pitch", "yaw")
            ),
        )
        checked["remarks"] += nobody_named(samples)
        folder = write_inspection(out, place, name, dataset, samples, counts, Skips.load([index, check]), checked)
        shutil.copyfile(check / "contact_sheet.png", folder / "contact_sheet.png")
