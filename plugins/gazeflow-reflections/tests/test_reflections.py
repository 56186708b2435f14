import numpy as np
from gazeflow_reflections import Reflections

from gazeflow.api import FaceInput, TrainingSample
from gazeflow.testing import check_component


def test_contract():
    check_component(Reflections())


def test_it_brightens_a_small_part_of_the_eyes():
    eyes = FaceInput.model_validate("eyes")
    sample = TrainingSample([eyes], {"eyes": np.zeros(eyes.shape, np.uint8)}, np.array([0, 0, -1]))
    Reflections(chance=1).apply(sample, np.random.default_rng(0))
    assert 0 < (sample.values["eyes"] > 20).mean() < 0.3
    assert sample.spoiled
