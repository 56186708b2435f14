"""The ego recipe's built-in components."""

from gazeflow.ego.datasets.ego4d import Ego4D
from gazeflow.ego.datasets.egtea import Egtea
from gazeflow.ego.datasets.pro_lab import TobiiProLab
from gazeflow.ego.datasets.pupil import PupilCloud, PupilNeon, PupilPlayer
from gazeflow.ego.datasets.synthetic import SyntheticEgo
from gazeflow.ego.datasets.table import VideoTable
from gazeflow.ego.datasets.tobii import TobiiGlasses2, TobiiGlasses3
from gazeflow.ego.evaluate import metrics
from gazeflow.ego.inputs.augment import Crop, Flip
from gazeflow.ego.inputs.side import MeasuredGaze, Motion, OwnHeatmaps
from gazeflow.ego.nets import blocks, encoders, masks
from gazeflow.ego.nets.baselines import Glc
from gazeflow.ego.nets.heads import LinearHead
from gazeflow.ego.nets.losses import Kl, Likelihood
from gazeflow.ego.recipe import Ego
from gazeflow.plugin.component import Component

COMPONENTS: list[type[Component]] = [
    Ego,
    *(SyntheticEgo, VideoTable, Egtea, Ego4D, PupilNeon, PupilCloud, PupilPlayer),
    *(TobiiGlasses2, TobiiGlasses3, TobiiProLab),
    *(encoders.DinoV3, encoders.DinoV2),
    *(blocks.Divided, blocks.Joint, blocks.Gru, blocks.NoTemporal),
    *(masks.Causal, masks.Lookahead, masks.ExactHorizon),
    *(blocks.Dot, blocks.CrossAttention, blocks.GlobalLocal, blocks.NoGlf),
    *(Motion, MeasuredGaze, OwnHeatmaps),
    LinearHead,
    *(Kl, Likelihood),
    *(Flip, Crop),
    Glc,
    *(metrics.F1, metrics.F1All, metrics.Auc, metrics.Aae, metrics.LikelihoodGain, metrics.Confidence),
]
