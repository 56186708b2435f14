"""Runs a model over a source, into a table, a stream, an overlay, events or a window."""

import math
import tempfile
import time
from array import array
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from gazeflow.errors import InputError, warn
from gazeflow.media.window import Window
from gazeflow.predict.arrays import ArrayWriter
from gazeflow.predict.events import event_columns
from gazeflow.predict.predictor import Annotated, Predictor, Request
from gazeflow.predict.sources import NOT_AN_IMAGE, Source
from gazeflow.predict.writers import Lines, OverlayWriter, Rows, keep_as_partial, save_table, staged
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


def events_table(predictor: Predictor, source: Source, request: Request) -> pl.DataFrame:
    """The events that the request has gathered."""
    signal = predictor.signal(request)
    assert signal
    named: dict[str, type] = {"source": str} if source.videos else {}
    events = pl.DataFrame(request.events, schema=named | event_columns(signal)).fill_nan(None)
    return events.sort(*named, "start", "track", "end")


class Outputs(NamedTuple):
    out: Path | None = None
    """The table. `-` prints JSON lines, and an `.npz` adds the model's heatmaps."""
    overlay: Path | None = None
    events: Path | None = None
    show: bool = False
    overwrite: bool = False

    @property
    def streams(self) -> bool:
        return self.out == Path("-")

    @property
    def packs(self) -> bool:
        return bool(self.out and self.out.suffix.lower() == ".npz")

    def check(self, predictor: Predictor, source: Source) -> None:
        paths = [path.resolve() for path in (source.path, self.out, self.overlay, self.events) if path]
        if len(set(paths)) < len(paths):
            raise InputError("The input, --out, --overlay and --events must be different files")
        if self.packs and not predictor.has_arrays:
            raise InputError("An .npz holds heatmaps, and this model gives none. --out must end in .csv or .parquet.")
        for option, path in (("--out", None if self.streams or self.packs else self.out), ("--events", self.events)):
            if path and path.suffix.lower() not in (".csv", ".parquet"):
                raise InputError(f"{option} must end in .csv or .parquet, and is {path.name}")
        # An earlier table that lies among the images is no input.
        source.problems = {key: each for key, each in source.problems.items() if each.path.resolve() not in paths}


def predict(predictor: Predictor, source: Source, request: Request, outputs: Outputs) -> str:
    """Returns a line that says what was done. If it is stopped part way, a note on the exception says what is kept."""
    outputs.check(predictor, source)
    request = replace(request, events=[] if outputs.events else None)
    targets = {"rows": None if outputs.streams else outputs.out, "events": outputs.events, "overlay": outputs.overlay}
    with ExitStack() as stack:
        job = stack.enter_context(_job(predictor, source, request, outputs.streams))
        paths = {name: stack.enter_context(staged(path, outputs.overwrite)) for name, path in targets.items() if path}
        drawing = OverlayWriter(paths["overlay"], source) if outputs.overlay else None
        arrays = stack.enter_context(closing(ArrayWriter(paths["rows"]))) if outputs.packs else None
        window = stack.enter_context(closing(Window("gazeflow"))) if outputs.show else None
        advice = "" if predictor.runtime == "float32" else " `--runtime float32` gives the evaluation's exact numbers."
        say(f"Runtime: {predictor.runtime}.{advice}")

        def save() -> None:
            job.finish()
            if arrays:
                arrays.save(job.rows.scan())
            elif "rows" in paths:
                job.rows.save(paths["rows"])
            if "events" in paths:
                save_table(events_table(predictor, source, request).lazy(), paths["events"])
            if drawing:
                drawing.close()

        try:
            _play(job, arrays, drawing, window)
            save()
        except BaseException as error:
            if job.milliseconds:
                save()
                for name, path in paths.items():
                    if path.exists() and (target := targets[name]):
                        kept = keep_as_partial(path, target)
                        verb = "is" if name == "overlay" else "are"
                        error.add_note(f"The {name} of the first {job.frames} {verb} kept in {kept}.")
            elif isinstance(error, KeyboardInterrupt):
                error.add_note("No frame had been answered, so nothing was written.")
            raise
    written = " and ".join(str(path) for path in targets.values() if path)
    done = f"{len(job.milliseconds):,} frame{'s' * (len(job.milliseconds) > 1)}{f' to {written}' if written else ''}"
    if len(job.milliseconds) == 1:
        return f"{done}."
    # The first frame also pays for starting up.
    if source.kind != "camera":
        # A file's frames are answered several at a time, so no one frame has a time of its own.
        return f"{done}, in {np.mean(job.milliseconds[1:]):.1f} ms each."
    median, slow = np.percentile(job.milliseconds[1:], [50, 95])
    return f"{done}, in {median:.1f} ms each (median; 95th percentile {slow:.1f} ms)."


def _play(job: "_Job", arrays: ArrayWriter | None, drawing: OverlayWriter | None, window: Window | None) -> None:
    """Ctrl-C or closing the window is how a camera is stopped. Half of a file's results must not pass for all."""
    source, began = job.source, None
    with suppress(KeyboardInterrupt) if source.kind == "camera" else nullcontext(), closing(job.answers()) as answers:
        for annotated in track(answers, "predicting", source.length):
            if arrays:
                arrays.add(job.predictor.arrays(annotated.samples[0]))
            drawn = annotated.draw() if drawing or window else annotated.frame.pixels
            if drawing:
                drawing.write(annotated, drawn)
            if window:
                if source.kind != "camera" and (due := annotated.frame.time_s) is not None:
                    began = began if began and annotated.frame.number else time.monotonic() - due
                    time.sleep(min(max(began + due - time.monotonic(), 0), 1))
                window.show(drawn)
                if window.closed:
                    raise KeyboardInterrupt
    if window and source.kind == "image":
        window.wait()


class _Job:
    """One pass of a model over a source, and the rows that it has given so far."""

    def __init__(self, predictor: Predictor, source: Source, request: Request, scratch: Path, streams: bool) -> None:
        _check_numbers(request)
        source.fps = request.fps or source.fps
        self.predictor, self.source, self.request = predictor, source, request
        columns = {"source": str, "frame": int, "time": float, **predictor.columns(request)}
        columns |= {"problem": str} if source.several_images or source.videos else {}
        self.rows = Rows(columns, scratch)
        self._add = Lines(columns).add if streams else self.rows.add
        self.milliseconds = array("f")
        self._finished = False

    @property
    def frames(self) -> str:
        return "frame" if len(self.milliseconds) == 1 else f"{len(self.milliseconds):,} frames"

    def answers(self) -> Generator[Annotated, None, None]:
        started = time.perf_counter()
        for annotated in self.predictor.annotate(self.source, self.request):
            frame, taken_s = annotated.frame, time.perf_counter() - started
            place = {"source": frame.name, "frame": frame.number, "time": frame.time_s}
            self._add(place | row for row in annotated.rows)
            self.milliseconds.append(1000 * taken_s)
            yield annotated
            started = time.perf_counter()

    def finish(self) -> None:
        """Give each file that had no answer its row."""
        if self._finished:
            return
        self._finished = True
        problems = list(self.source.problems.values())
        self._add({"source": each.name, "frame": each.number, "problem": each.reason} for each in problems)
        for problem in problems:
            if problem.detail:
                warn(problem.detail)
        if others := [each.name for each in problems if each.reason == NOT_AN_IMAGE]:
            warn(f"Files that are not images get only a `problem` row: {len(others):,}, such as {others[0]}")
        if not self.milliseconds:
            raise InputError(f"{self.source.path or 'The batch'}: no frame could be read")


@contextmanager
def _job(predictor: Predictor, source: Source, request: Request, streams: bool = False) -> Iterator[_Job]:
    with tempfile.TemporaryDirectory(prefix="gazeflow-rows-") as scratch:
        yield _Job(predictor, source, request, Path(scratch), streams)


def _check_numbers(request: Request) -> None:
    for name, (low, high, allowed) in _RANGES.items():
        # NaN fails every comparison, so it must be asked to lie inside, and not to lie outside.
        if (value := getattr(request, name)) is not None and not low <= value <= high:
            raise InputError(f"--{name.replace('_', '-')} must be {allowed}, not {value}")
