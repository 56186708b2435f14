"""Follows faces from frame to frame."""

from dataclasses import dataclass

import numpy as np

from gazeflow.face.detect.contract import Detector
from gazeflow.face.detect.finder import real_faces
from gazeflow.face.inputs.crop import face_box
from gazeflow.predict.stages import FORGET_AFTER_S

_SEARCH_EVERY_S = 1.0


@dataclass
class _Track:
    box: np.ndarray
    seen_s: float


class Tracker:
    """A face keeps its id while it moves less than its own size between sightings, and is unseen for under a second."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.tracks: dict[int, _Track] = {}
        self.issued = 0
        self.searched_s = -np.inf

    def update(self, image: np.ndarray, time_s: float) -> list[tuple[int, np.ndarray]]:
        """Each face's id and landmarks. The costly search for new small faces runs once a second."""
        self.tracks = {id_: track for id_, track in self.tracks.items() if abs(time_s - track.seen_s) <= FORGET_AFTER_S}
        search = abs(time_s - self.searched_s) >= _SEARCH_EVERY_S
        self.searched_s = time_s if search else self.searched_s
        faces = real_faces(self.detector, image, search, [track.box for track in self.tracks.values()])
        boxes = [face_box(face) for face in faces]
        pairs = sorted(
            (float(np.linalg.norm(box - track.box) / track.box[2]), place, id_)
            for place, box in enumerate(boxes)
            for id_, track in self.tracks.items()
        )
        ids: dict[int, int] = {}
        for distance, place, id_ in pairs:
            if distance < 1 and place not in ids and id_ not in ids.values():
                ids[place] = id_
        for place, box in enumerate(boxes):
            if place not in ids:
                ids[place], self.issued = self.issued, self.issued + 1
            self.tracks[ids[place]] = _Track(box, time_s)
        return [(ids[place], faces[place]) for place in sorted(ids, key=ids.__getitem__)]
