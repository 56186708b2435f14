"""Runs a model over a source, into a table and an overlay."""

import time
from array import array
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from gazeflow.errors import InputError
from gazeflow.predict.predictor import Predictor, Request
from gazeflow.predict.sources import Source
from gazeflow.predict.writers import OverlayWriter, TableWriter, staged
from gazeflow.progress import say, track


def predict(
    predictor: Predictor, source: Source, request: Request, out: Path, overlay: Path | None, overwrite: bool
) -> str:
    """Returns a line that says what was done."""
    if len({path.resolve() for path in (source.path, out, overlay) if path}) < 2 + bool(overlay):
        raise InputError("The input, --out and --overlay must be three different files")
    columns = {"source": str, "frame": int, "time": float, **predictor.columns(request)}
    columns |= {"problem": str} if source.kind == "folder" else {}
    with ExitStack() as stack:
        table = TableWriter(stack.enter_context(staged(out, overwrite)), columns)
        drawing = OverlayWriter(stack.enter_context(staged(overlay, overwrite)), source) if overlay else None
        say(
            f"Runtime: {predictor.runtime}."
            + " `--runtime float32` gives the evaluation's exact numbers." * (predictor.runtime != "float32")
        )
        milliseconds, started = array("f"), time.perf_counter()
        try:
            for annotated in track(
                predictor.annotate(source, request), "predicting", len(source.files) or source.limit
            ):
                milliseconds.append(1000 * (time.perf_counter() - started))
                frame = annotated.frame
                for row in annotated.rows:
                    table.write({"source": frame.name, "frame": frame.number, "time": frame.time_s, **row})
                if drawing:
                    drawing.write(annotated)
                started = time.perf_counter()
        except KeyboardInterrupt:
            # This is how a camera is stopped. Half of a file's results must not pass for all of them.
            if source.kind != "camera":
                raise
        for (name, number), problem in source.unreadable.items():
            say(f"warning: {problem}")
            table.write({"source": name, "frame": number, "problem": "unreadable image"})
        if not milliseconds:
            raise InputError(f"{source.path}: no frame could be read")
        table.close()
        if drawing:
            drawing.close()
    if len(milliseconds) == 1:
        return f"1 frame to {out}."
    # The first frame also pays for starting up.
    median, slow = np.percentile(milliseconds[1:], [50, 95])
    return f"{len(milliseconds):,} frames to {out}, in {median:.1f} ms each (median; 95th percentile {slow:.1f} ms)."
