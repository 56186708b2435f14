"""The ways to run a deployed network. All take arrays, or their own earlier outputs, and return a list."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from gazeflow.errors import InputError
from gazeflow.progress import say
from gazeflow.threads import cores


@dataclass(frozen=True)
class Deployable:
    """A stored network, with what export needs to know of it."""

    build: Callable[[], nn.Module]
    example: dict[str, np.ndarray]
    """Inputs by name."""
    outputs: list[str]
    metadata: dict[str, str]
    batched: bool
    """Whether the first axis of every input may have any size."""


class Runtime(Protocol):
    def __call__(self, *inputs: Any) -> list[Any]: ...

    def numpy(self, outputs: Sequence[Any]) -> list[np.ndarray]: ...


class TorchRuntime:
    """With `graphed`, a CUDA device replays the network as one CUDA graph, which needs inputs of fixed shapes."""

    def __init__(self, module: nn.Module, device: torch.device, dtype: torch.dtype, graphed: bool = False) -> None:
        self.module, self.device, self.dtype = module.eval().to(device, dtype), device, dtype
        self.graphed = graphed and device.type == "cuda"
        self._graph: Any = None

    def __call__(self, *inputs: Any) -> list[Any]:
        tensors = [
            torch.as_tensor(np.require(x, requirements=["C", "W"]) if isinstance(x, np.ndarray) else x) for x in inputs
        ]
        tensors = [x.to(self.device, self.dtype if x.is_floating_point() else x.dtype) for x in tensors]
        with torch.no_grad():
            if self.graphed and self._graph is None:
                try:
                    self._capture(tensors)
                except RuntimeError as error:
                    self.graphed = False
                    say(f"This network cannot be replayed as a CUDA graph, and will run more slowly: {error}")
            return self._replay(tensors) if self.graphed else list(self.module(*tensors))

    def numpy(self, outputs: Sequence[Any]) -> list[np.ndarray]:
        return [output.float().cpu().numpy() for output in outputs]

    def _capture(self, inputs: list[torch.Tensor]) -> None:
        self._inputs = [x.clone() for x in inputs]
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                self.module(*self._inputs)
        torch.cuda.current_stream().wait_stream(side)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._outputs = self.module(*self._inputs)

    def _replay(self, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        torch._foreach_copy_(self._inputs, inputs)
        self._graph.replay()
        # The next replay overwrites these, and a stream keeps several states.
        return [output.clone() for output in self._outputs]


def import_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except ImportError:
        raise InputError('This needs the `onnx` extra: pip install ".[onnx]"') from None
    onnxruntime.disable_telemetry_events()
    return onnxruntime


class OnnxRuntime:
    def __init__(self, path: Path) -> None:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(cores(), 8)
        options.log_severity_level = 3
        # Threads that spin between calls would starve the decoder and MediaPipe.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if not torch.cpu._is_vnni_supported():
            # The fast 8-bit kernels of such a CPU can saturate. The exact ones take twice as long.
            options.add_session_config_entry("session.x64quantprecision", "1")
        try:
            self.session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        except Exception as error:
            raise InputError(f"{path}: cannot load this model: {error}. `--runtime float32` does without it.") from None
        self.names = [each.name for each in self.session.get_inputs()]

    def __call__(self, *inputs: Any) -> list[Any]:
        return self.session.run(None, dict(zip(self.names, inputs, strict=True)))

    def numpy(self, outputs: Sequence[Any]) -> list[np.ndarray]:
        return list(outputs)
