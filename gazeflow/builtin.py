"""The built-in components. They arrive through the same hook as anyone's."""

from gazeflow.ego import builtin as ego
from gazeflow.face import builtin as face
from gazeflow.plugin.component import Component
from gazeflow.plugin.hooks import hookimpl
from gazeflow.plugin.tensorboard import gazeflow_event

__all__ = ["gazeflow_components", "gazeflow_event"]


@hookimpl
def gazeflow_components() -> list[type[Component]]:
    return [*face.COMPONENTS, *ego.COMPONENTS]
