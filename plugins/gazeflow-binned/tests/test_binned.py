import pytest
import torch
from gazeflow_binned import BinLoss, Binned

from gazeflow.api import FaceOutputs, gaze_angles
from gazeflow.testing import check_component


@pytest.mark.parametrize("component", [Binned(), BinLoss()], ids=lambda component: component.name)
def test_contract(component):
    check_component(component)


def test_a_sure_bin_gives_its_angle_and_costs_nothing_only_if_it_is_the_labels():
    head, raw = Binned(bins=5, limit_deg=20), torch.zeros(2, 2, 5)
    raw[:, 0, 3] = raw[:, 1, 0] = 30
    assert gaze_angles(head.gaze(raw))[0].tolist() == pytest.approx([10, -20], abs=1e-3)
    outputs = FaceOutputs(None, torch.tensor([[12.0, -25], [-12, -25]]), raw, None, None, None, head)
    assert BinLoss().compute(outputs).tolist() == pytest.approx([0, 15], abs=1e-3)
