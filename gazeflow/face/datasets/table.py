"""A user's own table of face images."""

from collections.abc import Iterable
from math import degrees
from pathlib import Path
from typing import Literal

from gazeflow.data.dataset import TextFormat, beside
from gazeflow.data.skips import Skips
from gazeflow.data.splits import SUBJECT_HEADERS, read_split
from gazeflow.face.datasets.contract import Face, FaceDataset
from gazeflow.plugin.options import Options


class FaceColumns(Options):
    """The table's own name for each column."""

    image: str = "image"
    """A path, relative to the table."""
    pitch: str = "pitch"
    """Up and down."""
    yaw: str = "yaw"
    """Left and right."""
    subject: str = "subject"
    """Who is in the image. Optional, but without it one person can land in both training and test."""
    split: str = "split"
    """`train`, `val` or `test`. Optional."""


class FaceTable(TextFormat, FaceDataset):
    """A CSV, TSV or Parquet table with `image, pitch, yaw` and optionally `subject, split`."""

    name = "face_table"

    path: Path
    """The table."""
    columns: FaceColumns = FaceColumns()
    """Column names, if they differ."""
    unit: Literal["degrees", "radians"] = "degrees"
    """Of pitch and yaw."""

    def files(self) -> Iterable[str | Path]:
        return [self.path, *dict.fromkeys(face.file for face in self.faces(Skips()))]

    def faces(self, skips: Skips) -> Iterable[Face]:
        from gazeflow.data.tables import read_table

        # A column that the spec names must be there: a typo would otherwise drop the people or the split unnoticed.
        names = self.columns.as_dict()
        optional = {key: names.pop(key) for key in ("subject", "split") if names[key] == key}
        if "subject" in optional:
            optional["subject"] = SUBJECT_HEADERS
        table = read_table(self.path, names, optional, skips, self.decimal, self.encoding)
        scale = degrees(1) if self.unit == "radians" else 1
        angles = [(table.numbers(name) * scale).tolist() for name in ("pitch", "yaw")]
        has_subject, has_split = any(table.text("subject")), any(table.text("split"))
        columns = [table.cells["line"], table.text("image"), table.text("subject"), table.text("split"), *angles]
        for line, image, subject, split, pitch, yaw in zip(*columns, strict=True):
            where = f"{self.path}:{line}"
            if not image or (has_subject and not subject):
                skips.add(where, "no subject" if image else "no image named")
            elif has_split and not read_split(split):
                skips.add(where, "split is not train, val or test", split or "empty")
            else:
                file = beside(self.path, image)
                yield Face(image.replace("\\", "/"), subject, pitch, yaw, file, read_split(split), where)
