"""ONNX export, checked against PyTorch."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from gazeflow.errors import InputError, RunError
from gazeflow.runtimes.engines import Deployable, OnnxRuntime, Runtime, TorchRuntime, import_onnxruntime

TOLERANCE = 1e-3
_CHECKED_STEPS = 12


@contextmanager
def quiet() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def export_onnx(deployable: Deployable, path: Path) -> float:
    """Write the network, and return the largest difference between its outputs and PyTorch's."""
    import_onnxruntime()
    module = deployable.build()
    example = deployable.example
    batch = {0: torch.export.Dim("batch")}
    try:
        with quiet():
            program = torch.onnx.export(
                module,
                tuple(torch.from_numpy(array) for array in example.values()),
                input_names=list(example),
                output_names=deployable.outputs,
                dynamic_shapes=tuple(batch for _ in example) if deployable.batched else None,
                dynamo=True,
                verbose=False,
            )
    except ImportError:
        raise InputError('Export needs the `onnx` extra: pip install ".[onnx]"') from None
    except torch.onnx.OnnxExporterError as error:
        raise RunError(f"PyTorch cannot export this network: {str(error.__cause__ or error)[:600]}") from None
    assert program is not None
    for node in program.model.graph.all_nodes():
        # The exporter notes each node's source line, with the paths of this machine.
        node.metadata_props.clear()
    program.model.metadata_props.update(deployable.metadata)
    program.save(path, external_data=False)
    runtimes = OnnxRuntime(path), TorchRuntime(module, torch.device("cpu"), torch.float32)
    difference = max(_differences(runtimes, list(example.values()), deployable.batched))
    if not difference <= TOLERANCE:
        raise RunError(f"The ONNX model differs from PyTorch by {difference:.2g}, and the limit is {TOLERANCE}")
    return difference


def _differences(runtimes: Sequence[Runtime], example: list[np.ndarray], batched: bool) -> Iterator[float]:
    """At other batch sizes, or over several steps of a stream."""
    first, *state = example
    states = [state, state]
    for step in range(3 if batched else _CHECKED_STEPS):
        pixels = np.roll(first, 5 * step, -2)
        pixels = np.resize(pixels, (2 * step + 1, *first.shape[1:])) if batched else pixels
        outputs = [runtime.numpy(runtime(pixels, *own)) for runtime, own in zip(runtimes, states, strict=True)]
        states = [each[len(each) - len(state) :] for each in outputs]
        for ours, theirs in zip(*outputs, strict=True):
            yield float(np.nan_to_num(np.abs(ours - theirs), nan=np.inf).max(initial=0))
