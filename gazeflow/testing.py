"""The checks that every built-in component passes, for plugin authors' own tests.

    def test_contract():
        check_component(MyBlock())

A failed check raises `AssertionError` with the cause.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import singledispatch
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gazeflow import api
from gazeflow.ego.architecture import DecoderSize, Head
from gazeflow.ego.blocks import Divided, Dot
from gazeflow.ego.heatmaps import label_maps, mean_label_map
from gazeflow.ego.masks import Causal, ExactHorizon, Lookahead
from gazeflow.ego.tally import Tally, summarise
from gazeflow.face.datasets.synthetic import SyntheticFaces
from gazeflow.face.measure import measure
from gazeflow.face.students import TimmStudent

__all__ = ["check_behaviour", "check_component", "check_light_import", "check_options"]

HEAVY = ("torch", "timm", "mediapipe", "lightgbm", "catboost", "cv2", "av", "scipy", "matplotlib")
_SMALL = api.Architecture(
    temporal=Divided(),
    mask=Lookahead(horizon=2),
    glf=Dot(),
    head=Head(),
    decoder=DecoderSize(width=16, layers=2, heads=2, context=4),
)


def check_component(component: api.Component) -> None:
    """All the checks."""
    check_light_import(type(component))
    check_options(component)
    check_behaviour(component)


def check_light_import(cls: type[api.Component]) -> None:
    """Every command imports every plugin, so declaring a component must load no heavy library."""
    module = sys.modules[cls.__module__]
    load = f"import {module.__name__}" if module.__spec__ else f"import runpy; runpy.run_path({module.__file__!r})"
    code = f"import sys; sys.path = {sys.path!r}; {load}; print(*(name for name in {HEAVY!r} if name in sys.modules))"
    answer = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    _require(answer.returncode == 0, f"{cls.__module__} cannot be imported on its own:\n{answer.stderr}")
    _require(
        not answer.stdout.split(),
        f"importing {cls.__module__} loads {answer.stdout.strip()}. Import it inside a method.",
    )


def check_options(component: api.Component) -> None:
    """Options must survive being written to a run folder and read back, since they are also the cache key."""
    try:
        written = json.loads(json.dumps(component.as_dict()))
    except TypeError as error:
        raise AssertionError(f"the options of '{component.name}' are not plain data: {error}") from None
    del written["type"]
    _require(
        type(component).model_validate(written) == component, f"the options of '{component.name}' do not round-trip"
    )


def check_behaviour(component: api.Component) -> None:
    """Shapes and determinism; and for a temporal block, GLF or mask, causality and streaming equal to offline."""
    try:
        first, second = _exercise(component), _exercise(component)
    except api.InputError as error:
        raise AssertionError(str(error)) from None
    np.testing.assert_equal(first, second, f"'{component.name}' gives different results from the same seed")


def _require(holds: object, cause: str) -> None:
    if not holds:
        raise AssertionError(cause)


def _seeded(run: Callable[[], Any]) -> Any:
    import torch

    torch.manual_seed(0)
    with torch.no_grad():
        return [tensor.numpy() for tensor in run()]


def _crops(size: int) -> Any:
    import torch

    return torch.randint(256, (3, size, size, 3), dtype=torch.uint8)


@singledispatch
def _exercise(component: Any) -> Any:
    """Use the component as a run would, and return what it gave."""
    raise AssertionError(f"{type(component).__name__} implements none of the contracts in gazeflow.api")


@_exercise.register
def _(recipe: api.Recipe) -> Any:
    plan = recipe.plan(recipe.spec_class()(recipe=recipe))
    _require(isinstance(plan, api.Plan), "`plan` must return a Plan")
    return plan.results.key


@_exercise.register
def _(dataset: api.FaceDataset) -> Any:
    from gazeflow.face.steps.index import load, usable_faces

    faces = list(islice(usable_faces(dataset, api.Skips()), 3))
    _require(faces, f"'{dataset.name}' lists no usable face")
    return [(face, load(dataset, face)) for face in faces]


@_exercise.register
def _(dataset: api.VideoDataset) -> Any:
    from gazeflow.ego.steps.index import index, read_frames

    with tempfile.TemporaryDirectory() as folder:
        index(Path(folder), dataset)
        dataset.stop_on(json.loads((Path(folder) / "check.json").read_text())["findings"])
        frames = read_frames(Path(folder)).filter("valid")
    _require(frames.height, f"no frame of '{dataset.name}' has valid gaze")
    return frames.rows()


@_exercise.register
def _(extractor: api.FactorExtractor) -> Any:
    from gazeflow.face.finder import main_face

    faces = SyntheticFaces()
    image = faces.load(next(iter(faces.faces(api.Skips()))))
    values = measure([extractor], image, main_face(image, search=False))
    _require(np.isfinite(values).all(), f"'{extractor.name}' cannot measure a clear face: {values}")
    return values, measure([extractor], np.zeros_like(image), None)


@_exercise.register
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
    _require(
        np.abs(predicted - error).mean() < 1.5,
        f"'{teacher.name}' did not learn a straight line, with some factors missing",
    )
    _require(np.abs(contributions).mean(0).argmax() == 1, f"'{teacher.name}' credits the wrong factor")
    return predicted, contributions


@_exercise.register
def _(student: api.Student) -> Any:
    return _seeded(lambda: api.GazeNetwork(student, fresh=False).eval()(_crops(student.size)))


@_exercise.register
def _(baseline: api.Baseline) -> Any:
    def run() -> Any:
        student = TimmStudent(model="test_resnet", size=32)
        networks = [api.GazeNetwork(student, fresh=False).eval() for _ in range(baseline.networks())]
        gaze, uncertainty = baseline.predict(networks, _crops(student.size))
        baseline.expect_shape("gaze", gaze, (3, 3))
        baseline.expect_shape("an uncertainty", uncertainty, (3,))
        if baseline.own_loss:
            baseline.expect_shape("a loss", baseline.loss(uncertainty, uncertainty + 1), (3,))
        return gaze, uncertainty

    return _seeded(run)


@_exercise.register
def _(metric: api.FaceMetric) -> Any:
    value = metric.compute(*np.random.default_rng(0).uniform(0, 20, (2, 50)))
    metric.expect_shape("a value", np.asarray(value), ())
    _require(np.isfinite(value), f"'{metric.name}' gave {value} for ordinary errors")
    return value


@_exercise.register
def _(metric: api.EgoMetric) -> Any:
    gaze, guess = np.random.default_rng(0).uniform(size=(2, 20, 2))
    tally = Tally([metric], mean_label_map(gaze))
    tally.add(label_maps(guess).astype(float), gaze)
    values = summarise([metric], tally.measured(), {name: array.mean(0) for name, array in tally.measured().items()})
    _require(
        values and np.isfinite(list(values.values())).all(), f"'{metric.name}' gave {values} for ordinary heatmaps"
    )
    return values


@_exercise.register
def _(encoder: api.Encoder) -> Any:
    from gazeflow.ego.nets.encoder import FrozenEncoder

    return _seeded(lambda: [FrozenEncoder(encoder, fresh=False)(_crops(encoder.size))])


@_exercise.register
def _(layer: api.TemporalBlock | api.Glf) -> Any:
    masks = Causal(), Lookahead(horizon=2), ExactHorizon(horizon=2)
    candidates = [_SMALL.changed(mask=mask, **{layer.kind: layer}) for mask in masks]
    accepted = [architecture for architecture in candidates if not any(architecture.conflicts())]
    _require(accepted, f"'{layer.name}' refuses every built-in mask")
    return [_decode(architecture) for architecture in accepted]


@_exercise.register
def _(mask: api.Mask) -> Any:
    return _decode(_SMALL.changed(mask=mask))


@_exercise.register
def _(baseline: api.EgoBaseline) -> Any:
    return _decode(baseline.architecture(_SMALL))


def _decode(architecture: api.Architecture) -> Any:
    import torch

    from gazeflow.ego.nets.causality import check_architecture
    from gazeflow.ego.nets.decoder import Decoder

    check_architecture(architecture)
    return _seeded(lambda: [Decoder(architecture, features=8, grid=3).eval()(torch.randn(1, 6, 10, 8), teacher=True)])
