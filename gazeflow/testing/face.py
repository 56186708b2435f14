"""The checks of the fiud recipe's kinds."""

import tempfile
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gazeflow import api
from gazeflow.face.datasets.synthetic import SyntheticFaces
from gazeflow.face.nets.students import TimmStudent
from gazeflow.face.uncertainty.measure import measure
from gazeflow.testing.exercise import exercise, random_pixels, require, seeded


@exercise.register
def _(dataset: api.FaceDataset) -> Any:
    from gazeflow.face.steps.index import load, usable_faces

    faces = list(islice(usable_faces(dataset, api.Skips()), 3))
    require(faces, f"'{dataset.name}' lists no usable face")
    return [(face, load(dataset, face)) for face in faces]


@exercise.register
def _(extractor: api.FactorExtractor) -> Any:
    from gazeflow.face.detect.finder import main_face

    faces = SyntheticFaces()
    image = faces.load(next(iter(faces.faces(api.Skips()))))
    values = measure([extractor], image, main_face(image, search=False))
    require(np.isfinite(values).all(), f"'{extractor.name}' cannot measure a clear face: {values}")
    return values, measure([extractor], np.zeros_like(image), None)


@exercise.register
def _(teacher: api.Teacher) -> Any:
    factors = np.random.default_rng(0).uniform(size=(400, 3))
    error = 2 + 10 * factors[:, 1]
    factors[::7, 2] = np.nan
    with tempfile.TemporaryDirectory() as folder:
        teacher.fit(factors, error, 0, Path(folder))
        fitted = teacher.load(Path(folder))
        predicted, contributions = fitted.predict(factors), fitted.contributions(factors)
    teacher.expect_shape("predictions", predicted, error.shape)
    teacher.expect_shape("contributions", contributions, factors.shape)
    require(
        np.abs(predicted - error).mean() < 1.5,
        f"'{teacher.name}' did not learn a straight line, with some factors missing",
    )
    require(np.abs(contributions).mean(0).argmax() == 1, f"'{teacher.name}' credits the wrong factor")
    return predicted, contributions


@exercise.register
def _(student: api.Student) -> Any:
    return seeded(lambda: api.GazeNetwork(student, fresh=False).eval()(random_pixels(student.size)))


@exercise.register
def _(baseline: api.Baseline) -> Any:
    def run() -> Any:
        student = TimmStudent(model="test_resnet", size=32)
        networks = [api.GazeNetwork(student, fresh=False).eval() for _ in range(baseline.networks())]
        gaze, uncertainty = baseline.predict(networks, random_pixels(student.size))
        baseline.expect_shape("gaze", gaze, (3, 3))
        baseline.expect_shape("an uncertainty", uncertainty, (3,))
        if baseline.own_loss:
            baseline.expect_shape("a loss", baseline.loss(uncertainty, uncertainty + 1), (3,))
        return gaze, uncertainty

    return seeded(run)


@exercise.register
def _(metric: api.FaceMetric) -> Any:
    value = metric.compute(*np.random.default_rng(0).uniform(0, 20, (2, 50)))
    metric.expect_shape("a value", np.asarray(value), ())
    require(np.isfinite(value), f"'{metric.name}' gave {value} for ordinary errors")
    return value
