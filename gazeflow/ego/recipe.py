"""The ego recipe's entry points."""

from pathlib import Path
from typing import TYPE_CHECKING

from gazeflow.ego.spec import EgoSpec
from gazeflow.spec.model import Plan, Recipe

if TYPE_CHECKING:
    from gazeflow.deploy.predictor import Predictor
    from gazeflow.graph.step import Step
    from gazeflow.stats.bootstrap import Score


class Ego(Recipe):
    """ECOGaze: causal gaze heatmaps for first-person video, trained with a teacher that sees the future."""

    name = "ego"

    def spec_class(self) -> type[EgoSpec]:
        return EgoSpec

    def plan(self, spec: EgoSpec) -> Plan:
        from gazeflow.ego.graph import plan

        return plan(spec)

    def inspect(self, spec: EgoSpec) -> "Step":
        from gazeflow.ego.graph import inspection

        return inspection(spec)

    def load(self, folder: Path, runtime: str) -> "Predictor":
        from gazeflow.ego.predictor import EgoPredictor

        return EgoPredictor(folder, runtime)

    def score(self, path: Path) -> "list[Score] | None":
        from gazeflow.ego.tally import score_heatmaps

        return score_heatmaps(path) if path.suffix.lower() == ".npz" else None
