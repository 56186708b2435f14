"""Small faces with their true and predicted gaze, for reports."""

from collections.abc import Sequence

import cv2
import numpy as np

from gazeflow.face.geometry.angles import to_vector
from gazeflow.media.draw import PREDICTED, TRUE, caption, fit_within

TILE = 140


def arrow(
    pixels: np.ndarray, box: Sequence[float] | np.ndarray, gaze_deg: Sequence[float], colour: tuple[int, int, int]
) -> None:
    """From between the eyes. Gaze into the camera is a dot."""
    if not np.isfinite(gaze_deg).all():
        return
    start = np.array([box[0], box[1] - 0.08 * box[2]])
    end = start + 0.45 * box[2] * to_vector(gaze_deg)[:2]
    points, thickness = (
        [tuple(np.rint(point).astype(int).tolist()) for point in (start, end)],
        max(round(box[2] / 80), 2),
    )
    cv2.circle(pixels, points[0], thickness, colour, -1, cv2.LINE_AA)
    cv2.arrowedLine(pixels, *points, colour, thickness, cv2.LINE_AA, tipLength=0.2)


def annotated(
    crop: np.ndarray, text: str, true_deg: Sequence[float], predicted_deg: Sequence[float] = (np.nan,)
) -> np.ndarray:
    fitted, tile, box = fit_within(crop, TILE), np.zeros((TILE, TILE, 3), np.uint8), (TILE / 2, TILE / 2, TILE)
    top, left = (TILE - fitted.shape[0]) // 2, (TILE - fitted.shape[1]) // 2
    tile[top : top + fitted.shape[0], left : left + fitted.shape[1]] = fitted
    arrow(tile, box, true_deg, TRUE)
    arrow(tile, box, predicted_deg, PREDICTED)
    caption(tile, text, 0, TILE)
    return tile
