import pytest
from gazeflow_despike import Despike, DespikePoint

from gazeflow.api import after_stages
from gazeflow.testing import check_component


@pytest.mark.parametrize("component", [Despike(), DespikePoint()], ids=lambda component: component.name)
def test_contract(component):
    check_component(component)


def test_a_spike_goes_and_a_saccade_stays():
    rows = [{"pitch": 0, "yaw": yaw} for yaw in (0, 0, 9, 0, 0, 20, 20, 20)]
    after_stages([Despike()], rows, [frame / 30 for frame in range(8)])
    assert [row["yaw"] for row in rows] == [0, 0, 0, 0, 0, 20, 20, 20]
    assert [row["spike"] for row in rows] == [0, 0, 9, 0, 0, 0, 0, 0]
