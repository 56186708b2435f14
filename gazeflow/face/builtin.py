"""The fiud recipe's built-in components."""

from gazeflow.face.datasets.eth_xgaze import EthXGaze
from gazeflow.face.datasets.gaze360 import Gaze360
from gazeflow.face.datasets.mpiifacegaze import MpiiFaceGaze
from gazeflow.face.datasets.rendered.dataset import RenderedFaces
from gazeflow.face.datasets.synthetic import SyntheticFaces
from gazeflow.face.datasets.table import FaceTable
from gazeflow.face.detect.contract import MediaPipe
from gazeflow.face.evaluate import metrics
from gazeflow.face.inputs import augment, views
from gazeflow.face.nets import heads
from gazeflow.face.nets.students import ConvNet, TimmStudent
from gazeflow.face.recipe import Fiud
from gazeflow.face.uncertainty import factors, methods, teachers
from gazeflow.plugin.component import Component

COMPONENTS: list[type[Component]] = [
    Fiud,
    *(SyntheticFaces, RenderedFaces, FaceTable, MpiiFaceGaze, Gaze360, EthXGaze),
    *(factors.Illumination, factors.Sharpness, factors.Geometry, factors.HeadPose, factors.Eyes, factors.Iris),
    *(teachers.LightGBM, teachers.CatBoost),
    MediaPipe,
    *(views.FaceCrop, views.EyeStrip, views.HeadAngles),
    *(augment.Flip, augment.Jitter, augment.Spoil),
    *(TimmStudent, ConvNet),
    *(heads.Vector, heads.Angles, heads.Angular),
    *(methods.Distilled, methods.Plain, methods.Nll, methods.FeatureDistance, methods.McDropout, methods.Ensemble),
    *(metrics.AngularError, metrics.ErrorLessBias, metrics.Spearman, metrics.Ause, metrics.KeptError),
]
