"""Splits people into training, validation and test."""

from pathlib import Path

import polars as pl

from gazeflow.data.splits import assign, require_all, shuffled
from gazeflow.errors import InputError
from gazeflow.face.datasets.contract import FaceDataset
from gazeflow.face.options import PersonSplit
from gazeflow.face.steps.index import read_index
from gazeflow.face.steps.prepare import read_found


def with_split(faces: pl.DataFrame, dataset: FaceDataset, rule: PersonSplit) -> pl.DataFrame:
    subjects, test = faces["subject"].to_list(), None
    if rule.folds is not None:
        people = shuffled(subjects, rule.seed)
        folds = rule.folds if isinstance(rule.folds, int) else len(people)
        if max(folds, (rule.fold or 0) + 1) > len(people):
            raise InputError(f"split.folds: the data has only {len(people)} people")
        test = (rule.fold or 0, folds)
    rule = rule.changed(allow_shared=rule.allow_shared or dataset.split_shares_groups)
    return faces.with_columns(split=pl.Series(assign(subjects, faces["split"].to_list(), rule, test)))


def split(
    out: Path, index: Path, landmarks: Path, dataset: FaceDataset, rule: PersonSplit, drop_faceless: bool
) -> None:
    found = read_found(landmarks)
    samples = with_split(read_index(index), dataset, rule).with_row_index("row").with_columns(found["face_found"])
    samples = samples.filter(found["readable"])
    if drop_faceless:
        samples = samples.filter(pl.col("face_found") | (pl.col("split") != "train"))
    require_all(set(samples["split"]), set(samples["subject"]), "people")
    samples.drop("where", "extra").write_parquet(out / "samples.parquet")


def read_samples(folder: Path, *parts: str) -> pl.DataFrame:
    """The usable samples of these splits, or of all, each with its `row` in the index."""
    samples = pl.read_parquet(folder / "samples.parquet", glob=False)
    return samples.filter(pl.col("split").is_in(parts)) if parts else samples


def own_test_split(faces: pl.DataFrame) -> pl.DataFrame:
    """Of a data set that is only tested on: its test split if it has one, or else all of it."""
    faces = faces.with_row_index("row")
    return faces.filter(split="test") if "test" in faces["split"] else faces


def nobody_named(samples: pl.DataFrame) -> list[str]:
    """A note, if each image stands for a person of its own."""
    note = "The data names no subjects, so one person may be in both training and test, which flatters the results."
    return [note] if (samples["subject"] == samples["id"]).all() else []
