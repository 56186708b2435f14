"""A stored ego model, on new video."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from gazeflow.ego.predict.draw import draw_heatmap, draw_point
from gazeflow.ego.predict.stored import EgoModel, deployable
from gazeflow.ego.predict.stream import EgoGaze, EgoStream
from gazeflow.errors import InputError
from gazeflow.media.draw import PREDICTED
from gazeflow.predict.predictor import Annotated, Predictor, Request
from gazeflow.predict.sources import Source
from gazeflow.progress import say


class EgoPredictor(Predictor):
    def __init__(self, folder: Path, runtime: str) -> None:
        self.stored = EgoModel.model_validate_json((folder / "model.json").read_bytes())
        super().__init__(folder, deployable(folder, self.stored), runtime)

    def stream(self) -> EgoStream:
        """For the frames of one video or camera. Several streams can share this model."""
        return EgoStream(self.network, self.stored)

    def columns(self, request: Request) -> dict[str, type]:
        if request != Request(fps=request.fps):
            raise InputError("--max-error, --keep, --explain, --calibration and --crops are for face models")
        return {"x": float, "y": float, "confidence": float}

    def annotate(self, source: Source, request: Request) -> Iterator[Annotated]:
        if self.stored.generated_data:
            say("This model was trained on generated video. Expect poor results on real video.")
        stream, interval = self.stream(), 1 / request.fps if request.fps else self.stored.frame_interval_s
        if source.kind == "folder":
            say(f"The images are taken as the frames of one video, at {1 / interval:.4g} a second (--fps).")
        for frame in source:
            gaze = stream.step(frame.pixels, frame.number * interval if frame.time_s is None else frame.time_s)
            row = {"x": gaze.x, "y": gaze.y, "confidence": gaze.confidence}
            yield Annotated(frame, [row], partial(_draw, frame.pixels, gaze))


def _draw(pixels: np.ndarray, gaze: EgoGaze) -> np.ndarray:
    drawn = draw_heatmap(pixels, gaze.heatmap, gaze.region)
    draw_point(drawn, (gaze.x, gaze.y), PREDICTED)
    return drawn
