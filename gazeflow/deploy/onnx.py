"""ONNX export, checked against PyTorch, and quantisation to 8 bits."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from gazeflow.deploy.runtimes import Deployable, OnnxRuntime, Runtime, TorchRuntime, import_onnxruntime
from gazeflow.errors import InputError, RunError

TOLERANCE = 1e-3
_CHECKED_STEPS = 12


@contextmanager
def _quiet() -> Iterator[None]:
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
        with _quiet():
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


def quantise(source: Path, target: Path, examples: Sequence[dict[str, np.ndarray]]) -> None:
    """With `examples`, convolutions get fixed ranges measured on them. Without, matrix products find their own."""
    import_onnxruntime()
    from onnxruntime import quantization

    with _quiet():
        if not examples:
            quantization.quantize_dynamic(source, target, ["MatMul", "Gemm"], per_channel=True)
            return
        feeds = iter(examples)
        quantization.quantize_static(
            source,
            target,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            nodes_to_quantize=_backbone_nodes(source),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )


def _backbone_nodes(path: Path) -> list[str]:
    """From the first convolution to the pooling after the last. The heads are cheap, and 8 bits would show there."""
    import onnx

    nodes = list(onnx.load(path).graph.node)
    convolutions = [place for place, node in enumerate(nodes) if node.op_type == "Conv"] or [0]
    pools = (place for place, node in enumerate(nodes) if node.op_type in ("ReduceMean", "GlobalAveragePool"))
    end = next((place for place in pools if place > convolutions[-1]), convolutions[-1] + 1)
    return [node.name for node in nodes[convolutions[0] : end]]
