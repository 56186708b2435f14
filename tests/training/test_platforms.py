"""Other machines' faults, played by stand-ins for their drivers and libraries."""

import sys
from pathlib import Path

import pytest
import torch

from gazeflow.errors import GazeflowWarning, InputError
from gazeflow.runtimes import choose
from gazeflow.training.device import choose_device
from tests import tiny
from tests.files import save

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def old_driver(monkeypatch):
    def refuse():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", refuse)


def test_an_unusable_card_stops_a_run_before_its_first_step(cli, old_driver, empty_cache):
    stopped = cli("run", tiny.written(tiny.ego()), "--set", "compute.device=auto", status=2)
    assert "too old" in stopped.stderr
    assert "`compute.device: cpu`" in stopped.stderr
    assert tiny.steps_run(stopped) == []
    assert choose_device("cpu").type == "cpu"


def test_with_an_unusable_card_a_stored_model_warns_and_takes_the_cpu(old_driver):
    with pytest.warns(GazeflowWarning, match="runs on the CPU.*too old"):
        assert choose._best_device.__wrapped__() == "cpu"


@pytest.mark.parametrize(
    ("capability", "usable"), [((7, 0), False), ((7, 5), True), ((8, 9), True), ((11, 0), False), ((13, 0), True)]
)
def test_a_card_needs_kernels_of_its_own_generation_or_older_ptx(monkeypatch, capability, usable):
    answers = {"device_count": 1, "init": None, "get_arch_list": CUDA_13, "get_device_name": "Card"}
    for name, answer in (answers | {"get_device_capability": capability}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *card, answer=answer: answer)
    if usable:
        assert choose_device().type == "cuda"
    else:
        with pytest.raises(InputError, match=f"Card is sm_{capability[0]}0, and this build has sm_75"):
            choose_device()


def test_a_run_names_its_device_first_and_misses_libomp_before_it_reads_images(cli, monkeypatch, empty_cache):
    save(Path("lightgbm.py"), "raise OSError('Library not loaded: @rpath/libomp.dylib')")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    stopped = cli("run", tiny.written(tiny.face()), status=2)
    assert stopped.stderr.startswith("Device: cpu\n")
    assert "brew install libomp" in stopped.stderr
    assert "landmarks" not in tiny.steps_run(stopped)
