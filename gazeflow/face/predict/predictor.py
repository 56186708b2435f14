"""A stored fiud model, on new images."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gazeflow.errors import InputError, warn
from gazeflow.face.detect.contract import Detector
from gazeflow.face.inputs.contract import Observation
from gazeflow.face.nets.design import WEIGHTS
from gazeflow.face.predict.deployed import deployable
from gazeflow.face.predict.draw import draw_faces
from gazeflow.face.predict.explain import Explain, Explainer
from gazeflow.face.predict.stages import FACE_COLUMNS, Gate, with_gates
from gazeflow.face.predict.stored import FaceModel
from gazeflow.face.predict.stream import FaceGaze, FaceStream, Sighted
from gazeflow.face.profile.stages import OnScreen, Personal, ScreenPoint
from gazeflow.face.profile.stored import Desk, Profile
from gazeflow.face.uncertainty.limits import NO_LANDMARKS
from gazeflow.models.stored import checksum
from gazeflow.predict.predictor import Annotated, Frame, Predictor, Request, Row
from gazeflow.predict.sources import Source
from gazeflow.predict.stages import Sample, Stage
from gazeflow.predict.steady import Signal
from gazeflow.progress import track
from gazeflow.threads import batched, cores, ordered_map, read_ahead

_DOUBTED = 1.25
"""An accepted face gets a reason only if its expected error is this many times the median on validation data."""
_SMALLEST_JUMP_DEG = 2.0
_MOST_IMAGES_AT_ONCE = 4
_FRAMES_A_PASS = 4
"""Of a video. A still image may be huge, and its time goes into the search."""


class FacePredictor(Predictor):
    def __init__(self, folder: Path, runtime: str) -> None:
        self.stored = FaceModel.read(folder)
        student = self.stored.design().student
        self.inputs, self.needs_landmarks = student.sized_inputs(), student.needs_landmarks
        self.detector = Detector.model_validate(self.stored.detector)
        super().__init__(folder, deployable(folder, self.stored), runtime)

    def predict(self, images: Any, **options: Any) -> Any:
        """The faces in an image: a path, a uint8 RGB array or a PIL image. The options are those of `stream`.

        For a batch, a folder or a video, it gives a list of faces for each frame.
        """
        source, request = Source(images), Request.of(**options)
        frames = [list(map(FaceGaze.of, each.samples)) for each in self.annotate(source, request)]
        if unreadable := [problem.detail for problem in source.problems.values() if problem.detail]:
            raise InputError(f"{unreadable[0]}. `table` gives such a file a `problem` row.")
        return frames[0] if source.kind == "image" else frames

    def stream(self, **options: Any) -> FaceStream:
        """For the frames of one video or camera. It takes the options of `gazeflow predict`, such as `smooth=True`."""
        request = self._checked(Request.of(**options))
        return FaceStream(self, self._keep_as_in_validation(request))

    def calibrate(self, table: str | Path | None = None, **options: Any) -> Profile:
        """As `gazeflow calibrate`, with its options. `save` the profile, and give its path as `profile=`."""
        from gazeflow.face.profile.calibrate import Sitting, calibrate

        return calibrate(self, Sitting(table, **options))

    @cached_property
    def checksum(self) -> str:
        """Of the weights. It ties a profile to this model."""
        return checksum(self.folder / WEIGHTS)

    def _profile(self, request: Request) -> Profile | None:
        profile = Profile.read(request.profile) if request.profile else None
        if profile and profile.model != self.checksum:
            raise InputError(f"{request.profile} was made for another model. Run `gazeflow calibrate` with this one.")
        return profile

    def _desk(self, profile: Profile | None) -> Desk | None:
        """A model that was trained on screen labels knows that screen."""
        own = Desk(screen=self.stored.screen) if self.stored.screen else None
        return (profile.desk if profile else None) or own

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.folder, self.stored)

    def own_columns(self, request: Request) -> dict[str, type]:
        self._refuse_conflicts(request)
        return FACE_COLUMNS

    def _refuse_conflicts(self, request: Request) -> None:
        if request.keep is not None and request.max_error is not None:
            raise InputError("Give --keep or --max-error, not both")
        if (request.keep, request.max_error) != (None, None) and self.stored.uncertainty["type"] == "gaze":
            raise InputError("--keep and --max-error need an uncertainty. A run with `start` adds one to this model.")
        if request.calibration and self.stored.framing.method != "normalised":
            raise InputError("A camera calibration is used only by models that were trained on normalised crops")

    def _checked(self, request: Request) -> Request:
        self._refuse_conflicts(request)
        if self.stored.generated_data:
            warn("This model was trained on generated faces. Expect poor results on real ones.")
        return request

    def settle(self, source: Source, request: Request) -> Request:
        """`keep` becomes a limit: from a first pass, or for a camera or one image from validation data."""
        if self._checked(request).keep is None or source.kind in ("camera", "image"):
            return self._keep_as_in_validation(request)
        errors, first_pass = array("d"), replace(request, keep=None, explain=False, smooth=False, events=None)
        for each in track(self.answered(source, first_pass), "ranking", source.length):
            errors.extend(np.inf if s.values["rejected"] else s.values["expected_error"] for s in each.samples)
        limit = np.sort(errors)[max(round((request.keep or 1) * len(errors)), 1) - 1] if errors else np.inf
        return replace(request, keep=None, max_error=min(float(limit), 180.0))

    def _keep_as_in_validation(self, request: Request) -> Request:
        if request.keep is None or self.stored.calibration is None:
            return request
        limit = np.quantile(self.stored.calibration.quantiles, request.keep) if request.keep < 1 else 180
        profile = self._profile(request)
        return replace(request, keep=None, max_error=float(limit) * (profile.error_scale if profile else 1))

    def stages(self, request: Request) -> list[Stage]:
        calibration = self.stored.calibration
        required = [
            *(["pitch", "yaw"] if self.stored.predicts_gaze else []),
            *(["expected_error"] if calibration else []),
        ]
        gate = Gate(max_error=None if request.max_error is None else min(request.max_error, 180.0), required=required)
        profile = self._profile(request)
        personal, desk = [Personal(profile=profile)] if profile else [], self._desk(profile)
        stages = with_gates([*self._stored_stages, *personal], self.stored.limits, gate)
        if request.explain:
            # With a limit set, a reason beside an accepted face would read as a complaint.
            usual = float(np.median(calibration.quantiles)) if calibration and request.max_error is None else 180.0
            doubted = _DOUBTED * usual * (profile.error_scale if profile else 1)
            stages.append(Explain(explainer=self.explainer, doubted_above=doubted))
        if not desk:
            return [*stages, *self.in_time(request)]
        return [*stages, ScreenPoint(desk=desk), *self.in_time(request), OnScreen(desk=desk)]

    def signal(self, request: Request) -> Signal | None:
        """With a screen, it is the point that rests: the gaze itself turns as the head moves."""
        if not self.stored.predicts_gaze:
            return None
        if not (desk := self._desk(self._profile(request))):
            return Signal(["pitch", "yaw"], _SMALLEST_JUMP_DEG, doubt="expected_error")
        pixels = np.radians(_SMALLEST_JUMP_DEG) * desk.screen.usual_eyes_mm[2] / desk.screen.mm_per_pixel
        return Signal(["screen_x", "screen_y"], float(pixels), ["pitch", "yaw"], "expected_error")

    def annotate(self, source: Source, request: Request) -> Iterator[Annotated]:
        moved = 0
        for annotated in super().annotate(source, request):
            moved += any(sample.values.get("moved") for sample in annotated.samples if request.profile)
            yield annotated
        if moved:
            warn(f"In {moved:,} frames the person is far from where they calibrated. See `moved`, or calibrate again.")

    def answerer(self, source: Source, request: Request) -> Callable[[Frame], list[Sample]]:
        stream = FaceStream(self, request)
        return lambda frame: stream.samples(frame.pixels, frame.time_s)

    def sampled(self, source: Source, request: Request) -> Iterator[tuple[Frame, list[Sample]]]:
        """In files, the next faces are found while the network judges a few frames. A camera would be delayed."""
        if source.kind in ("camera", "image"):
            yield from super().sampled(source, request)
            return
        stream = FaceStream(self, request)

        def look(frame: Frame) -> tuple[Frame, Sighted]:
            return frame, Sighted(stream.observe(frame.pixels, frame.time_s), frame.time_s)

        looked = ordered_map(look, source, 1 if source.timed else min(cores(), _MOST_IMAGES_AT_ONCE))
        for batch in read_ahead(batched(looked, _FRAMES_A_PASS if source.timed else 1)):
            frames, sighted = zip(*batch, strict=True)
            yield from zip(frames, stream.judge(sighted), strict=True)

    def empty_row(self, frame: Frame, request: Request) -> Row:
        causes = self.explainer.causes(Observation(frame.pixels, None)) if request.explain else [NO_LANDMARKS]
        return {"face_found": False, "rejected": True, "reason": "; ".join(causes)}

    def draw(self, pixels: np.ndarray, rows: Sequence[Row], samples: Sequence[Sample]) -> np.ndarray:
        return draw_faces(pixels, rows, samples)

    def concerns(self, values: Row) -> list[str]:
        return [
            name
            for name, found in (("unfamiliar", not values["familiar"]), ("with closed eyes", values["blink"]))
            if found
        ]
