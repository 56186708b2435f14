"""A process that builds steps for a local or Slurm executor."""

import os
import pickle
import sys
import threading
import traceback
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO

from gazeflow.errors import GazeflowWarning, InputError, RunError, warn
from gazeflow.graph.build import build
from gazeflow.graph.cache import Cache
from gazeflow.graph.step import Step
from gazeflow.plugin.options import Options, walk
from gazeflow.plugin.registry import registry


def _importable(cls: type) -> bool:
    return cls.__module__ != "__main__" and "<locals>" not in cls.__qualname__


def local_classes(step: Step) -> list[type]:
    """Those among its options that a worker could not import."""
    return [type(value) for value in walk(step.options) if isinstance(value, Options) and not _importable(type(value))]


def check_portable(step: Step) -> None:
    if classes := local_classes(step):
        raise InputError(
            f"Step {step.name} runs in a worker process, which cannot import {classes[0].__name__} from a script, "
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


def _listen(parent: BinaryIO, jobs: "SimpleQueue[Job]") -> None:
    # The parent holds this pipe open for as long as it lives, even if it is killed without warning.
    try:
        while True:
            jobs.put(pickle.load(parent))
    finally:
        os._exit(1)


def main() -> None:
    answers, jobs = os.fdopen(os.dup(1), "wb"), SimpleQueue[Job]()
    os.dup2(2, 1)
    # On Windows, loading a library such as SciPy's BLAS hangs while another thread waits on standard input.
    parent = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_listen, args=[parent, jobs], daemon=True).start()
    while job := jobs.get():
        with warnings.catch_warnings():
            outcome = job(int(os.environ["RANK"]))
        sys.stderr.flush()
        pickle.dump(outcome, answers)
        answers.flush()
