import numpy as np
import pytest
from gazeflow_glassbox import Additive, Compact, Exposure

import gazeflow
from gazeflow.api import Observation
from gazeflow.testing import check_component


@pytest.mark.parametrize("component", [Additive(), Exposure(), Compact()], ids=lambda component: component.name)
def test_contract(component):
    check_component(component)


def test_the_teacher_recovers_a_step_and_the_cost_of_a_missing_value(tmp_path):
    factors = np.random.default_rng(0).uniform(size=(4000, 2))
    factors[:800, 1] = np.nan
    Additive().fit(factors, 5 + 4 * (factors[:, 0] > 0.5) + 10 * np.isnan(factors[:, 1]), 0, tmp_path)
    predicted = Additive().load(tmp_path).predict(np.array([[0.2, 0.5], [0.8, 0.5], [0.2, np.nan]]))
    assert predicted == pytest.approx([5, 9, 15], abs=0.6)


def test_light_from_one_side_is_measured():
    image = np.full((100, 100, 3), 255, np.uint8)
    image[:, :50] = 0
    assert Exposure().measure(Observation(image, None)) == pytest.approx([0.5, 0.5, 1], abs=0.03)


def test_all_three_train_together_through_the_entry_point(tmp_path, monkeypatch):
    monkeypatch.setenv("GAZEFLOW_CACHE", str(tmp_path / "cache"))
    spec = {
        "recipe": "fiud",
        "data": {"people": 4, "images_per_person": 12},
        "factors": ["exposure", "head_pose"],
        "teacher": "additive",
        "student": "compact",
        "train": {"epochs": 1},
        "distillation": {"degraded_copies": 0},
        "baselines": [],
        "fast_paths": [],
    }
    result = gazeflow.run(spec, out=tmp_path / "run")
    assert (result.folder / "model/teacher/additive.json").exists()
    (face,) = gazeflow.load(result.folder).predict(np.zeros((64, 64, 3), np.uint8), crops=True, explain=True)
    assert "no face landmarks" in face.reason
