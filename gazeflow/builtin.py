"""The built-in components. They arrive through the same hook as anyone's."""

from gazeflow.face import baselines, factors, metrics, teachers
from gazeflow.face.datasets.eth_xgaze import EthXGaze
from gazeflow.face.datasets.gaze360 import Gaze360
from gazeflow.face.datasets.mpiifacegaze import MpiiFaceGaze
from gazeflow.face.datasets.synthetic import SyntheticFaces
from gazeflow.face.datasets.table import FaceTable
from gazeflow.face.recipe import Fiud
from gazeflow.face.students import TimmStudent
from gazeflow.plugin.component import Component
from gazeflow.plugin.hooks import hookimpl
from gazeflow.plugin.tensorboard import gazeflow_event

__all__ = ["gazeflow_components", "gazeflow_event"]


@hookimpl
def gazeflow_components() -> list[type[Component]]:
    return [
        Fiud,
        *(SyntheticFaces, FaceTable, MpiiFaceGaze, Gaze360, EthXGaze),
        *(factors.Illumination, factors.Sharpness, factors.Geometry, factors.HeadPose, factors.Eyes, factors.Iris),
        *(teachers.LightGBM, teachers.CatBoost),
        TimmStudent,
        *(baselines.Nll, baselines.McDropout, baselines.Ensemble),
        *(metrics.AngularError, metrics.Spearman, metrics.Ause, metrics.KeptError),
    ]
