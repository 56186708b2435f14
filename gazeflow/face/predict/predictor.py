"""A stored fiud model, on new images."""

from array import array
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from gazeflow.errors import InputError
from gazeflow.face.detect.finder import find_faces, main_face
from gazeflow.face.detect.tracking import Tracker
from gazeflow.face.geometry.angles import to_angles, to_vector
from gazeflow.face.geometry.camera import Camera, normalising_rotation
from gazeflow.face.inputs.crop import crop, face_box
from gazeflow.face.nets.deployed import deployable
from gazeflow.face.predict.draw import draw_faces
from gazeflow.face.predict.explain import Explainer
from gazeflow.face.predict.stored import FaceModel
from gazeflow.face.uncertainty.measure import model_factors
from gazeflow.media.images import read_image, require_rgb
from gazeflow.models.stored import StoredModel
from gazeflow.predict.predictor import Annotated, Predictor, Request
from gazeflow.predict.sources import Source
from gazeflow.progress import say, track


@dataclass(frozen=True)
class FaceGaze:
    """One face. Angles are in degrees: positive pitch looks up, and positive yaw to the image's left."""

    face: int
    """Its id. In a stream it stays with the face; in a still image the largest face is 0."""
    x: float
    y: float
    size: float
    """The centre and side of its box, in pixels."""
    pitch: float
    yaw: float
    uncertainty: float
    """The student's raw σ."""
    expected_error: float
    cone: float
    """The half-angle around the prediction that should hold the true gaze, at the run's coverage."""
    reason: str | None = None


class FacePredictor(Predictor):
    def __init__(self, folder: Path, runtime: str) -> None:
        self.stored = FaceModel.model_validate(StoredModel.at(folder).settings())
        super().__init__(folder, deployable(folder, self.stored), runtime)

    def predict(
        self,
        image: np.ndarray | str | Path,
        *,
        crops: bool | None = None,
        explain: bool = False,
        calibration: str | Path | None = None,
    ) -> list[FaceGaze]:
        """Each face in a uint8 RGB array or an image file. `crops` says whether it is a ready-made face crop."""
        pixels = read_image(image) if isinstance(image, str | Path) else image
        return self.stream(crops=crops, explain=explain, calibration=calibration).step(pixels, None)

    def stream(
        self, *, crops: bool | None = None, explain: bool = False, calibration: str | Path | None = None
    ) -> "FaceStream":
        """For the frames of one video or camera."""
        if calibration and self.stored.framing.method != "normalised":
            raise InputError("A camera calibration is used only by models that were trained on normalised crops")
        return FaceStream(self, crops, explain, Camera.read(Path(calibration)) if calibration else None)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.folder, self.stored)

    def columns(self, request: Request) -> dict[str, type]:
        if request.fps:
            raise InputError("--fps is for ego models")
        if request.keep is not None and request.max_error is not None:
            raise InputError("Give --keep or --max-error, not both")
        angles = ["x", "y", "size", "pitch", "yaw", "uncertainty", "expected_error", "cone"]
        columns = {"face": int, "face_found": bool, **dict.fromkeys(angles, float), "rejected": bool}
        return columns | ({"reason": str} if request.explain else {})

    own_columns = columns
    answerer = None  # type: ignore[assignment]

    def annotate(self, source: Source, request: Request) -> Iterator[Annotated]:
        if self.stored.generated_data:
            say("This model was trained on generated faces. Expect poor results on real ones.")
        limit = request.max_error if request.keep is None else self._error_that_keeps(request.keep, source, request)
        stream = self.stream(crops=request.crops, explain=request.explain, calibration=request.calibration)
        for frame in source:
            faces = stream.step(frame.pixels, frame.time_s)
            if frame.number == 0 and request.crops is None and stream.is_crop(frame.pixels):
                say("Images shaped like the training crops are taken as ready-made crops. --no-crops looks for faces.")
            rejected = [limit is not None and face.expected_error > limit for face in faces]
            # With a limit set, a reason beside an accepted face would read as a complaint.
            faces = [
                f if no or limit is None else replace(f, reason=None) for f, no in zip(faces, rejected, strict=True)
            ]
            rows = [
                asdict(face) | {"face_found": True, "rejected": no} for face, no in zip(faces, rejected, strict=True)
            ]
            reason = self.explainer.reason(frame.pixels, None, {}) if request.explain and not faces else None
            rows = rows or [{"face_found": False, "rejected": True, "reason": reason}]
            yield Annotated(frame, rows, partial(draw_faces, frame.pixels, rows))

    def _error_that_keeps(self, share: float, source: Source, request: Request) -> float:
        """From a first pass over the input, or for a camera or one image from the validation data."""
        if source.kind in ("camera", "image"):
            return float(np.quantile(self.stored.calibration.quantiles, share)) if share < 1 else np.inf
        stream, errors = self.stream(crops=request.crops, calibration=request.calibration), array("d")
        for frame in track(source, "ranking", len(source.files) or None):
            errors.extend(face.expected_error for face in stream.step(frame.pixels, frame.time_s))
        return float(np.sort(errors)[max(round(share * len(errors)), 1) - 1]) if errors else np.inf


class FaceStream:
    """Finds, follows and judges the faces of one video."""

    def __init__(self, predictor: FacePredictor, crops: bool | None, explain: bool, camera: Camera | None) -> None:
        self.predictor, self.crops, self.explain, self.camera = predictor, crops, explain, camera
        self.stored, self.tracker = predictor.stored, Tracker()

    def reset(self) -> None:
        self.tracker = Tracker()

    def is_crop(self, image: np.ndarray) -> bool:
        """Unless told: whether the model was trained on ready-made crops, and this image has their shape."""
        framing, (height, width) = self.stored.framing, image.shape[:2]
        if self.crops is not None or framing.method == "detect" or self.camera:
            return bool(self.crops)
        shaped = 0.95 * framing.aspect[0] <= width / height <= 1.05 * framing.aspect[1]
        return shaped and max(height, width) <= 2 * framing.longest_side

    def step(self, image: np.ndarray, time_s: float | None) -> list[FaceGaze]:
        """The faces in a uint8 RGB frame. With no time, the frame is a still image and nothing is followed."""
        image = require_rgb(image)
        if self.is_crop(image):
            height, width = image.shape[:2]
            return [self._judge(0, np.array([width / 2, height / 2, min(height, width)]), image)]
        faces = enumerate(find_faces(image)) if time_s is None else self.tracker.update(image, time_s)
        return [self._prepare(image, id_, landmarks) for id_, landmarks in faces]

    def _prepare(self, image: np.ndarray, id_: int, landmarks: np.ndarray) -> FaceGaze:
        framing, box = self.stored.framing, face_box(landmarks)
        if framing.method == "detect":
            return self._judge(id_, box, crop(image, box, self.stored.size), (image, landmarks))
        if framing.method == "ready_made":
            return self._judge(id_, box, framing.cut(image, box))
        camera = self.camera or Camera.guess(image)
        head, centre = camera.locate(landmarks)
        face = self._judge(id_, box, camera.normalise(image, head, centre))
        pitch, yaw = to_angles(normalising_rotation(head, centre).T @ to_vector([face.pitch, face.yaw])).tolist()
        return replace(face, pitch=pitch, yaw=yaw)

    def _judge(
        self, id_: int, box: np.ndarray, prepared: np.ndarray, seen: tuple[np.ndarray, np.ndarray] | None = None
    ) -> FaceGaze:
        """`seen` is the image and landmarks that the teacher knew, if that was not the prepared crop itself."""
        network, pixels = self.predictor.network, crop(prepared, None, self.stored.size)[None]
        gaze, *doubts = network.numpy(network(pixels))
        reason = None
        if self.explain:
            explainer, from_model = self.predictor.explainer, {}
            if explainer.needs_mirror:
                mirrored = network.numpy(network(np.ascontiguousarray(pixels[:, :, ::-1])))[0]
                from_model = {name: float(values[0]) for name, values in model_factors(gaze, mirrored).items()}
            reason = explainer.reason(*(seen or (prepared, main_face(prepared, search=False))), from_model)
        angles = gaze[0] if self.stored.predicts_gaze else (np.nan, np.nan)
        x, y, size, pitch, yaw, sigma, expected, cone = map(float, (*box, *angles, *(each[0] for each in doubts)))
        return FaceGaze(id_, x, y, size, pitch, yaw, sigma, expected, cone, reason)
