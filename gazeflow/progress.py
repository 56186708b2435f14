"""Progress and notices, on stderr: a bar on a terminal, an occasional line in a log."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
_SECONDS_BETWEEN_LINES = 20


def printable(text: str) -> str:
    """Text without the control characters that would command a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def bar(label: str, total: int | None, done: int = 0) -> Iterator[Callable[[str], None]]:
    """Yield a function that counts one more unit of work, and takes a note to show beside the count."""
    # Workers share their parent's terminal, where several bars would overwrite each other.
    if sys.stderr.isatty() and "GAZEFLOW_WORKER" not in os.environ:
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.TextColumn("  {task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        ) as display:
            task = display.add_task(label, total=total, completed=done)
            yield lambda note: display.update(task, advance=1, description=f"{label} {note}")
        return
    last = time.monotonic()

    def advance(note: str) -> None:
        nonlocal done, last
        done += 1
        if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            say(f"  {label} {done}{f'/{total}' if total else ''} {note}")

    yield advance


def track(items: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    with bar(label, total) as advance:
        for item in items:
            yield item
            advance("")
