"""The ego recipe's graph of steps."""

import platform
from collections.abc import Sequence
from typing import Any

from gazeflow.ego.datasets.contract import VideoDataset
from gazeflow.ego.nets.architecture import Architecture
from gazeflow.ego.spec import EgoSpec
from gazeflow.graph.fingerprint import files_fingerprint
from gazeflow.graph.step import Step
from gazeflow.recipe import Plan

_STEPS = "gazeflow.ego.steps"


def _datasets(spec: EgoSpec) -> dict[str, VideoDataset]:
    return {"": spec.data, **spec.test_data}


def _indexes(spec: EgoSpec) -> list[Step]:
    return [
        Step("index", f"{_STEPS}.index:index", {"dataset": dataset}, data=files_fingerprint(dataset.files()))
        for dataset in _datasets(spec).values()
    ]


def plan(spec: EgoSpec) -> Plan:
    indexes, frames = _indexes(spec), spec.frames
    select = Step(
        "select",
        f"{_STEPS}.select:select",
        {"datasets": _datasets(spec), "rule": spec.split, "frames": frames.changed(cache=True)},
        {"indexes": indexes},
    )
    weights = Step("encoder", f"{_STEPS}.features:encoder", {"encoder": spec.encoder})
    footage: dict[str, Any] = {"select": select, "indexes": indexes, "weights": weights}
    encoding = {"encoder": spec.encoder, "compute": spec.compute}
    if frames.cache:
        footage["cached"] = Step(
            "features", f"{_STEPS}.features:features", {**encoding, "max_skipped": spec.data.max_skipped}, {**footage}
        )

    def train(name: str, architecture: Architecture) -> tuple[Step, Step]:
        design = {"architecture": architecture}
        check = Step("causality", f"{_STEPS}.train:check", design)
        options = {
            **design,
            **encoding,
            "loss": spec.loss,
            "augment": spec.augment,
            "train": spec.train,
            "seed": spec.seed,
        }
        trained = Step(
            f"train_{name}", f"{_STEPS}.train:train", options, {"check": check, **footage}, trains=spec.compute
        )
        options = {**design, **encoding, "metrics": spec.metrics, "method": name}
        return trained, Step(f"measure_{name}", f"{_STEPS}.measure:decoder", options, {"trained": trained, **footage})

    models = {"student": train("student", spec.architecture)}
    models |= {
        baseline.name: train(baseline.name, baseline.architecture(spec.architecture)) for baseline in spec.baselines
    }
    results = Step(
        "results",
        f"{_STEPS}.results:results",
        {
            "datasets": _datasets(spec),
            "metrics": spec.metrics,
            "resamples": spec.resamples,
            "curve_names": list(models),
        },
        {
            "measures": [measured for _, measured in models.values()],
            "curves": [trained for trained, _ in models.values()],
            **{name: step for name, step in footage.items() if name != "weights"},
        },
    )
    design = {"architecture": spec.architecture, **encoding}
    model = Step(
        "model",
        f"{_STEPS}.pack:model",
        {**design, "fast_paths": spec.fast_paths, "generated": spec.data.generated},
        {"trained": models["student"][0], "select": select, "indexes": indexes, "weights": weights},
    )
    cost = Step(
        "cost",
        f"{_STEPS}.pack:cost",
        {"architecture": spec.architecture, "compute": spec.compute},
        {"weights": weights},
        data=platform.node(),
    )
    return Plan(results, "student", model, cost, lambda: _notes(spec, select))


def _notes(spec: EgoSpec, select: Step) -> Sequence[str]:
    """The size of the feature cache, which takes reading the labels."""
    notes = ["The data is generated."] * spec.data.generated
    if not spec.frames.cache:
        return notes
    from gazeflow.ego.nets.encoder import FrozenEncoder
    from gazeflow.ego.steps.select import read_selection
    from gazeflow.graph.schedule import Scheduler

    scheduler = Scheduler(jobs=1)
    scheduler.run([select])
    count, encoder = (
        read_selection(scheduler.cache.folder(select))["slot"].n_unique(),
        FrozenEncoder(spec.encoder, False),
    )
    each = 2 * (1 + encoder.grid**2) * encoder.width
    size = f"{count * each / 1e9:.2f} GB: {count:,} frames of {each / 1e3:.0f} KB"
    return [*notes, f"Cached features take {size}. `frames.cache: false` stores none."]


def inspection(spec: EgoSpec) -> Step:
    options = {"datasets": _datasets(spec), "rule": spec.split}
    return Step("inspect", f"{_STEPS}.inspect:inspect", options, {"indexes": _indexes(spec)})
