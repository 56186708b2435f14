from pathlib import Path

import pytest

from tests import tiny
from tests.files import save

RECIPE = """
import numpy as np
from gazeflow.api import Plan, Recipe, Spec, Step, bootstrap, hookimpl, write_scores

class Keys(Spec):
    shift: float = 0.0
    first_sample: int = 0
    people: int = 8

class Simulated(Recipe):
    name = "simulated"

    def spec_class(self):
        return Keys

    def plan(self, spec):
        options = {name: getattr(spec, name) for name in ("shift", "first_sample", "people", "seed", "resamples")}
        return Plan(Step("results", f"{__name__}:results", options), method="mine")

def results(out, shift, first_sample, people, seed, resamples):
    from gazeflow.api import Page

    samples = np.arange(240)
    groups = samples % people
    base = 5 + 3 * groups + np.random.default_rng([seed, int(shift)]).normal(0, 0.3, 240)
    scores = []
    for method, error in {"mine": base + shift, "rival": base - 1, "oracle": base / 9}.items():
        def statistic(rows):
            return {"error": error[rows].mean(), "worst[5%]_val": np.quantile(error[rows], 0.95)}
        scores += bootstrap(method, statistic, groups, resamples, limits={"error": (0, 180)},
                            samples=samples + first_sample)
    write_scores(scores, out)
    Page(
        alerts=["No better than chance."] if shift > 1 else [],
        headline=["error"],
        labels={"error": "Error (°)", "rival": "The rival"},
        better={"error": "lower"},
        not_ranked=["oracle"],
    ).save(out)

@hookimpl
def gazeflow_components():
    return [Simulated]
"""


@pytest.fixture
def simulated(cli):
    """Runs a third party's recipe, which trains nothing, into a folder."""
    plugin = save(Path("simulated.py"), RECIPE)

    def run(out, *flags, command="run", status=0, **keys):
        spec = tiny.written({"recipe": "simulated", **keys})
        return cli(command, spec, "--plugin", plugin, "--out", out, *flags, status=status)

    return run
