"""Looks for the usual faults in gaze labels."""

import numpy as np

from gazeflow.evaluate.ranking import correlation

_ENOUGH_FACES = 30
_CLEAR = 0.6
_ENOUGH_SPREAD_DEG = 5
_AXES = ("pitch", "yaw")


def unit_findings(labels_deg: np.ndarray) -> dict[str, str]:
    largest = np.abs(labels_deg).max(0)
    if len(labels_deg) < 10 or not largest.any() or largest[0] > 1.58 or largest[1] > 6.29:
        return {}
    return {
        "radians": f"No pitch is beyond ±{largest[0]:.2f}° and no yaw beyond ±{largest[1]:.2f}°: these look like "
        "radians. Set `unit: radians`."
    }


def direction_findings(labels: np.ndarray, head: np.ndarray, eyes: np.ndarray) -> tuple[dict[str, str], list[str]]:
    """Clear findings, and doubts, from (N, 2) labels and the landmarks' estimates of head and eye-in-head angles.

    Gaze is compared with head plus eyes. Head pose alone is no evidence: someone who watches one spot turns their
    eyes against their head.
    """
    facing = np.abs(labels[:, 1]) <= 90
    labels, head, eyes = labels[facing], head[facing], eyes[facing]
    if len(labels) < _ENOUGH_FACES:
        return {}, [f"With landmarks on only {len(labels)} faces, the labels' directions were not checked."]
    seen = head + eyes
    r = np.nan_to_num([[correlation(labels[:, i], seen[:, j]) for j in range(2)] for i in range(2)])
    direct, crossed = np.diag(r), np.abs([r[0, 1], r[1, 0]])
    agreement = f"Labels against landmarks, on {len(labels)} faces: pitch r = {r[0, 0]:+.2f}, yaw r = {r[1, 1]:+.2f}."
    if crossed.max() > _CLEAR and crossed.min() > 0.3 and crossed.mean() > np.abs(direct).mean() + 0.3:
        text = (
            f"Pitch and yaw look swapped: labelled pitch follows the face's yaw (r = {r[0, 1]:+.2f}), and labelled yaw "
            f"its pitch (r = {r[1, 0]:+.2f}). Exchange them under `columns`."
        )
        return {"swapped": text}, []
    findings, doubts = {}, [agreement]
    for axis, name in enumerate(_AXES):
        text = f"{name.title()} runs against the landmarks (r = {direct[axis]:+.2f}). If so, reverse `{name}_sign`."
        # Landmarks underrate how far eyes turn. So the label must also fall as the head turns with the eyes held
        # still, and must not rise with the eyes: true labels rise with both.
        design = np.column_stack([head[:, axis], eyes[:, axis], np.ones(len(labels))])
        (with_head, with_eyes, _), *_ = np.linalg.lstsq(design, labels[:, axis], rcond=None)
        opposed = with_head * head[:, axis].std() + with_eyes * eyes[:, axis].std() < -0.5 * labels[:, axis].std()
        as_large = labels[:, axis].std() > max(_ENOUGH_SPREAD_DEG, 0.7 * seen[:, axis].std())
        if direct[axis] < -_CLEAR and opposed and as_large:
            findings[f"flipped_{name}"] = text
        elif direct[axis] < -0.3:
            doubts.append(f"Not clear enough to stop a run: {text}")
    return findings, doubts
