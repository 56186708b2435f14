"""Names why a face is distrusted, from the teacher's contributions."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from gazeflow.errors import InputError
from gazeflow.face.contracts import FactorExtractor, Teacher
from gazeflow.face.predict.stored import FaceModel
from gazeflow.face.uncertainty.measure import MODEL_FACTORS, declared, measure

NO_LANDMARKS = "no face landmarks"
_MOST_REASONS = 3


class Explainer:
    def __init__(self, folder: Path, stored: FaceModel) -> None:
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
        self.reasons = declared(self.extractors) | MODEL_FACTORS
        self.needs_mirror = not MODEL_FACTORS.keys().isdisjoint(self.factors)

    def reason(self, image: np.ndarray, landmarks: np.ndarray | None, from_model: dict[str, float]) -> str:
        """The causes that raise the teacher's expected error, the largest first.

        A factor counts only if its value is unusual for the training data, which also tells in which direction.
        """
        values = (
            dict(zip(declared(self.extractors), measure(self.extractors, image, landmarks), strict=True)) | from_model
        )
        row = np.array([[values.get(name, np.nan) for name in self.factors]])
        causes: Counter[str] = Counter()
        for (name, known), value, share in zip(
            self.factors.items(), row[0], self.teacher.contributions(row)[0], strict=True
        ):
            (low, high), reasons = known["usual"], self.reasons[name]
            if low is not None and (cause := reasons.low if value < low else reasons.high if value > high else None):
                causes[cause] += share
        named = [cause for cause, share in causes.most_common(_MOST_REASONS) if share > 0]
        return "; ".join(named + [NO_LANDMARKS] * (landmarks is None)) or "no clear cause"
