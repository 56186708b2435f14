"""Checks faster runtimes on validation data when a model is stored, and picks one when it is loaded."""

import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gazeflow.errors import InputError, suggest
from gazeflow.progress import say
from gazeflow.runtimes.engines import Deployable, OnnxRuntime, Runtime, TorchRuntime
from gazeflow.runtimes.export import export_onnx
from gazeflow.runtimes.quantise import Examples, quantise
from gazeflow.training.cost import median_ms
from gazeflow.training.device import choose_device, has_bfloat16
from gazeflow.training.options import Compute

RUNTIMES = ("auto", "float32", "bfloat16", "onnx", "onnx_int8")
_RECORD = "runtimes.json"
_CPU = torch.device("cpu")


def _usable(name: str, device: torch.device) -> bool:
    if name.startswith("onnx"):
        return all(find_spec(package) for package in ("onnx", "onnxruntime", "onnxscript"))
    return name == "float32" or has_bfloat16(device)


def _start(name: str, folder: Path, deployable: Deployable, device: torch.device) -> Runtime:
    if name.startswith("onnx"):
        return OnnxRuntime(folder / f"{name}.onnx")
    return TorchRuntime(deployable.build(), device, getattr(torch, name), graphed=not deployable.batched)


def check_fast_paths(
    folder: Path,
    deployable: Deployable,
    names: Sequence[str],
    judge: Callable[[Runtime], dict[str, float]],
    tolerances: Mapping[str, float],
    compute: Compute,
    examples: Examples,
) -> dict[str, Any]:
    """Record which runtimes stay within `tolerances` of float32, and how fast they are on a CPU.

    A positive tolerance is the most that a figure may rise, and a negative one the most that it may fall.
    `examples` are inputs from the training data, which set the ranges for 8 bits.
    """
    device = choose_device(compute.device)
    names = [name for name in RUNTIMES if name in names and _usable(name, device)]
    record: dict[str, Any] = {}
    example = [array[:1] for array in deployable.example.values()]
    for name in ["float32", *names] if names else []:
        try:
            if name.startswith("onnx") and not (folder / "onnx.onnx").exists():
                export_onnx(deployable, folder / "onnx.onnx")
            if name == "onnx_int8":
                quantise(folder / "onnx.onnx", folder / "onnx_int8.onnx", examples)
            runtime = _start(name, folder, deployable, device)
            figures = {key: float(value) for key, value in judge(runtime).items()}
            on_cpu = runtime if device == _CPU else _start(name, folder, deployable, _CPU)
            latency = median_ms(lambda timed=on_cpu: timed(*example), _CPU)  # type: ignore[misc]
        except Exception as error:
            if name == "float32" or "No space left" in str(error):
                raise
            # A network that will not export or quantise is still a trained model.
            record[name] = {"passed": False, "error": str(error)[:300]}
            (folder / f"{name}.onnx").unlink(missing_ok=True)
            continue
        base = record.get("float32", figures)
        within = [
            (figures[key] - base[key]) / limit <= 1 for key, limit in tolerances.items() if np.isfinite(base[key])
        ]
        record[name] = {"passed": all(within), "cpu_ms": latency, **figures}
    for name in ("onnx", "onnx_int8"):
        if not record.get(name, {}).get("passed"):
            (folder / f"{name}.onnx").unlink(missing_ok=True)
    (folder / _RECORD).write_text(json.dumps(record, indent=1))
    if names:
        say("  " + ", ".join(f"{name} {'passed' if record[name]['passed'] else 'failed'}" for name in names))
    return {"runtimes": record}


def open_runtime(folder: Path, deployable: Deployable, wanted: str) -> tuple[Runtime, str]:
    """The runtime, and its name. `auto` is the fastest that passed its check and suits this machine."""
    if wanted not in RUNTIMES:
        raise InputError(f"Unknown runtime '{wanted}'. {suggest(wanted, RUNTIMES)}")
    try:
        record, device = dict(json.loads((folder / _RECORD).read_bytes())), choose_device()
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{folder / _RECORD} is missing or damaged: {error}") from None
    if wanted == "auto":
        passed = [name for name in RUNTIMES if record.get(name, {}).get("passed") and _usable(name, device)]
        if device.type == "cuda":
            wanted = "bfloat16" if "bfloat16" in passed else "float32"
        else:
            wanted = min(passed, key=lambda name: record[name]["cpu_ms"], default="float32")
    if wanted == "onnx_int8" and not record.get(wanted, {}).get("passed"):
        raise InputError(
            f"This model has no 8-bit form that passed the check on validation data. See {folder / _RECORD}."
        )
    if wanted == "onnx" and not (folder / "onnx.onnx").exists():
        with tempfile.TemporaryDirectory() as scratch:
            export_onnx(deployable, Path(scratch) / "onnx.onnx")
            return _start(wanted, Path(scratch), deployable, device), wanted
    return _start(wanted, folder, deployable, device), wanted
