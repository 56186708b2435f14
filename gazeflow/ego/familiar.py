"""Whether a frame is like those that the model was trained on, as columns of its row."""

from typing import Any

from gazeflow.ego.heatmaps import COLUMNS

NOVELTY = "novelty.safetensors"
CEILING = 10
"""Of the novelty. Far out, rounding grows with it, and would make runtimes disagree over a frame that all reject."""
FLAGS: dict[str, type] = {"familiar": bool, "rejected": bool, "reason": str}
EGO_COLUMNS = COLUMNS | FLAGS
"""A row, before any stage."""
UNFAMILIAR = "unlike the training frames"


def flags(novelty: float | None) -> dict[str, Any]:
    """`novelty` is 1 at the limit, and None from a model that stores nothing of its training frames."""
    familiar = None if novelty is None else bool(novelty <= 1)
    rejected = familiar is False
    return {"familiar": familiar, "rejected": rejected, "reason": UNFAMILIAR if rejected else None}
