"""Each benchmark times one way to do a piece of work. The summary divides them, so both sides come from one run."""

import platform

import pytest
import torch

from gazeflow.threads import cores

# What is compared, the slower side, the faster side, and the target for their ratio on a CPU and on a GPU.
ROWS = [
    ("Ego, one new frame, at equal precision", "frame/window", "frame/float32", "≥ 6", ""),
    ("Ego, one new frame, in bfloat16", "frame/window", "frame/bfloat16", "", ""),
    ("Ego, one new frame, on the fastest path", "frame/window", "frame/onnx_int8", "≥ 20", ""),
    ("Ego, a training step", "step/plain", "step/ours", "≥ 3", "≥ 4"),
    ("Ego, a training step, compiled", "step/plain", "step/compiled", "", "≥ 4"),
    ("Face, a training step", "face_step/plain", "face_step/ours", "", "≥ 4"),
    ("Face, a training step, compiled", "face_step/plain", "face_step/compiled", "", "≥ 4"),
    ("Face, a training epoch with loading", "epoch/plain", "epoch/ours", "≥ 2", ""),
    ("Face, one crop, on the fastest path", "crop/eager", "crop/onnx_int8", "≥ 3", ""),
    ("FIUD's time over NLL's", "method/fiud", "method/nll", "≤ 1.05", "≤ 1.05"),
    ("The ensemble's time over NLL's", "method/ensemble", "method/nll", "", ""),
    ("MC dropout's time over NLL's, head repeated", "method/mc_dropout", "method/nll", "", ""),
    ("MC dropout's time over NLL's, whole passes", "method/mc_dropout_whole", "method/nll", "", ""),
    ("Factors' time over bare MediaPipe's, one core", "factors/1", "factors/bare", "≤ 1.5", ""),
    ("Factors on two cores against one", "factors/1", "factors/2", "≥ 1.7", ""),
]
TIMES, NOTES = {}, []


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA card")
    torch.backends.cudnn.allow_tf32 = True  # PyTorch's default, which the plain side must get.
    return torch.device(request.param)


@pytest.fixture
def timed(benchmark):
    def run(name, call, rounds, device=None):
        on_gpu = device is not None and device.type == "cuda"

        def finished():
            call()
            if on_gpu:
                torch.cuda.synchronize()

        benchmark.group = name.partition("/")[0]
        benchmark.pedantic(finished, rounds=max(rounds, 30) if on_gpu else rounds, warmup_rounds=5 if on_gpu else 1)
        TIMES[on_gpu, name] = 1000 * benchmark.stats["median"]
        return benchmark.stats["data"]

    return run


@pytest.fixture
def record():
    """For times taken in turns within one benchmark, and for lines under the table."""
    return TIMES, NOTES


def pytest_terminal_summary(terminalreporter):
    for on_gpu in sorted({on_gpu for on_gpu, _ in TIMES}):
        where = torch.cuda.get_device_name() if on_gpu else f"{cores()} {platform.machine()} cores"
        terminalreporter.section(f"{where}, torch {torch.__version__}")
        terminalreporter.line("| Work | Median times (ms) | Ratio | Target |\n|---|---|---|---|")
        for work, first, second, *targets in ROWS:
            if (on_gpu, first) in TIMES and (on_gpu, second) in TIMES:
                a, b = TIMES[on_gpu, first], TIMES[on_gpu, second]
                terminalreporter.line(f"| {work} | {a:,.1f} / {b:,.1f} | {a / b:.2f}× | {targets[on_gpu]} |")
        if on_gpu and (True, "frame/bfloat16") in TIMES:
            terminalreporter.line(f"Stream: {1000 / TIMES[True, 'frame/bfloat16']:.0f} frames a second (target 1,000)")
    for note in NOTES:
        terminalreporter.line(note)
