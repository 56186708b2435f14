"""Simulates someone moving objects about a table. Positions are in frame widths from the table's centre."""

from collections.abc import Iterator

import cv2
import numpy as np

SIZE = 128
_TABLE = 3
_REST = np.array([0.25, 0.95])


def tabletop(rng: np.random.Generator, rate: float) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    """Each frame, its gaze in 0..1 (NaN in a blink), and whether the hand is in view."""
    grain = cv2.resize(
        rng.normal(0, 9, (48, 8)).astype(np.float32), (_TABLE * SIZE,) * 2, interpolation=cv2.INTER_CUBIC
    )
    table = (rng.uniform(0.5, 1.2) * np.array([150, 120, 90]) + grain[..., None]).clip(0, 255).astype(np.uint8)
    count = int(rng.integers(4, 7))
    places, colours = rng.uniform(-0.42, 0.42, (count, 2)), rng.uniform(0, 255, (count, 3))
    radii, corners = rng.uniform(0.04, 0.07, count), rng.choice([3, 4, 6, 16], count)
    skin = np.array([240, 190, 160]) * rng.uniform(0.6, 1.05)
    head, hand, sway = np.zeros(2), _REST.copy(), np.zeros(2)
    while True:
        # The eyes go to an object and the hand follows; then to a free place, and the hand carries the object there.
        chosen = int(rng.integers(count))
        acts = [(places[chosen].copy(), True, False), (rng.uniform(-0.42, 0.42, 2), True, True)]
        if rng.random() < 0.3:
            acts = [(places[chosen].copy(), False, False)]
        for target, reaching, carrying in acts:
            start, lead, travel = hand.copy(), rng.uniform(0.2, 0.5), rng.uniform(0.6, 1.0)
            for tick in range(round((lead + travel + rng.uniform(0.1, 0.4)) * rate)):
                done = np.clip((tick / rate - lead) / travel, 0, 1)
                hand = start + ((target if reaching else _REST) - start) * done**2 * (3 - 2 * done)
                if carrying:
                    places[chosen] = hand
                sway = 0.9 * sway + rng.normal(0, 0.006, 2)
                head += (0.45 * target - head) * 2.5 / rate
                origin = head + sway - 0.5
                left, top = np.rint((origin + _TABLE / 2) * SIZE).astype(int)
                pixels = table[top : top + SIZE, left : left + SIZE].copy()
                for place, colour, radius, sides in zip(places, colours, radii, corners, strict=True):
                    _polygon(pixels, place - origin + radius * _ring(sides), colour)
                _draw_hand(pixels, hand - origin, np.array([0.4, 1.3]) - origin, skin)
                gaze = target - origin + rng.normal(0, 0.012, 2) if rng.random() > 0.04 else np.full(2, np.nan)
                yield pixels, gaze, bool((np.abs(hand - origin - 0.5) < 0.5).all())


def _ring(sides: int) -> np.ndarray:
    turn = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    return np.stack([np.cos(turn), np.sin(turn)], 1)


def _polygon(pixels: np.ndarray, points: np.ndarray, colour: np.ndarray) -> None:
    cv2.fillPoly(pixels, [np.rint(points * SIZE * 16).astype(np.int32)], colour.tolist(), cv2.LINE_AA, 4)


def _draw_hand(pixels: np.ndarray, fingertips: np.ndarray, shoulder: np.ndarray, skin: np.ndarray) -> None:
    along = (shoulder - fingertips) / np.linalg.norm(shoulder - fingertips)
    across, palm = np.array([-along[1], along[0]]), fingertips + 0.1 * along
    _polygon(
        pixels,
        np.array([palm + 0.035 * across, shoulder + 0.09 * across, shoulder - 0.09 * across, palm - 0.035 * across]),
        skin * 0.9,
    )
    _polygon(pixels, palm + 0.055 * _ring(16), skin)
    for spread in (-0.045, -0.015, 0.015, 0.045):
        finger = [palm + (0.8 * spread + side) * across for side in (-0.012, 0.012)]
        finger += [fingertips + (spread + side) * across for side in (0.009, -0.009)]
        _polygon(pixels, np.array(finger), skin)
