"""The two hooks that a plugin can implement."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import pluggy

if TYPE_CHECKING:
    from gazeflow.plugin.component import Component

hookspec = pluggy.HookspecMarker("gazeflow")
hookimpl = pluggy.HookimplMarker("gazeflow")


@dataclass(frozen=True)
class Event:
    """Something that happened during a run."""

    kind: Literal["step_started", "epoch_finished", "step_finished", "run_finished"]
    source: str
    """The step's name and key, or the run folder."""
    values: Mapping[str, float] = field(default_factory=dict)
    """An epoch's losses, a step's `seconds`, or a run's metrics as `method/metric`."""
    epoch: int = 0


@hookspec
def gazeflow_components() -> "Iterable[type[Component]]":
    """Return the component classes that this plugin adds."""
    raise NotImplementedError


@hookspec
def gazeflow_event(event: Event) -> None:
    """Observe an event, in the process where it happens. Cached steps send none."""
