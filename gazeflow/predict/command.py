"""Runs a model over a source, into a table and an overlay."""

import math
import tempfile
import time
from array import array
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
import polars as pl

from gazeflow.errors import InputError, warn
from gazeflow.predict.predictor import Annotated, Predictor, Request
from gazeflow.predict.sources import NOT_AN_IMAGE, Source
from gazeflow.predict.writers import OverlayWriter, Rows, keep_as_partial, staged
from gazeflow.progress import say, track

_RANGES = {
    "max_error": (0, math.inf, "0 or more"),
    "keep": (math.ulp(0), 1, "above 0 and at most 1"),
    "fps": (0.001, 100_000, "from 0.001 to 100,000"),
}


def table(predictor: Predictor, source: Source, request: Request) -> pl.DataFrame:
    """The rows that `predict` would write."""
    with _job(predictor, source, request) as job:
        for _ in job.answers():
            pass
        job.finish()
        return job.rows.scan().collect()


def predict(
    predictor: Predictor, source: Source, request: Request, out: Path, overlay: Path | None, overwrite: bool
) -> str:
    """Returns a line that says what was done. If it is stopped part way, a note on the exception says what is kept."""
    paths = [path.resolve() for path in (source.path, out, overlay) if path]
    if len(set(paths)) < len(paths):
        raise InputError("The input, --out and --overlay must be three different files")
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out must end in .csv or .parquet, and is {out.name}")
    # An earlier table that lies among the images is no input.
    source.problems = {key: each for key, each in source.problems.items() if each.path.resolve() != out.resolve()}
    with ExitStack() as stack:
        job = stack.enter_context(_job(predictor, source, request))
        written = stack.enter_context(staged(out, overwrite))
        drawing = OverlayWriter(stack.enter_context(staged(overlay, overwrite)), source) if overlay else None
        advice = "" if predictor.runtime == "float32" else " `--runtime float32` gives the evaluation's exact numbers."
        say(f"Runtime: {predictor.runtime}.{advice}")
        try:
            # Ctrl-C is how a camera is stopped. Half of a file's results must not pass for all of them.
            with suppress(KeyboardInterrupt) if source.kind == "camera" else nullcontext():
                for annotated in track(job.answers(), "predicting", source.length):
                    if drawing:
                        drawing.write(annotated)
            job.save(written)
            if drawing:
                drawing.close()
        except BaseException as error:
            if job.milliseconds:
                job.save(written)
                error.add_note(f"The rows of the first {job.frames} are kept in {keep_as_partial(written, out)}.")
                if drawing:
                    drawing.close()
                if overlay and drawing and drawing.path.exists():
                    error.add_note(f"The overlay so far is kept in {keep_as_partial(drawing.path, overlay)}.")
            elif isinstance(error, KeyboardInterrupt):
                error.add_note("No frame had been answered, so nothing was written.")
            raise
    if len(job.milliseconds) == 1:
        return f"1 frame to {out}."
    # The first frame also pays for starting up.
    median, slow = np.percentile(job.milliseconds[1:], [50, 95])
    return f"{job.frames} to {out}, in {median:.1f} ms each (median; 95th percentile {slow:.1f} ms)."


class _Job:
    """One pass of a model over a source, and the rows that it has given so far."""

    def __init__(self, predictor: Predictor, source: Source, request: Request, scratch: Path) -> None:
        _check_numbers(request)
        source.fps = request.fps or source.fps
        self.predictor, self.source, self.request = predictor, source, request
        columns = {"source": str, "frame": int, "time": float, **predictor.columns(request)}
        self.rows = Rows(columns | ({"problem": str} if source.several_images else {}), scratch)
        self.milliseconds = array("f")
        self._finished = False

    @property
    def frames(self) -> str:
        return "frame" if len(self.milliseconds) == 1 else f"{len(self.milliseconds):,} frames"

    def answers(self) -> Iterator[Annotated]:
        started = time.perf_counter()
        for annotated in self.predictor.annotate(self.source, self.request):
            frame, taken_s = annotated.frame, time.perf_counter() - started
            place = {"source": frame.name, "frame": frame.number, "time": frame.time_s}
            self.rows.add(place | row for row in annotated.rows)
            self.milliseconds.append(1000 * taken_s)
            yield annotated
            started = time.perf_counter()

    def save(self, path: Path) -> None:
        self.finish()
        self.rows.save(path)

    def finish(self) -> None:
        """Give each file that had no answer its row."""
        if self._finished:
            return
        self._finished = True
        problems = list(self.source.problems.values())
        self.rows.add({"source": each.name, "frame": each.number, "problem": each.reason} for each in problems)
        for problem in problems:
            if problem.detail:
                warn(problem.detail)
        if others := [each.name for each in problems if each.reason == NOT_AN_IMAGE]:
            warn(f"Files that are not images get only a `problem` row: {len(others):,}, such as {others[0]}")
        if not self.milliseconds:
            raise InputError(f"{self.source.path or 'The batch'}: no frame could be read")


@contextmanager
def _job(predictor: Predictor, source: Source, request: Request) -> Iterator[_Job]:
    with tempfile.TemporaryDirectory(prefix="gazeflow-rows-") as scratch:
        yield _Job(predictor, source, request, Path(scratch))


def _check_numbers(request: Request) -> None:
    for name, (low, high, allowed) in _RANGES.items():
        # NaN fails every comparison, so it must be asked to lie inside, and not to lie outside.
        if (value := getattr(request, name)) is not None and not low <= value <= high:
            raise InputError(f"--{name.replace('_', '-')} must be {allowed}, not {value}")
