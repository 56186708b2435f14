"""Names why a face is distrusted, from the teacher's contributions."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from gazeflow.errors import InputError
from gazeflow.face.inputs.contract import Observation
from gazeflow.face.predict.stored import FaceModel
from gazeflow.face.uncertainty.contract import FactorExtractor, Teacher
from gazeflow.face.uncertainty.limits import NO_LANDMARKS
from gazeflow.face.uncertainty.measure import declared, measure
from gazeflow.predict.stages import Sample, Stage

_MOST_REASONS = 3
_MARGIN = 0.25
"""A cause must raise the expected error by this share of the usual one."""


class Explainer:
    def __init__(self, folder: Path, stored: FaceModel) -> None:
        if stored.teacher is None:
            raise InputError("--explain needs a teacher, and this model was trained without one")
        try:
            self.extractors = [FactorExtractor.model_validate(each) for each in stored.extractors]
            teacher = Teacher.model_validate(stored.teacher)
        except ValidationError as error:
            raise InputError(f"--explain needs the model's plugins: {error.errors()[0]['msg']}") from None
        try:
            self.teacher = teacher.load(folder / "teacher")
            self.factors = json.loads((folder / "factors.json").read_bytes())
        except Exception as error:
            raise InputError(f"Cannot load the teacher in {folder}: {error}") from None
        self.reasons = declared(self.extractors)

    def causes(self, seen: Observation) -> list[str]:
        """Those that raise the teacher's expected error by a margin that matters, the largest first.

        A factor counts only if its value is unusual for the training data, which also tells in which direction.
        """
        values = dict(zip(self.reasons, measure(self.extractors, seen.image, seen.landmarks), strict=True))
        row = np.array([[values.get(name, np.nan) for name in self.factors]])
        typical = [known.get("typical_contribution", 0) for known in self.factors.values()]
        rises = self.teacher.contributions(row)[0] - typical
        usual_error = self.teacher.predict(row)[0] - rises.sum()
        causes: Counter[str | None] = Counter()
        for (name, known), value, rise in zip(self.factors.items(), row[0], rises, strict=True):
            low, high = known["usual"]
            if low is not None and not low <= value <= high and np.isfinite(value):
                causes[self.reasons[name].low if value < low else self.reasons[name].high] += rise
        named = [cause for cause, rise in causes.most_common() if cause and rise > _MARGIN * usual_error]
        return named[:_MOST_REASONS] + ([NO_LANDMARKS] if seen.landmarks is None else [])


class Explain(Stage):
    """Puts the image's faults first among the reasons of a face that is rejected, or trusted less than usual."""

    name = "explain"

    explainer: Any
    doubted_above: float
    """The expected error above which an accepted face gets a reason too."""

    def step(self, sample: Sample, state: Any) -> Iterable[Sample]:
        values = sample.values
        if values["rejected"] or values["expected_error"] > self.doubted_above:
            earlier = (values["reason"] or "").split("; ")
            causes = self.explainer.causes(sample.seen.measured)
            values["reason"] = "; ".join(dict.fromkeys(filter(None, [*causes, *earlier]))) or None
        return [sample]
