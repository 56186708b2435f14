"""Each benchmark times several ways to do one piece of work, and adds their ratios to the summary's table."""

import platform
import time
from collections import defaultdict

import numpy as np
import pytest
import torch

from gazeflow.threads import cores

_CPU = torch.device("cpu")
_SECONDS_A_TURN = 0.4
ROWS, NOTES = defaultdict(list), []


class Race:
    """The ways take turns, since a shared machine drifts by more between two benchmarks than most ratios can bear."""

    def __init__(self, benchmark):
        self.benchmark, self.on_gpu = benchmark, False

    def run(self, ways, turns, device=_CPU):
        self.on_gpu, times = device.type == "cuda", defaultdict(list)

        def turn():
            for name, call in ways.items():
                spent = 0
                while spent < _SECONDS_A_TURN:
                    started = time.perf_counter()
                    call()
                    if self.on_gpu:
                        torch.cuda.synchronize()
                    times[name].append(time.perf_counter() - started)
                    spent += times[name][-1]

        turn()
        times.clear()
        self.benchmark.pedantic(turn, rounds=max(turns, 10) if self.on_gpu else turns)
        self.ms = {name: 1000 * float(np.median(each)) for name, each in times.items()}
        self.benchmark.extra_info["median_ms"] = {str(name): ms for name, ms in self.ms.items()}

    def row(self, work, first, second, target=""):
        if first in self.ms and second in self.ms:
            a, b = self.ms[first], self.ms[second]
            ROWS[self.on_gpu].append(f"| {work} | {a:,.1f} / {b:,.1f} | {a / b:.2f}× | {target} |")


@pytest.fixture
def race(benchmark):
    return Race(benchmark)


@pytest.fixture
def note():
    """Adds a line under the table."""
    return NOTES.append


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA card")
    return torch.device(request.param)


def pytest_terminal_summary(terminalreporter):
    for on_gpu, rows in ROWS.items():
        where = torch.cuda.get_device_name() if on_gpu else f"{cores()} {platform.machine()} cores"
        terminalreporter.section(f"{where}, torch {torch.__version__}")
        terminalreporter.line("\n".join(["| Work | Median times (ms) | Ratio | Target |", "|---|---|---|---|", *rows]))
    for line in NOTES:
        terminalreporter.line(line)
