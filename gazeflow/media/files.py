"""The files that a user means by a folder."""

from collections import deque
from pathlib import Path

from gazeflow.errors import InputError, warn


def files_under(folder: Path) -> list[Path]:
    """Every file at any depth, sorted, but for hidden files and those in hidden folders.

    Linked folders are followed. A folder that can be reached in two ways is listed once, under its own name if that
    lies in `folder`. A broken link is listed, so that whoever reads it can say that it is missing.
    """
    files: list[Path] = []
    seen, waiting = set(folder.resolve().parents), deque([folder])
    while waiting:
        here = waiting.popleft()
        if here.resolve() in seen:
            continue
        seen.add(here.resolve())
        try:
            for path in sorted(here.iterdir()):
                if path.name.startswith("."):
                    continue
                if path.is_dir() and path.is_symlink():
                    waiting.append(path)
                elif path.is_dir():
                    waiting.appendleft(path)
                elif path.is_file() or not path.exists():
                    files.append(path)
        except OSError as error:
            if here == folder:
                raise InputError(f"{folder}: {error.strerror}") from None
            warn(f"{here} is left out: {error.strerror}")
    return sorted(files)
