"""All that is needed to build a network."""

from gazeflow.face.nets.contract import FaceHead, Student
from gazeflow.face.nets.heads import Vector
from gazeflow.face.uncertainty.contract import UncertaintyMethod
from gazeflow.face.uncertainty.methods import Distilled
from gazeflow.plugin.options import Options

WEIGHTS = "network.safetensors"


class Design(Options):
    student: Student
    head: FaceHead = Vector()
    method: UncertaintyMethod = Distilled()
