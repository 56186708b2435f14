"""The keys of a fiud spec."""

from collections.abc import Iterable

from pydantic import Field

from gazeflow.face.contracts import Baseline, FaceMetric, FactorExtractor, Student, Teacher
from gazeflow.face.datasets.contract import FaceDataset
from gazeflow.face.datasets.synthetic import SyntheticFaces
from gazeflow.face.evaluate.metrics import AngularError, Ause, KeptError, Spearman
from gazeflow.face.nets.students import TimmStudent
from gazeflow.face.options import Augment, Distillation, GazePredictions, PersonSplit
from gazeflow.face.uncertainty.baselines import Ensemble, McDropout, Nll
from gazeflow.face.uncertainty.factors import PAPER_EXTRACTORS
from gazeflow.face.uncertainty.measure import MODEL_FACTORS
from gazeflow.face.uncertainty.teachers import LightGBM
from gazeflow.recipe import Spec, repeated_names
from gazeflow.training.options import Train


class FiudSpec(Spec):
    """A spec with `recipe: fiud`."""

    data: FaceDataset = SyntheticFaces()
    """What to train, validate and test on."""
    test_data: dict[str, FaceDataset] = {}
    """More data sets to test on, by name. Their metrics end in `@name`."""
    split: PersonSplit = PersonSplit()
    """How people are split."""
    factors: list[FactorExtractor] = Field(default=PAPER_EXTRACTORS, min_length=1)
    """What the teacher sees."""
    teacher: Teacher = LightGBM()
    """Predicts error from the factors."""
    student: Student = TimmStudent()
    """The network that is deployed."""
    gaze_model: GazePredictions | None = None
    """Train only an uncertainty student, for the model whose predictions these are."""
    train: Train = Train(epochs=8)
    """Of the gaze model. The two stages keep its batch size, weight decay and warm-up."""
    augment: Augment = Augment()
    """Random changes to training crops."""
    distillation: Distillation = Distillation()
    """How the uncertainty head is taught."""
    coverage: float = Field(default=0.9, gt=0, lt=1)
    """The share of true gazes that each prediction's cone should hold."""
    baselines: list[Baseline] = [Nll(), McDropout(), Ensemble()]
    """Scored beside FIUD. They need a gaze model of our own, and so are left out with `gaze_model`."""
    metrics: list[FaceMetric] = Field(default=[AngularError(), Spearman(), Ause(), KeptError()], min_length=1)
    """Each is reported on all test samples and, ending in `_face_found`, on those with landmarks."""

    def conflicts(self) -> Iterable[tuple[str, str]]:
        for key in ("factors", "baselines", "metrics"):
            yield from repeated_names(key, getattr(self, key))
        names = [*MODEL_FACTORS, *(name for extractor in self.factors for name in extractor.factors)]
        if len(set(names)) < len(names) and len({extractor.name for extractor in self.factors}) == len(self.factors):
            yield "factors", f"two extractors give a factor named '{max(names, key=names.count)}'"
        folds, fold = self.split.folds, self.split.fold
        if fold is not None and (folds is None or (isinstance(folds, int) and fold >= folds)):
            yield "split.fold", "must be below `split.folds`"
        if folds and self.test_data:
            yield "test_data", "cannot be used with `split.folds`, which trains several models"
        if self.gaze_model and (self.test_data or self.distillation.model_factors):
            yield "gaze_model", "a table cannot answer for `test_data` or `distillation.model_factors`"
        if not self.distillation.stage2.epochs:
            yield "distillation.stage2.epochs", "must be at least 1, since only stage 2 trains the uncertainty"
        loss = self.distillation.loss
        if not (loss.distill or loss.rank or loss.rank_errors or loss.likelihood):
            yield "distillation.loss", "no term trains the uncertainty"
        if (
            not self.student.gaze_dropout
            and not self.gaze_model
            and any(isinstance(b, McDropout) for b in self.baselines)
        ):
            yield "student.gaze_dropout", "must be above 0 for the mc_dropout baseline"
        if self.train.batch_size < 2 * self.compute.devices * self.compute.nodes:
            yield "train.batch_size", "each device needs at least two samples"
