"""All that a plugin needs. Importing it loads no torch; `Layer`, `Window` and the like load it on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gazeflow.data.skips import Skips
from gazeflow.ego.contracts import EgoBaseline, EgoMetric, Encoder, Glf, Mask, Reach, ScoredFrames, Shape, TemporalBlock
from gazeflow.ego.datasets.contract import Gaze, Recording, VideoDataset
from gazeflow.ego.nets.architecture import Architecture
from gazeflow.errors import InputError
from gazeflow.evaluate.scores import bootstrap, write_scores
from gazeflow.face.contracts import (
    Baseline,
    FaceMetric,
    FactorExtractor,
    FittedTeacher,
    Observation,
    Reasons,
    Student,
    Teacher,
)
from gazeflow.face.datasets.contract import Face, FaceDataset
from gazeflow.graph.step import Step
from gazeflow.plugin.component import Component
from gazeflow.plugin.hooks import Event, hookimpl
from gazeflow.plugin.options import Options
from gazeflow.recipe import Plan, Recipe, Spec

if TYPE_CHECKING:
    from gazeflow.ego.nets.layer import Layer, Window
    from gazeflow.ego.nets.temporal import SpatialLayer
    from gazeflow.face.nets.network import GazeNetwork
    from gazeflow.media.video import VideoInfo
    from gazeflow.report.page import Page, Section

__all__ = [
    "Architecture", "Baseline", "Component", "EgoBaseline", "EgoMetric", "Encoder", "Event", "Face", "FaceDataset",
    "FaceMetric", "FactorExtractor", "FittedTeacher", "Gaze", "GazeNetwork", "Glf", "InputError", "Layer", "Mask",
    "Observation", "Options", "Page", "Plan", "Reach", "Reasons", "Recipe", "Recording", "ScoredFrames", "Section",
    "Shape", "Skips", "SpatialLayer", "Spec", "Step", "Student", "Teacher", "TemporalBlock", "VideoDataset",
    "VideoInfo", "Window", "bootstrap", "hookimpl", "write_scores",
]  # fmt: skip

_HEAVY = {
    "Layer": "ego.nets.layer",
    "Window": "ego.nets.layer",
    "SpatialLayer": "ego.nets.temporal",
    "GazeNetwork": "face.nets.network",
    "VideoInfo": "media.video",
    "Page": "report.page",
    "Section": "report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _HEAVY:
        raise AttributeError(f"module 'gazeflow.api' has no attribute {name!r}")
    return getattr(import_module(f"gazeflow.{_HEAVY[name]}"), name)
