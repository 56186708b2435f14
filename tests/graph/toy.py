"""Steps that take no time, and log each call."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from gazeflow.errors import warn
from gazeflow.graph.cache import Cache
from gazeflow.graph.step import Step


class Pair(NamedTuple):
    first: object
    second: object = None


def write(out, text, note=""):
    (out / "text").write_text(text)


def extend(out, source, log, suffix):
    with Path(log).open("a") as file:
        file.write(suffix)
    (out / "text").write_text((source / "text").read_text() + suffix)


def gather(out, pair):
    inner, by_name = pair.first[0], pair.second
    texts = [(folder / "text").read_text() for folder in (*inner.first, by_name["last"])]
    (out / "text").write_text(json.dumps([texts, inner.second]))


def chain(text="a", note="", cutoff=True, last="c"):
    """`note` changes the first step's key, and not its output."""
    log = str(Path("calls").resolve())
    step = Step("source", f"{__name__}:write", {"text": text, "note": note}, cutoff=cutoff)
    for name, suffix in (("middle", "b"), ("last", last)):
        step = Step(name, f"{__name__}:extend", {"log": log, "suffix": suffix}, {"source": step})
    return step


def exhaust(out, library):
    import numpy as np

    if library == "torch":
        import torch

        torch.empty(2**58)
    np.empty(2**58)


def complain(out):
    warn("the labels look odd")


def look_around(out, compute=None):
    no_input = os.path.samestat(os.fstat(0), Path(os.devnull).stat())
    (out / "seen.json").write_text(json.dumps({**os.environ, "no_input": no_input, "pid": os.getpid()}))


def lookout(name, compute=None, trains=None):
    """A step that records its process's environment."""
    return Step(name, f"{__name__}:look_around", {"compute": compute}, trains=trains)


def seen_by(step):
    return json.loads((Cache().folder(step) / "seen.json").read_text())
