"""The built-in components. They arrive through the same hook as anyone's."""

from gazeflow.ego import blocks, encoders, masks
from gazeflow.ego import metrics as ego_metrics
from gazeflow.ego.baselines import Glc
from gazeflow.ego.datasets.ego4d import Ego4D
from gazeflow.ego.datasets.egtea import Egtea
from gazeflow.ego.datasets.pupil import PupilCloud, PupilNeon, PupilPlayer
from gazeflow.ego.datasets.synthetic import SyntheticEgo
from gazeflow.ego.datasets.table import VideoTable
from gazeflow.ego.datasets.tobii import TobiiGlasses3
from gazeflow.ego.recipe import Ego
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
        Ego,
        *(SyntheticEgo, VideoTable, Egtea, Ego4D, PupilNeon, PupilCloud, PupilPlayer, TobiiGlasses3),
        *(encoders.DinoV3, encoders.DinoV2),
        *(blocks.Divided, blocks.Joint, blocks.Gru, blocks.NoTemporal),
        *(masks.Causal, masks.Lookahead, masks.ExactHorizon),
        *(blocks.Dot, blocks.CrossAttention, blocks.GlobalLocal, blocks.NoGlf),
        Glc,
        *(ego_metrics.F1, ego_metrics.Auc, ego_metrics.Aae, ego_metrics.LikelihoodGain, ego_metrics.Confidence),
    ]
