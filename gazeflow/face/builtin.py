"""The fiud recipe's built-in components."""

from gazeflow.face.datasets.eth_xgaze import EthXGaze
from gazeflow.face.datasets.gaze360 import Gaze360
from gazeflow.face.datasets.mpiifacegaze import MpiiFaceGaze
from gazeflow.face.datasets.synthetic import SyntheticFaces
from gazeflow.face.datasets.table import FaceTable
from gazeflow.face.evaluate import metrics
from gazeflow.face.nets.students import TimmStudent
from gazeflow.face.recipe import Fiud
from gazeflow.face.uncertainty import baselines, factors, teachers
from gazeflow.plugin.component import Component

COMPONENTS: list[type[Component]] = [
    Fiud,
    *(SyntheticFaces, FaceTable, MpiiFaceGaze, Gaze360, EthXGaze),
    *(factors.Illumination, factors.Sharpness, factors.Geometry, factors.HeadPose, factors.Eyes, factors.Iris),
    *(teachers.LightGBM, teachers.CatBoost),
    TimmStudent,
    *(baselines.Nll, baselines.McDropout, baselines.Ensemble),
    *(metrics.AngularError, metrics.Spearman, metrics.Ause, metrics.KeptError),
]
