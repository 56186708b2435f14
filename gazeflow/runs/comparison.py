"""An ablation's tables and plots."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from gazeflow.evaluate.intervals import NAN, Estimate, difference, over_seeds
from gazeflow.evaluate.scores import Score
from gazeflow.report.page import Section
from gazeflow.report.plots import interval_plot
from gazeflow.report.text import Rows, with_interval
from gazeflow.runs.single import by_metric, on_validation

_COSTS = {
    "parameters": ("parameters (M)", 1e-6),
    "flops": ("GFLOPs", 1e-9),
    "peak_memory_mb": ("peak memory (MB)", 1),
    "latency_ms": ("latency (ms)", 1),
}
_READING = (
    "Means over seeds, with 95% intervals that cover the choice of both test groups (people or recordings) and seeds. "
    "Δ is the paired difference from the reference. It is called higher or lower only if its interval leaves out "
    "zero. Intervals are not corrected for the number of comparisons: expect one in twenty by chance."
)


@dataclass
class Variant:
    """One variant's finished runs."""

    method: str
    cost: dict[str, Any]
    scores: dict[tuple[str, str], dict[int, Score]] = field(default_factory=dict)
    """By method and metric, then by seed."""


@dataclass(frozen=True)
class _Row:
    metric: str
    name: str
    mean: Estimate
    change: Estimate
    verdict: str


class Comparison:
    def __init__(self, variants: dict[str, Variant], reference: str) -> None:
        self.variants, self.reference = variants, reference
        deployed = {
            name: {
                metric: seeds
                for (method, metric), seeds in variant.scores.items()
                if method == variant.method and not on_validation(metric)
            }
            for name, variant in variants.items()
        }
        self.rows = _compare(deployed, reference)

    def metrics(self) -> pl.DataFrame:
        rows = [
            (name, method, metric, *vars(over_seeds(list(seeds.values()))).values())
            for name, variant in self.variants.items()
            for (method, metric), seeds in variant.scores.items()
        ]
        schema = ["variant", "method", "metric", "value", "low", "high"]
        return pl.DataFrame(rows, schema=schema, orient="row").fill_nan(None)

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "variant": row.name,
                "metric": row.metric,
                **vars(row.mean),
                **dict(
                    zip(("difference", "difference_low", "difference_high"), vars(row.change).values(), strict=True)
                ),
                "verdict": row.verdict,
                **{name: self.variants[row.name].cost.get(name, NAN) for name in _COSTS},
            }
            for row in self.rows
        )

    def table(self) -> Rows:
        """The metrics over all test samples. Those of subsets follow in the report and the CSV file."""
        return _table([row for row in self.rows if not _of_subset(row.metric)], "variant")

    def costs(self) -> Rows:
        return [
            ["variant", *(label for label, _ in _COSTS.values()), "on"],
            *(
                [
                    name,
                    *(f"{variant.cost.get(key, NAN) * scale:.3g}" for key, (_, scale) in _COSTS.items()),
                    variant.cost.get("device", ""),
                ]
                for name, variant in self.variants.items()
            ),
        ]

    def sections(self) -> list[Section]:
        sections = [Section("Variants", _READING, self.table())]
        metrics = list(dict.fromkeys(row.metric for row in self.rows if not _of_subset(row.metric)))
        if len(self.variants) > 1 and self.reference in self.variants:
            text = "Blue intervals leave out zero. Grey ones are within noise, or inconclusive."
            sections.append(
                Section(f"Differences from {self.reference}", text, images=[self._plot(m) for m in metrics])
            )
        text = "Of the deployed network, for one face or one new frame in float32. Memory leaves out the weights."
        sections.append(Section("Cost", text, self.costs()))
        if subsets := [row for row in self.rows if _of_subset(row.metric)]:
            sections.append(Section("Variants, on subsets", table=_table(subsets, "variant")))
        for name, variant in self.variants.items():
            cells = {
                key: with_interval(*vars(over_seeds(list(seeds.values()))).values())
                for key, seeds in variant.scores.items()
            }
            sections.append(Section(f"All methods: {name}", table=by_metric(cells)))
        if reference := self.variants.get(self.reference):
            methods: dict[str, dict[str, dict[int, Score]]] = {reference.method: {}}
            for (method, metric), seeds in reference.scores.items():
                if not (on_validation(metric) or _of_subset(metric)):
                    methods.setdefault(method, {})[metric] = seeds
            table = _table(_compare(methods, reference.method), "method")
            sections.append(Section(f"Baselines against {reference.method}: {self.reference}", table=table))
        return sections

    def _plot(self, metric: str) -> str:
        rows = [
            (row.name, row.change.value, row.change.low, row.change.high, row.verdict in ("higher", "lower"))
            for row in self.rows
            if row.metric == metric and row.name != self.reference
        ]
        return interval_plot(metric, "difference", rows, zero=True)


def _of_subset(metric: str) -> bool:
    return "[" in metric or "_face_found" in metric


def _compare(scores: dict[str, dict[str, dict[int, Score]]], reference: str) -> list[_Row]:
    rows = []
    for metric in dict.fromkeys(metric for each in scores.values() for metric in each):
        base = scores.get(reference, {}).get(metric)
        for name, each in scores.items():
            if metric in each:
                change, verdict = Estimate(NAN, NAN, NAN), "reference" if name == reference else "no reference"
                if base and name != reference:
                    change, verdict = difference(each[metric], base)
                rows.append(_Row(metric, name, over_seeds(list(each[metric].values())), change, verdict))
    return rows


def _table(rows: list[_Row], compared: str) -> Rows:
    return [
        ["metric", compared, "mean", "Δ", "verdict"],
        *(
            [
                row.metric,
                row.name,
                with_interval(row.mean.value, row.mean.low, row.mean.high),
                ""
                if "reference" in row.verdict
                else with_interval(row.change.value, row.change.low, row.change.high, True),
                row.verdict,
            ]
            for row in rows
        ),
    ]
