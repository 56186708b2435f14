"""A process that builds one step for a local or Slurm executor."""

import os
import pickle
import sys
import threading
import traceback
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gazeflow.errors import GazeflowWarning, InputError, RunError, warn
from gazeflow.graph.build import build
from gazeflow.graph.cache import Cache
from gazeflow.graph.step import Step
from gazeflow.plugin.options import Options, walk
from gazeflow.plugin.registry import registry


def _importable(cls: type) -> bool:
    return cls.__module__ != "__main__" and "<locals>" not in cls.__qualname__


def check_portable(step: Step) -> None:
    """Stop if a worker could not be given the step."""
    for value in walk(step.options):
        if isinstance(value, Options) and not _importable(type(value)):
            raise InputError(
                f"Step {step.name} runs in a worker process, which cannot import {type(value).__name__} from a script, "
                "a notebook or a function. Move the class to a module or a plugin file."
            )


@dataclass
class Outcome:
    failure: Exception | None = None
    warnings: list[str] = field(default_factory=list)

    def deliver(self) -> None:
        """Warn and raise in the process that planned the step."""
        for text in self.warnings:
            warn(text)
        if self.failure:
            raise self.failure


class Job:
    """A step on its way from the process that planned it to a worker. It is never stored in a cache entry."""

    def __init__(self, step: Step, cache: Cache) -> None:
        self.plugin_files: Sequence[Path] = registry().files
        self.cache = cache
        # Packed apart, because the plugin files must be loaded before their classes can be unpacked.
        self.step = pickle.dumps((step, list(filter(_importable, registry().objects))))

    def __call__(self, rank: int) -> Outcome:
        os.environ["GAZEFLOW_WORKER"] = "1"
        # The planning process has already named the plugins that fail to load.
        with warnings.catch_warnings(action="ignore", category=GazeflowWarning):
            registry()
        outcome, show = Outcome(), warnings.showwarning

        def keep(message: Warning | str, category: type[Warning], *place: Any) -> None:
            if not issubclass(category, GazeflowWarning):
                show(message, category, *place)
            elif rank == 0:
                outcome.warnings.append(str(message))

        warnings.showwarning = keep  # type: ignore[assignment]
        try:
            self._build(rank)
        except (InputError, RunError) as error:
            outcome.failure = error
        except Exception:
            outcome.failure = RunError(f"A worker failed:\n{traceback.format_exc()}")
        return outcome

    def _build(self, rank: int) -> None:
        registry().use_files(self.plugin_files)
        step, registry().objects = pickle.loads(self.step)
        if replace(step).identity["code"] != step.identity["code"]:
            raise RunError(f"The code behind step {step.name} was edited after this run began. Run again.")
        build(step, self.cache, rank)


def _exit_with_parent(pipe: int) -> None:
    # The parent holds this pipe open for as long as it lives, even if it is killed without warning.
    os.read(pipe, 1)
    os._exit(1)


def main() -> None:
    job: Job = pickle.load(sys.stdin.buffer)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # On Windows, loading a library such as SciPy's BLAS hangs while another thread waits on standard input.
    from_parent = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_exit_with_parent, args=[from_parent], daemon=True).start()
    pickle.dump(job(int(os.environ["RANK"])), answers)
    answers.flush()
    sys.stderr.flush()
    os._exit(0)
