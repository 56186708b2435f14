"""Writes result folders whole or not at all, and never over anything unasked."""

import json
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

from gazeflow import __version__
from gazeflow.errors import InputError, RunError

FORMAT = 1
"""Of run folders and the models in them."""
PROVENANCE = "provenance.json"


def check_destination(out: Path | None, overwrite: bool) -> None:
    """Refuse a destination before the work starts, not after."""
    if out is None or not out.exists() or (out.is_dir() and not any(out.iterdir())):
        parent = next(folder for folder in (out or Path("runs/new")).absolute().parents if folder.exists())
        if not (parent.is_dir() and os.access(parent, os.W_OK)):
            raise InputError(f"Cannot write the results under {parent}. Choose another place with --out.")
        return
    try:
        ours = "gazeflow" in json.loads((out / PROVENANCE).read_bytes())
    except (OSError, ValueError, TypeError):
        ours = False
    if not ours:
        raise InputError(f"{out} exists, and gazeflow did not write it. Choose another --out.")
    if not overwrite:
        raise InputError(f"{out} already holds results. Choose another --out, or pass --overwrite to replace them.")


class Destination:
    """A folder being written. It appears under `final` only once it is complete."""

    final: Path

    def __init__(self, staging: Path) -> None:
        self.staging = staging
        self._copied: dict[tuple[int, int], Path] = {}

    def copy_results(self, source: Path, target: Path) -> None:
        """Copy a step's files, but for those whose names start with `_` or `.`."""
        target.mkdir(parents=True, exist_ok=True)
        for path in source.iterdir():
            if path.name[0] in "._":
                continue
            if path.is_dir():
                self.copy_results(path, target / path.name)
            else:
                self._copy(path, target / path.name)

    def _copy(self, source: Path, target: Path) -> None:
        # An ablation's variants share one frozen encoder. Its copies are linked to each other, never to the cache.
        stat = source.stat()
        try:
            os.link(self._copied[stat.st_dev, stat.st_ino], target)
        except (KeyError, OSError):
            self._copied[stat.st_dev, stat.st_ino] = Path(shutil.copyfile(source, target))


@contextmanager
def destination(out: Path | None, name: str, overwrite: bool) -> Iterator[Destination]:
    """Stage a folder, and move it to `out` or else to the first free of `runs/NAME`, `runs/NAME-2` and so on."""
    parent = out.absolute().parent if out else Path("runs")
    try:
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".gazeflow-partial-", dir=parent) as scratch:
            place = Destination(Path(scratch) / "new")
            place.staging.mkdir()
            yield place
            place.final = out or _claim(parent, name)
            if out:
                check_destination(out, overwrite)
            if place.final.exists() and not any(place.final.iterdir()) and place.final.samefile(Path.cwd()):
                for path in place.staging.iterdir():
                    path.rename(place.final / path.name)
                return
            if place.final.exists():
                place.final.resolve().rename(Path(scratch) / "old")
            place.staging.rename(place.final.resolve())
    except OSError as error:
        raise RunError(f"Cannot write the results under {parent}: {error}. The work is cached: run again.") from None


def _claim(parent: Path, name: str) -> Path:
    for number in count(1):
        try:
            (folder := parent / (name if number == 1 else f"{name}-{number}")).mkdir()
            return folder
        except FileExistsError:
            continue
    raise AssertionError


def write_provenance(folder: Path, **details: Any) -> None:
    record = {
        "format": FORMAT,
        "gazeflow": __version__,
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        "python": platform.python_version(),
        "platform": platform.platform(),
        **details,
    }
    (folder / PROVENANCE).write_text(json.dumps(record, indent=1))
