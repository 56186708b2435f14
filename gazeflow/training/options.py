"""The training loop's options."""

from typing import Literal

from pydantic import Field

from gazeflow.plugin.options import Options
from gazeflow.training.contracts import Optimiser, Schedule
from gazeflow.training.optimisers import AdamW
from gazeflow.training.schedules import Cosine

RESUME_SUFFIX = ".resume"
"""A step's checkpoints lie beside its output folder under this suffix, so that they outlive a failed attempt."""
CUDA_DEVICES = ("auto", "cuda")
"""The values of `compute.device` that take a CUDA card."""


class Compute(Options):
    """Where and how training runs."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """`auto` takes CUDA, then MPS, then the CPU. It stops at a card that torch cannot use."""
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """Of training. `auto` is mixed precision on CUDA and on CPUs with bfloat16 units. Scoring is always float32."""
    devices: int = Field(default=1, ge=1, le=64)
    """Devices per node for one training, under DDP. `train.batch_size` is shared among them."""
    nodes: int = Field(default=1, ge=1, le=1024)
    """Nodes for one training. More than one needs Slurm."""
    compile: bool = False
    """Use `torch.compile`. It pays off on long GPU runs."""
    inference_batch: int = Field(default=64, ge=1)
    """Images in a batch when nothing is being trained."""
    checkpoint_seconds: float = Field(default=60, ge=0)
    """The most training that an interruption can lose."""

    def that_matters(self, training: bool) -> "Compute":
        """Only the options that can change a step's output, so that changing another loses no finished work."""
        kept = ("devices", "nodes", "compile") if training else ("inference_batch",)
        return Compute(device=self.device, precision=self.precision, **{name: getattr(self, name) for name in kept})


class Train(Options):
    """How the weights are fitted: by default with AdamW, a linear warm-up and then cosine decay."""

    epochs: int = Field(default=10, ge=0, le=100_000)
    """Passes over the training data. With 0 the weights stay as they start."""
    batch_size: int = Field(default=32, ge=1)
    """Samples in a step, over all devices."""
    lr: float = Field(default=1e-3, gt=0)
    """The peak learning rate."""
    weight_decay: float = Field(default=1e-5, ge=0)
    """On weight matrices, not on biases and norms."""
    warmup_epochs: float = Field(default=0.5, ge=0)
    """At most half of the training."""
    clip_norm: float | None = Field(default=None, gt=0)
    """The largest gradient norm, if any."""
    optimiser: Optimiser = AdamW()
    """What turns gradients into changes of the weights."""
    schedule: Schedule = Cosine()
    """How the learning rate falls after the warm-up."""
    accumulate: int = Field(default=1, ge=1)
    """Pass each batch in this many pieces, to save memory. Batch norm, and terms that pair samples, see one piece."""
    average: float | None = Field(default=None, gt=0, lt=1)
    """Validate and keep a moving average of the weights, with this decay for each step, such as 0.999."""
    patience: int | None = Field(default=None, ge=1)
    """Stop after this many epochs with no better validation figure, and keep the best epoch's weights."""
