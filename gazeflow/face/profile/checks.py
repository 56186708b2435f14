"""Why a calibration has failed. Each check raises an `InputError` that names the cause."""

import numpy as np

from gazeflow.errors import InputError
from gazeflow.face.profile.fit import Lesson
from gazeflow.face.profile.stored import Profile

_LARGEST_ERROR_DEG, _LARGEST_OFFSET_DEG = 10, 35
_SMALLEST_SPREAD_DEG = 3
"""An axis along which the targets spread less than this says nothing about signs."""


def failure(cause: str) -> InputError:
    return InputError(f"The calibration failed, and no profile was saved: {cause}")


def _by_point(lesson: Lesson) -> tuple[np.ndarray, np.ndarray]:
    """The true and the model's gaze at each point, less their means, in degrees."""
    true = lesson.screen.gaze_at(lesson.targets) if lesson.screen else lesson.targets
    point = lesson.point
    means = [
        np.stack([np.bincount(point, axis) for axis in each.T], 1) / np.bincount(point)[:, None]
        for each in (true, lesson.looks.gaze_deg)
    ]
    return means[0] - means[0].mean(0), means[1] - means[1].mean(0)


def check_lesson(lesson: Lesson) -> None:
    """The gaze must move with the targets, along the same axes and the same way."""
    true, gaze = _by_point(lesson)
    if len(true) == 1:
        return
    names = ["y", "x"] if lesson.screen else ["pitch", "yaw"]
    if not np.ptp(lesson.looks.gaze_deg, axis=0).max() > 1e-3:
        raise failure("the images are identical, though their targets differ.")
    spread = true.std(0) > _SMALLEST_SPREAD_DEG
    if spread.any() and np.linalg.norm(gaze) < 0.15 * np.linalg.norm(true):
        raise failure("the eyes hardly moved between the targets. Look at each one, in good light.")
    if len(true) < 4:
        return
    # Each row is an axis of the targets, and each column one of the gaze.
    follows = true.T @ gaze / (np.outer(np.linalg.norm(true, axis=0), np.linalg.norm(gaze, axis=0)) + 1e-9)
    own, crossed = np.diag(follows), np.abs(np.diag(follows[:, ::-1]))
    if spread.all() and crossed.mean() > max(0.6, np.abs(own).mean() + 0.3):
        raise failure(f"{' and '.join(sorted(names))} look swapped: each follows the eyes' other axis.")
    if spread[1] and own[1] < -0.7:
        raise failure(f"the eyes move against {names[1]}. Is the camera's picture mirrored, or its sign the other way?")
    if spread[0] and own[0] < -0.7:
        counted = "y must count from the screen's top" if lesson.screen else "positive pitch must look up"
        raise failure(f"the eyes move against {names[0]}: {counted}.")


def check_profile(profile: Profile, lesson: Lesson) -> None:
    known, (true, _) = profile.accuracy, _by_point(lesson)
    if known.error_deg is not None:
        # What a constant would miss by, when it is fitted to the other points.
        constant = float(np.linalg.norm(true, axis=1).mean()) * len(true) / (len(true) - 1)
        if known.error_deg > min(_LARGEST_ERROR_DEG, max(0.7 * constant, 4)):
            raise failure(
                f"the gaze does not follow the targets: it misses points that were not fitted by "
                f"{known.error_deg:.1f}°. Sit nearer, light your face from the front, and look at each target."
            )
    if known.uncorrected_deg > _LARGEST_OFFSET_DEG:
        raise failure(
            f"the gaze lies {known.uncorrected_deg:.0f}° from the targets. Check their unit, and that the camera is at "
            "the screen."
        )
