"""The checks of the kinds that belong to no one recipe."""

from typing import Any

from gazeflow import api
from gazeflow.testing.exercise import exercise, require


@exercise.register
def _(recipe: api.Recipe) -> Any:
    plan = recipe.plan(recipe.spec_class()(recipe=recipe))
    require(isinstance(plan, api.Plan), "`plan` must return a Plan")
    return plan.results.key
