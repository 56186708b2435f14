"""The fiud recipe's graph of steps."""

import platform
from typing import Any

from gazeflow.data.skips import Skips
from gazeflow.errors import InputError
from gazeflow.face.contracts import Baseline
from gazeflow.face.datasets.contract import FaceDataset
from gazeflow.face.inputs.degrade import Degrade
from gazeflow.face.options import MAX_FOLDS, Loss, Stage
from gazeflow.face.spec import FiudSpec
from gazeflow.graph.fingerprint import files_fingerprint
from gazeflow.graph.step import Step
from gazeflow.recipe import Plan

_STEPS = "gazeflow.face.steps"
_GAZE_ALONE = Loss(distill=0, rank=0, auxiliary=0)


class _Data:
    """The steps that prepare one data set. None depends on the split or the seed, so all folds and seeds share them."""

    def __init__(self, dataset: FaceDataset, spec: FiudSpec) -> None:
        self.spec, self.source = spec, {"dataset": dataset}
        self.index = Step("index", f"{_STEPS}.index:index", self.source, data=files_fingerprint(dataset.files()))
        self.check = Step("check", f"{_STEPS}.check:check", self.source, {"index": self.index})
        self.landmarks = Step(
            "landmarks", f"{_STEPS}.prepare:landmarks", self.source, {"index": self.index, "check": self.check}
        )
        self.crops, self.factors = self._crops_and_factors("", self.source, {"index": self.index}, self.landmarks)

    def degraded(self, degrade: Degrade, copy: int) -> tuple[Step, Step]:
        options = {**self.source, "degrade": degrade, "copy": copy}
        inputs = {"index": self.index, "clean": self.landmarks}
        landmarks = Step("degraded_landmarks", f"{_STEPS}.prepare:landmarks", options, inputs)
        return self._crops_and_factors("degraded_", options, inputs, landmarks)

    def _crops_and_factors(
        self, prefix: str, options: dict[str, Any], inputs: dict[str, Step], landmarks: Step
    ) -> tuple[Step, Step]:
        inputs = {**inputs, "landmarks": landmarks}
        return (
            Step(f"{prefix}crops", f"{_STEPS}.prepare:crops", {**options, "size": self.spec.student.size}, inputs),
            Step(f"{prefix}factors", f"{_STEPS}.factors:factors", {**options, "extractors": self.spec.factors}, inputs),
        )


class _Fold:
    """The steps that train and test on one split."""

    def __init__(self, spec: FiudSpec, data: _Data, others: list[_Data], fold: int | None) -> None:
        self.spec, self.data, self.others = spec, data, others
        distillation, external = spec.distillation, spec.gaze_model
        self.split = Step(
            "split",
            f"{_STEPS}.split:split",
            {
                **data.source,
                "rule": spec.split.changed(fold=fold),
                "drop_faceless": distillation.without_face == "drop",
            },
            {"index": data.index, "landmarks": data.landmarks},
        )
        count = 0 if external else distillation.degraded_copies
        copies = [data.degraded(distillation.degrade, copy) for copy in range(count)]
        self.crops = [data.crops, *(crops for crops, _ in copies)]
        factors = [data.factors, *(factors for _, factors in copies)]
        self.network = {"student": spec.student, "compute": spec.compute}
        self.training = {**self.network, "train": spec.train, "augment": spec.augment, "seed": spec.seed}

        self.curves: dict[str, Step] = {}
        if external:
            self.errors = Step("errors", f"{_STEPS}.external:errors", {"table": external}, {"split": self.split})
            start: dict[str, Step] = {}
        else:
            start = {"start": self.curves.setdefault("gaze model", self.gaze_model(0))}
            inputs: dict[str, Any] = {"split": self.split, "crops": self.crops, "network": start["start"]}
            options = {**self.network, "mirror": distillation.model_factors}
            self.errors = Step("errors", f"{_STEPS}.infer:errors", options, inputs)
        self.teacher = Step(
            "teacher",
            f"{_STEPS}.teacher:teacher",
            {
                "teacher": spec.teacher,
                "seed": spec.seed,
                "model_factors": distillation.model_factors,
                "without_face": distillation.without_face,
            },
            {"errors": self.errors, "factors": factors},
        )
        self.student = self._student(start, {"given": self.errors} if external else {})
        self.predictions = {"fiud": self._predict(None, [self.student])}
        for baseline in [] if external else spec.baselines:
            self.predictions[baseline.name] = self._predict(baseline, self._networks(baseline))

    def gaze_model(self, member: int) -> Step:
        """An ensemble's members are the gaze models of the next seeds, so neighbouring seeds share them."""
        options = {**self.training, "seed": self.spec.seed + member}
        inputs = {"split": self.split, "crops": self.data.crops}
        return Step("gaze_model", f"{_STEPS}.train:gaze", options, inputs, trains=self.spec.compute)

    def _stage(self, name: str, function: str, stage: Stage, options: dict[str, Any], inputs: dict[str, Any]) -> Step:
        options = {**self.training, "stage": stage, **options}
        step = Step(
            name, f"{_STEPS}.train:{function}", options, {"split": self.split, **inputs}, trains=self.spec.compute
        )
        self.curves.setdefault(name, step)
        return step

    def _student(self, start: dict[str, Step], given: dict[str, Step]) -> Step:
        settings = self.spec.distillation
        if settings.stage1.epochs:
            # Stage 1 sees only its own two terms, so changing another weight leaves it cached.
            options = {"gaze_weight": settings.loss.gaze, "unit_deg": settings.loss.unit_deg}
            inputs = {"crops": self.data.crops, **start, **given}
            start = {"start": self._stage("stage1", "warm_up", settings.stage1, options, inputs)}
        taught = {"crops": self.crops, "teacher": self.teacher, **start, **given}
        return self._stage("stage2", "distil", settings.stage2, {"loss": settings.loss}, taught)

    def _networks(self, baseline: Baseline) -> list[Step]:
        """Gaze models that go on training as long as FIUD's student does, on the same images."""
        first, second = self.spec.distillation.stage1, self.spec.distillation.stage2
        stage = second.changed(epochs=first.epochs + second.epochs)
        options: dict[str, Any]
        name, function, options = "longer_gaze_model", "distil", {"loss": _GAZE_ALONE}
        if baseline.own_loss:
            name, function, options = baseline.name, "fine_tune", {"baseline": baseline}
        return [
            self._stage(
                name,
                function,
                stage,
                {**options, "seed": self.spec.seed + member},
                {"crops": self.crops, "start": self.gaze_model(member)},
            )
            for member in range(baseline.networks())
        ]

    def _predict(self, baseline: Baseline | None, networks: list[Step]) -> Step:
        inputs: dict[str, Any] = {
            "split": self.split,
            "networks": networks,
            "other_indexes": [each.index for each in self.others],
            "crops": [each.crops for each in [self.data, *self.others]],
        }
        options = {**self.network, "baseline": baseline, "seed": self.spec.seed}
        name = f"predict_{baseline.name if baseline else 'fiud'}"
        given = {"given": self.errors} if self.spec.gaze_model else {}
        return Step(name, f"{_STEPS}.infer:predictions", options, {**inputs, **given})


def _folds(spec: FiudSpec) -> list[int | None]:
    if spec.split.folds is None or spec.split.fold is not None:
        return [spec.split.fold]
    if isinstance(spec.split.folds, int):
        return list(range(spec.split.folds))
    from gazeflow.face.steps.index import usable_faces

    people = len({face.subject for face in usable_faces(spec.data, Skips())})
    if people > MAX_FOLDS:
        raise InputError(f"split.folds: leaving out each of {people} people is over the limit of {MAX_FOLDS} folds")
    return list(range(people))


def plan(spec: FiudSpec) -> Plan:
    data, others = _Data(spec.data, spec), [_Data(dataset, spec) for dataset in spec.test_data.values()]
    folds = [_Fold(spec, data, others, fold) for fold in _folds(spec)]
    first, sets = folds[0], [data, *others]
    options = {**data.source, **first.network, "rule": spec.split}
    preflight = Step("preflight", f"{_STEPS}.preflight:preflight", options, {"index": data.index})
    results = Step(
        "results",
        f"{_STEPS}.results:results",
        {
            "datasets": {"": spec.data, **spec.test_data},
            "methods": list(first.predictions),
            "metrics": spec.metrics,
            "coverage": spec.coverage,
            "resamples": spec.resamples,
            "curve_names": list(first.curves),
        },
        {
            "preflight": preflight,
            "indexes": [each.index for each in sets],
            "landmarks": [each.landmarks for each in sets],
            "crops": data.crops,
            "factors": data.factors,
            "splits": [fold.split for fold in folds],
            "teachers": [fold.teacher for fold in folds],
            "predictions": [step for fold in folds for step in fold.predictions.values()],
            "curves": list(first.curves.values()),
        },
    )
    model = Step(
        "model",
        f"{_STEPS}.pack:model",
        {
            **data.source,
            **first.network,
            "extractors": spec.factors,
            "teacher": spec.teacher,
            "coverage": spec.coverage,
            "fast_paths": spec.fast_paths,
            "predicts_gaze": not spec.gaze_model,
        },
        {
            "split": first.split,
            "landmarks": data.landmarks,
            "crops": data.crops,
            "network": first.student,
            "fitted_teacher": first.teacher,
            "predictions": first.predictions["fiud"],
        },
    )
    cost = Step("cost", f"{_STEPS}.pack:cost", first.network, data=platform.node())
    return Plan(results, "fiud", model, cost, lambda: ["The data is generated."] * spec.data.generated)


def inspection(spec: FiudSpec) -> Step:
    sets = [_Data(dataset, spec) for dataset in (spec.data, *spec.test_data.values())]
    options = {"datasets": {"": spec.data, **spec.test_data}, "rule": spec.split}
    inputs = {"indexes": [each.index for each in sets], "checks": [each.check for each in sets]}
    return Step("inspect", f"{_STEPS}.inspect:inspect", options, inputs)
