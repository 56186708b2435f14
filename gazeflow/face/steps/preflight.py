"""Finds the mistakes that would otherwise show only after every image has been prepared."""

from pathlib import Path

from gazeflow.face.contracts import Student
from gazeflow.face.datasets.contract import FaceDataset
from gazeflow.face.nets.network import GazeNetwork
from gazeflow.face.options import PersonSplit
from gazeflow.face.steps.index import read_index
from gazeflow.face.steps.split import with_split
from gazeflow.training.device import choose_device, choose_precision
from gazeflow.training.options import Compute


def preflight(
    out: Path, index: Path, dataset: FaceDataset, rule: PersonSplit, student: Student, compute: Compute
) -> None:
    with_split(read_index(index), dataset, rule)
    choose_precision(compute, choose_device(compute.device))
    GazeNetwork(student, fresh=True)
