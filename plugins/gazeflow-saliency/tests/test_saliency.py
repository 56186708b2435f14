import subprocess
import sys

import numpy as np
import pytest
from gazeflow_saliency import Cc, Nss

from gazeflow.api import ScoredFrames
from gazeflow.testing import check_component

FLAT = np.full((64, 64), 1 / 4096)


@pytest.mark.parametrize("metric", [Nss(), Cc()], ids=lambda metric: metric.name)
def test_contract(metric):
    check_component(metric)


def test_nss_of_one_right_cell_and_of_a_flat_map():
    spike = np.zeros((64, 64))
    spike[48, 16] = 1
    frames = ScoredFrames(np.stack([spike, FLAT]), np.array([[0.25, 0.75]] * 2), FLAT)
    assert Nss().measure(frames)["nss"] == pytest.approx([np.sqrt(4095), 0])


def test_cc_is_pearsons_r():
    frames = ScoredFrames(np.random.default_rng(0).random((1, 64, 64)), np.array([[0.4, 0.6]]), FLAT)
    expected = np.corrcoef(frames.heatmaps.ravel(), frames.labels.ravel())[0, 1]
    assert Cc().measure(frames)["cc"] == pytest.approx([expected], abs=1e-6)


def test_the_entry_point_is_found():
    shown = subprocess.run([sys.executable, "-m", "gazeflow", "plugins", "nss"], capture_output=True, text=True)
    assert "from gazeflow-saliency" in shown.stdout
