"""The failures that reach users as a message instead of a traceback."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Something that the user gave is wrong: a spec, a data file, a plugin. The CLI exits with 2."""


class RunError(Exception):
    """The input was fine and the work failed: a full disk, a dead worker, a diverged loss. The CLI exits with 1."""


class GazeflowWarning(UserWarning):
    """The work went on, and its result may not be what the user expects. The CLI prints it."""


def warn(text: str) -> None:
    warnings.warn(text, GazeflowWarning, stacklevel=2)


def suggest(name: object, choices: Iterable[str], advice: str = "") -> str:
    """Name the choice nearest to a mistyped name. If none is near, name them all and add `advice`."""
    known = sorted(choices)
    nearest = get_close_matches(str(name).lower(), known, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    listed = f"Choose from: {', '.join(known)}." if known else "There are none to choose from."
    return f"{listed} {advice}".rstrip()
