"""A process that builds one step for a local or Slurm executor."""

import os
import pickle
import sys
import threading
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gazeflow.errors import InputError, RunError
from gazeflow.graph.build import build
from gazeflow.graph.cache import Cache
from gazeflow.graph.step import Step
from gazeflow.plugin.registry import registry


class Job:
    """A step on its way from the process that planned it to a worker. It is never stored in a cache entry."""

    def __init__(self, step: Step, cache: Cache) -> None:
        self.plugin_files: Sequence[Path] = registry().files
        self.cache = cache
        # Packed apart, because the plugin files must be loaded before their classes can be unpacked.
        self.step = pickle.dumps(step)

    def __call__(self, rank: int) -> Exception | None:
        """Build the step, and return its failure if it has one."""
        os.environ["GAZEFLOW_WORKER"] = "1"
        try:
            registry().use_files(self.plugin_files)
            step = pickle.loads(self.step)
            if replace(step).identity["code"] != step.identity["code"]:
                raise RunError(f"The code behind step {step.name} was edited after this run began. Run again.")
            build(step, self.cache, rank)
        except (InputError, RunError) as error:
            return error
        except Exception:
            return RunError(f"A worker failed:\n{traceback.format_exc()}")
        return None


def _exit_with_parent() -> None:
    # The parent holds this pipe open for as long as it lives, even if it is killed without warning.
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    job: Job = pickle.load(sys.stdin.buffer)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    pickle.dump(job(int(os.environ["RANK"])), answers)
    answers.flush()
    sys.stderr.flush()
    os._exit(0)
