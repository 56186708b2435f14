"""Follows faces from frame to frame."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from gazeflow.face.detect.contract import Detector
from gazeflow.face.detect.finder import among, real_faces
from gazeflow.face.geometry.mesh import POINTS
from gazeflow.face.inputs.crop import face_box
from gazeflow.predict.stages import FORGET_AFTER_S
from gazeflow.threads import ordered_map

_LOOK_EVERY_S, _SEARCH_EVERY_S = 0.25, 1.0
_LOOK_TAKES_FRAMES = 5
_JUMP = 0.06
"""Of a face's size. One that has moved further was measured off centre, and is measured again."""


@dataclass
class _Track:
    landmarks: np.ndarray
    box: np.ndarray
    seen_s: float


class Tracker:
    """A face keeps its id while it moves less than its own size between sightings, and is unseen for under a second.

    Known faces are followed from their last landmarks. While all of them are, another thread looks for new ones four
    times a second. The costly search for small faces covers each tile once a second, a few tiles in each look,
    so that no frame waits for all of it.
    """

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.tracks: dict[int, _Track] = {}
        self.issued = self.frames = 0
        self.last_s = self.looked_s = -np.inf
        self._aside = ThreadPoolExecutor(1)
        self._looks: dict[int, Future[list[np.ndarray]]] = {}
        """By the frame that takes up what they find. It is fixed, so that no answer depends on a thread's speed."""

    def update(self, image: np.ndarray, time_s: float) -> list[tuple[int, np.ndarray]]:
        """Each face's id and landmarks."""
        self.tracks = {id_: track for id_, track in self.tracks.items() if abs(time_s - track.seen_s) <= FORGET_AFTER_S}
        seen: dict[int, _Track] = {}
        recent = {id_: track for id_, track in self.tracks.items() if track.seen_s == self.last_s}
        follow = partial(self._followed, image, time_s=time_s)
        # One face does not repay starting a thread.
        followed = ordered_map(follow, recent.values()) if len(recent) > 1 else map(follow, recent.values())
        for id_, found in zip(recent, followed, strict=True):
            if found and not among(found.box, [each.landmarks for each in seen.values()]):
                seen[id_] = found
        known = [track.landmarks for track in seen.values()]
        lost = {id_: track.box for id_, track in self.tracks.items() if id_ not in seen}
        others = []
        if look := self._looks.pop(self.frames, None):
            earlier = (_Track(face, face_box(face), time_s) for face in look.result())
            others += [found.landmarks for track in earlier if (found := follow(track))]
        if lost or not seen:
            others += self._look(image, known, list(lost.values()), time_s)()
        elif abs(time_s - self.looked_s) >= _LOOK_EVERY_S:
            self._looks[self.frames + _LOOK_TAKES_FRAMES] = self._aside.submit(self._look(image, known, [], time_s))
        new: list[_Track] = []
        for face in others:
            if not among(box := face_box(face), known):
                known, new = [*known, face], [*new, _Track(face, box, time_s)]
        seen |= self._named(new, lost)
        self.tracks, self.last_s, self.frames = self.tracks | seen, time_s, self.frames + 1
        return [(id_, seen[id_].landmarks) for id_ in sorted(seen)]

    def _followed(self, image: np.ndarray, track: _Track, time_s: float) -> _Track | None:
        for _ in range(3):
            if (landmarks := self.detector.follow(image, track.landmarks)) is None:
                return None
            self.detector.expect_shape("landmarks", landmarks, (POINTS, 3))
            before, track = track.box, _Track(landmarks, face_box(landmarks), time_s)
            if np.abs(track.box - before).max() < _JUMP * before[2]:
                return track
        return None

    def _look(
        self, image: np.ndarray, known: list[np.ndarray], near: list[np.ndarray], time_s: float
    ) -> Callable[[], list[np.ndarray]]:
        before, now, self.looked_s = self.looked_s / _SEARCH_EVERY_S, time_s / _SEARCH_EVERY_S, time_s

        def due(place: float) -> bool:
            return bool(np.floor(before - place) != np.floor(now - place))

        return partial(real_faces, self.detector, _without(known, image), due, near, alone=not known)

    def _named(self, found: list[_Track], lost: dict[int, np.ndarray]) -> dict[int, _Track]:
        pairs = sorted(
            (float(np.linalg.norm(track.box - box) / box[2]), place, id_)
            for place, track in enumerate(found)
            for id_, box in lost.items()
        )
        ids: dict[int, int] = {}
        for distance, place, id_ in pairs:
            if distance < 1 and place not in ids and id_ not in ids.values():
                ids[place] = id_
        for place in range(len(found)):
            if place not in ids:
                ids[place], self.issued = self.issued, self.issued + 1
        return {ids[place]: track for place, track in enumerate(found)}


def _without(faces: list[np.ndarray], image: np.ndarray) -> np.ndarray:
    """With these faces painted over, so that no time goes into finding them again."""
    image = image.copy() if faces else image
    for face in faces:
        (left, top), (right, bottom) = np.array([face[:, :2].min(0), face[:, :2].max(0)], int).clip(0)
        image[top:bottom, left:right] = 128
    return image
