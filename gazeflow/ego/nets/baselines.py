"""The paper's same-encoder baseline."""

from gazeflow.ego.contracts import EgoBaseline
from gazeflow.ego.nets.architecture import Architecture
from gazeflow.ego.nets.blocks import GlobalLocal, Joint
from gazeflow.ego.nets.masks import Causal


class Glc(EgoBaseline):
    """A causal global-local correlation decoder (Lai et al.) of the student's size, with no teacher."""

    name = "glc"

    def architecture(self, student: Architecture) -> Architecture:
        return student.changed(temporal=Joint(), mask=Causal(), glf=GlobalLocal())
