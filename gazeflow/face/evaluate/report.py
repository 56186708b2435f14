"""The sections of a fiud report."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gazeflow.data.store import Rows
from gazeflow.face.predict.draw import annotated
from gazeflow.media.draw import sheet
from gazeflow.media.images import encode
from gazeflow.report.page import Section, embed
from gazeflow.report.plots import plot, sparsification_plot

_PEOPLE_LISTED = 100


def ranking_sections(methods: dict[str, pl.DataFrame]) -> list[Section]:
    curves = [
        sparsification_plot(method, table["error"].to_numpy(), table["uncertainty"].to_numpy(), "°")
        for method, table in methods.items()
    ]
    return [
        Section(
            "Sparsification",
            "The error left as the least trusted samples are dropped. AUSE is the mean gap.",
            images=curves,
        ),
        Section(
            "Reliability",
            "Test samples in equal bins of expected error, calibrated on validation people. The diagonal is perfect.",
            images=[_reliability(method, table) for method, table in methods.items()],
        ),
    ]


def _reliability(method: str, table: pl.DataFrame) -> str:
    ordered = table.sort("expected_error").select("expected_error", "error").to_numpy()
    bins = np.array([part.mean(0) for part in np.array_split(ordered, min(8, len(ordered)))])

    def draw(axes: Any) -> None:
        axes.plot([0, bins.max()], [0, bins.max()], "--", color="grey")
        axes.plot(*bins.T, "o-")

    return plot(draw, method, "expected error (°)", "observed error (°)")


def coverage_section(table: pl.DataFrame, coverage: float) -> Section:
    covered = (pl.col("error") <= pl.col("cone")).mean()
    figures = [
        pl.len(),
        pl.col("error").mean(),
        pl.col("expected_error").mean(),
        pl.col("cone").mean(),
        covered.alias("covered"),
    ]
    people = table.group_by("subject").agg(figures).sort("covered", "subject")
    rows = [("all", *table.select(figures).row(0)), *people.head(_PEOPLE_LISTED).rows()]
    return Section(
        "Coverage",
        f"The cone should hold {coverage:.0%} of true gazes over all people. It promises nothing for one person. "
        "The least covered come first.",
        [
            ["person", "images", "error (°)", "expected (°)", "cone (°)", "covered"],
            *(
                [name, str(n), *(f"{value:.1f}" for value in values), f"{share:.0%}"]
                for name, n, *values, share in rows
            ),
        ],
    )


def teacher_section(teacher: Path) -> Section:
    factors = json.loads((teacher / "factors.json").read_text())
    names = sorted(factors, key=lambda name: factors[name]["importance"])
    importances = [factors[name]["importance"] for name in names]
    return Section(
        "Factor importances",
        "Each factor's mean absolute contribution to the teacher's prediction, on training samples. In the table of "
        "methods, teacher is its held-out score against the gaze model as it was before the two stages.",
        images=[plot(lambda axes: axes.barh(names, importances), x="degrees", height=1 + 0.2 * len(names))],
    )


def face_sections(table: pl.DataFrame, crops: Path) -> list[Section]:
    store, ordered = Rows(crops / "crops.npy"), table.sort("expected_error", "row")
    sections = []
    for title, part in (("Most trusted faces", ordered.head(16)), ("Least trusted faces", ordered.reverse().head(16))):
        tiles = [
            annotated(
                store[face["row"]],
                f"expect {face['expected_error']:.0f}, error {face['error']:.0f}",
                (face["pitch"], face["yaw"]),
                (face["pred_pitch"], face["pred_yaw"]),
            )
            for face in part.iter_rows(named=True)
        ]
        text = "Green is the true gaze and blue the predicted. Errors are in degrees."
        sections.append(Section(title, text, images=[embed(encode(sheet(tiles, 8)), "jpeg")]))
    return sections
