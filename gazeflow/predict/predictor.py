"""A loaded model: what `predict`, `export` and Python callers use."""

import json
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from gazeflow.errors import InputError, warn
from gazeflow.models.stored import StoredModel
from gazeflow.predict.events import Events
from gazeflow.predict.stages import Pipeline, Sample, Stage, columns_after
from gazeflow.predict.steady import Signal, Smooth

if TYPE_CHECKING:
    import polars as pl

    from gazeflow.predict.sources import Source
    from gazeflow.runs.single import Result
    from gazeflow.runtimes.engines import Deployable, Engine

Row = dict[str, Any]


class Frame(NamedTuple):
    name: str
    number: int
    time_s: float | None
    """None for a still image."""
    pixels: np.ndarray


class Annotated(NamedTuple):
    frame: Frame
    rows: Sequence[Row]
    draw: Callable[[], np.ndarray]
    samples: Sequence[Sample] = ()


@dataclass(frozen=True)
class Request:
    """The options of `gazeflow predict`."""

    max_error: float | None = None
    keep: float | None = None
    explain: bool = False
    calibration: Path | None = None
    crops: bool | None = None
    fps: float | None = None
    profile: Path | None = None
    smooth: bool = False
    events: list[Row] | None = None
    """A list to gather fixations, saccades and blinks in."""

    @classmethod
    def of(cls, **options: Any) -> "Request":
        """From a Python caller's options, whose paths may be text."""
        options |= {name: Path(options[name]) for name in ("calibration", "profile") if options.get(name)}
        return cls(**options)


class Predictor(ABC):
    """A stored model. Its network is loaded on first use. A recipe's subclass needs `own_columns` and `answerer`."""

    has_arrays: ClassVar[bool] = False
    """Whether it gives one sample a frame, with `arrays`."""

    def __init__(self, folder: Path, deployable: "Deployable", runtime: str) -> None:
        self.folder, self.deployable, self._wanted = folder, deployable, runtime

    @abstractmethod
    def own_columns(self, request: Request) -> dict[str, type]:
        """The name and Python type of each value in a sample, before any stage. Refuse options that do not apply."""

    @abstractmethod
    def answerer(self, source: "Source", request: Request) -> Callable[[Frame], list[Sample]]:
        """A function that is given each of the source's frames in turn, and runs `network` on it."""

    def sampled(self, source: "Source", request: Request) -> Iterator[tuple[Frame, list[Sample]]]:
        """Each frame with its samples. A recipe can override it to work on several frames at once."""
        answer = self.answerer(source, request)
        return ((frame, answer(frame)) for frame in source)

    def stages(self, request: Request) -> list[Stage]:
        """Those of the spec. A recipe adds its own for the request's options."""
        return [*self._stored_stages, *self.in_time(request)]

    def signal(self, request: Request) -> Signal | None:
        """The columns that hold the gaze, for smoothing and events."""
        return None

    def in_time(self, request: Request) -> list[Stage]:
        """The stages for `events` and `smooth`. Events come first, since they measure the jitter."""
        if request.events is None and not request.smooth:
            return []
        if not (signal := self.signal(request)):
            raise InputError("This model gives no gaze for --smooth or --events to follow")
        events = [] if request.events is None else [Events(signal=signal, found=request.events)]
        return [*events, *([Smooth(signal=signal)] if request.smooth else [])]

    def settle(self, source: "Source", request: Request) -> Request:
        """The request, with any option that depends on the whole input worked out."""
        return request

    def is_timed(self, source: "Source") -> bool:
        return source.timed

    def empty_row(self, frame: Frame, request: Request) -> Row:
        """For a frame without a sample."""
        return {}

    def concerns(self, values: Row) -> list[str]:
        """Why a sample was rejected without a limit being asked for, in words that follow a count."""
        return []

    def arrays(self, sample: Sample) -> dict[str, np.ndarray]:
        """What `--out FILE.npz` holds of a sample beside its row, if the model `has_arrays`."""
        return {}

    def draw(self, pixels: np.ndarray, rows: Sequence[Row], samples: Sequence[Sample]) -> np.ndarray:
        """The frame for `--overlay`."""
        return pixels

    @cached_property
    def _stored_stages(self) -> list[Stage]:
        return StoredModel.at(self.folder).stages()

    @cached_property
    def _opened(self) -> "tuple[Engine, str]":
        from gazeflow.runtimes.choose import open_runtime

        return open_runtime(self.folder, self.deployable, self._wanted)

    @property
    def network(self) -> "Engine":
        return self._opened[0]

    @property
    def runtime(self) -> str:
        """The name of the runtime in use."""
        return self._opened[1]

    def columns(self, request: Request) -> dict[str, type]:
        """The name and Python type of each value in a row."""
        return columns_after(self.stages(request), self.own_columns(request))

    def annotate(self, source: "Source", request: Request) -> Iterator[Annotated]:
        """Each frame's rows, and a function that draws them. It ends with a count of the answers not to be trusted."""
        if (request.smooth or request.events is not None) and not self.is_timed(source):
            raise InputError("--smooth and --events need a video, a camera, or a folder of frames with --fps")
        counts, total = Counter[str](), 0
        for annotated in self.answered(source, self.settle(source, request)):
            total += len(annotated.samples)
            counts.update(concern for sample in annotated.samples for concern in self.concerns(sample.values))
            yield annotated
        if counts:
            listed = ", ".join(f"{count:,} {concern}" for concern, count in counts.most_common())
            warn(f"Rejected, of {total:,}: {listed}. Each has its `reason`.")

    def answered(self, source: "Source", request: Request) -> Iterator[Annotated]:
        for part in source.parts():
            events = [] if request.events is None else request.events
            earlier = len(events)
            try:
                yield from self._answered(part, request)
            finally:
                for event in events[earlier:] if source.videos else ():
                    event["source"] = part.name

    def _answered(self, source: "Source", request: Request) -> Iterator[Annotated]:
        """A frame waits here until its samples have settled."""
        pipeline = Pipeline(self.stages(request))
        waiting: deque[tuple[Frame, list[Sample]]] = deque()

        def ready() -> Iterator[Annotated]:
            while waiting and all(sample.settled for sample in waiting[0][1]):
                frame, samples = waiting.popleft()
                rows = [sample.values for sample in samples] or [self.empty_row(frame, request)]
                yield Annotated(frame, rows, partial(self.draw, frame.pixels, rows, samples), samples)

        try:
            for frame, samples in self.sampled(source, request):
                waiting.append((frame, samples))
                pipeline.push(samples, samples[0].time_s if samples else frame.time_s)
                yield from ready()
        except (KeyboardInterrupt, GeneratorExit):
            # The events under way end here. A stage that was stopped in mid-step may have lost its sample.
            with suppress(InputError):
                pipeline.finish()
            raise
        pipeline.finish()
        yield from ready()

    def table(self, source: Any, *, frames: int | None = None, **options: Any) -> "pl.DataFrame":
        """What `gazeflow predict` would write, for a path, an image or a batch of images, with its options."""
        from gazeflow.predict.command import table
        from gazeflow.predict.sources import Source

        return table(self, Source(source, frames), Request.of(**options))

    def events(self, source: Any, *, frames: int | None = None, **options: Any) -> "pl.DataFrame":
        """What `gazeflow predict --events` would write."""
        from gazeflow.predict.command import events_table, table
        from gazeflow.predict.sources import Source

        opened, request = Source(source, frames), Request.of(events=[], **options)
        table(self, opened, request)
        return events_table(self, opened, request)

    def evaluate(self, data: Any, **options: Any) -> "Result":
        """As `gazeflow evaluate`: `data` is a table or a spec, and the options are those of `gazeflow.run`."""
        from gazeflow.plugin.registry import registry
        from gazeflow.runs.evaluation import evaluate

        return evaluate(self.folder, data, **{"plugins": registry().files, **options})

    def export(self, path: str | Path) -> float:
        """Write ONNX, and return the largest difference between its outputs and PyTorch's."""
        from gazeflow.runtimes.export import export_onnx

        metadata = dict(self.deployable.metadata)
        if self._stored_stages:
            stages = json.dumps([stage.as_dict() for stage in self._stored_stages])
            metadata["stages"] = f"These follow the network in gazeflow, and are not in this graph: {stages}"
        return export_onnx(replace(self.deployable, metadata=metadata), Path(path))
