"""What `gazeflow predict` and `gazeflow export` need of a loaded model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from gazeflow.predict.sources import Source
    from gazeflow.runtimes.engines import Deployable, Runtime


class Frame(NamedTuple):
    name: str
    number: int
    time_s: float | None
    """None for a still image."""
    pixels: np.ndarray


class Annotated(NamedTuple):
    frame: Frame
    rows: Iterable[dict[str, Any]]
    draw: Callable[[], np.ndarray]


@dataclass(frozen=True)
class Request:
    """The options of `gazeflow predict`."""

    max_error: float | None = None
    keep: float | None = None
    explain: bool = False
    calibration: Path | None = None
    crops: bool | None = None
    fps: float | None = None


class Predictor(ABC):
    """A stored model. Its network is loaded on first use."""

    def __init__(self, folder: Path, deployable: "Deployable", runtime: str) -> None:
        self.folder, self.deployable, self._wanted = folder, deployable, runtime

    @cached_property
    def _opened(self) -> "tuple[Runtime, str]":
        from gazeflow.runtimes.choose import open_runtime

        return open_runtime(self.folder, self.deployable, self._wanted)

    @property
    def network(self) -> "Runtime":
        return self._opened[0]

    @property
    def runtime(self) -> str:
        """The name of the runtime in use."""
        return self._opened[1]

    def export(self, path: str | Path) -> float:
        """Write ONNX, and return the largest difference between its outputs and PyTorch's."""
        from gazeflow.runtimes.export import export_onnx

        return export_onnx(self.deployable, Path(path))

    @abstractmethod
    def columns(self, request: Request) -> dict[str, type]:
        """The name and Python type of each value in a row."""

    @abstractmethod
    def annotate(self, source: "Source", request: Request) -> Iterator[Annotated]:
        """Each frame's rows, and a function that draws them."""
