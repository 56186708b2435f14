"""Parts for the fiud recipe that a person can read and check."""

from gazeflow.api import Component, hookimpl
from gazeflow_glassbox.additive import Additive
from gazeflow_glassbox.exposure import Exposure
from gazeflow_glassbox.student import Compact


@hookimpl
def gazeflow_components() -> list[type[Component]]:
    return [Additive, Exposure, Compact]
