"""The contract of a runtime."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import AfterValidator

from gazeflow.plugin.component import Component

if TYPE_CHECKING:
    from gazeflow.runtimes.engines import Deployable, Engine, Examples


class Runtime(Component):
    """A way to run a stored network. A run checks it against float32 on validation data, and times it."""

    kind = "runtime"
    suffix: ClassVar[str] = ""
    """Of the file or folder that `prepare` writes into the model, which is named after the runtime."""
    accelerated: ClassVar[bool] = False
    """Whether it can use a GPU. If not, its `device` is always `cpu`."""
    needs_examples: ClassVar[bool] = False
    """If so, only a run can prepare it. Any other is also prepared on demand, with no examples."""

    def usable(self, device: str) -> bool:
        """Whether this machine has the libraries and the hardware for it. `device` is `cpu`, `cuda` or `mps`."""
        return True

    def prepare(self, path: Path, deployable: "Deployable", examples: "Examples") -> None:
        """Write what `start` needs, if anything, at `path`. `examples` are inputs from the training data."""

    @abstractmethod
    def start(self, path: Path, deployable: "Deployable", device: str) -> "Engine":
        """Load the network. `path` may be gone once this returns."""


def _one_of_each_name(runtimes: list[Runtime]) -> list[Runtime]:
    by_name: dict[str, Runtime] = {}
    for runtime in runtimes:
        if by_name.setdefault(runtime.name, runtime) != runtime:
            raise ValueError(f"'{runtime.name}' is listed twice")
    return list(by_name.values())


FastPaths = Annotated[list[Runtime], AfterValidator(_one_of_each_name)]
