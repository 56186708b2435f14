"""What each phase of training sees and minimises."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from gazeflow.face.contracts import Baseline
from gazeflow.face.nets import losses
from gazeflow.face.nets.network import GazeNetwork
from gazeflow.face.options import Augment, Loss
from gazeflow.training.task import Task, Term, masked_term

_VALIDATION_SAMPLES = 256


@dataclass
class Samples:
    """Faces to train or validate on."""

    crops: Sequence[Any]
    """The store of crops, followed by its degraded copies."""
    rows: np.ndarray
    gaze: np.ndarray
    """Unit vectors, (N, 3)."""
    targets: np.ndarray | None = None
    """The teacher's prediction for each store and sample, NaN where it gives none."""
    given_error: np.ndarray | None = None
    """The errors of someone else's gaze model."""


class FaceTask(Task):
    """Trains the gaze alone. The subclasses change the loss."""

    smallest_batch = 2  # For batch norm.

    def __init__(
        self, network: GazeNetwork, data: Samples, held_out: Samples, augment: Augment, backbone_lr_scale: float = 1.0
    ) -> None:
        super().__init__()
        self.network, self.data, self.held_out, self.augment = network, data, held_out, augment
        self.samples, self.backbone_lr_scale = len(data.rows), backbone_lr_scale
        network.backbone.requires_grad_(backbone_lr_scale > 0)

    def lr_scale(self, parameter_name: str) -> float:
        return self.backbone_lr_scale if ".backbone." in parameter_name or ".gaze_head." in parameter_name else 1.0

    def train(self, mode: bool = True) -> "FaceTask":
        super().train(mode)
        self.network.backbone.train(mode and self.backbone_lr_scale > 0)
        return self

    def sample(self, index: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        data, augment = self.data, self.augment
        # Half of the samples come from the degraded copies. A crop that is degraded afresh has no teacher target.
        store = int(rng.integers(1, len(data.crops))) if len(data.crops) > 1 and rng.random() < 0.5 else 0
        stored = data.crops[store][data.rows[index]]
        crop = augment.degrade.apply(stored, rng) if augment.degrade and not store else stored
        mirror = -1 if augment.flip and rng.random() < 0.5 else 1
        zoom, (x, y) = 1 + rng.uniform(-1, 1) * augment.zoom, rng.uniform(-2, 2, 2) * augment.shift
        gain = (1 + rng.uniform(-1, 1) * augment.colour) * (1 + rng.uniform(-0.5, 0.5, 3) * augment.colour)
        values = {
            "gaze": data.gaze[index] * [mirror, 1, 1],
            "warp": [[mirror * zoom, 0, x], [0, zoom, y]],
            "gain": gain,
            "target": data.targets[store, index] if data.targets is not None and crop is stored else np.nan,
        }
        if data.given_error is not None:
            values["given_error"] = data.given_error[index]
        return {"crop": crop} | {name: np.asarray(value, np.float32) for name, value in values.items()}

    def forward(self, batch: SimpleNamespace) -> dict[str, Term]:
        with torch.autocast(batch.crop.device.type, enabled=False):
            crops = batch.crop.permute(0, 3, 1, 2).float()
            grid = affine_grid(batch.warp, list(crops.shape), align_corners=False)
            crops = grid_sample(crops, grid, padding_mode="reflection", align_corners=False)
            crops = (crops.permute(0, 2, 3, 1).contiguous() * batch.gain[:, None, None]).clamp(max=255)
        features = self.network.features(crops)
        if self.data.given_error is not None:
            return self.terms(features, batch.given_error, batch.target)
        return self.terms(features, losses.angle_deg(self.network.gaze(features), batch.gaze), batch.target)

    def terms(self, features: Tensor, error_deg: Tensor, target_deg: Tensor) -> dict[str, Term]:
        return {"error (°)": _mean(error_deg, 0.1)}

    def validate(self) -> dict[str, float]:
        if self.data.given_error is not None:
            return {}
        device, errors = self.network.gaze_head.weight.device, []
        picked = np.unique(np.linspace(0, len(self.held_out.rows) - 1, _VALIDATION_SAMPLES).astype(int))
        for part in np.array_split(picked, -(-len(picked) // 32)):
            crops = torch.from_numpy(self.held_out.crops[0][self.held_out.rows[part]]).to(device)
            gaze = self.network.gaze(self.network.features(crops)).cpu()
            errors.append(losses.angle_deg(gaze, torch.from_numpy(self.held_out.gaze[part]).float()))
        return {"validation error (°)": torch.cat(errors).mean().item()}


class DistillationTask(FaceTask):
    """Equation 9, with the gaze loss and our own terms. With only the auxiliary term it is stage 1, equation 8."""

    def __init__(self, loss: Loss, *shared: Any) -> None:
        super().__init__(*shared)
        self.loss = loss

    def terms(self, features: Tensor, error_deg: Tensor, target_deg: Tensor) -> dict[str, Term]:
        loss, terms = self.loss, {}
        error, target = error_deg.detach() / loss.unit_deg, target_deg / loss.unit_deg
        if self.data.given_error is None:
            terms["error (°)"] = _mean(error_deg, loss.gaze / loss.unit_deg)
        if loss.auxiliary:
            terms["auxiliary"] = losses.distillation(
                self.network.auxiliary(features) / loss.unit_deg, error, loss.auxiliary
            )
        if loss.distill or loss.rank or loss.rank_errors or loss.likelihood:
            sigma = self.network.sigma(features) / loss.unit_deg
            candidates = {
                "distill": losses.distillation(sigma, target, loss.distill),
                "rank": losses.ranking(sigma, target, loss.margin, loss.rank),
                "rank_errors": losses.ranking(sigma, error, loss.margin, loss.rank_errors),
                "likelihood": _mean(losses.negative_log_likelihood(error, sigma), loss.likelihood),
            }
            terms |= {name: term for name, term in candidates.items() if term.weight}
        return terms


class BaselineTask(FaceTask):
    def __init__(self, baseline: Baseline, *shared: Any) -> None:
        super().__init__(*shared)
        self.baseline = baseline

    def terms(self, features: Tensor, error_deg: Tensor, target_deg: Tensor) -> dict[str, Term]:
        loss = self.baseline.loss(error_deg, self.network.sigma(features))
        self.baseline.expect_shape("a loss", loss, tuple(error_deg.shape))
        return {"loss": _mean(loss, 1.0), "error (°)": _mean(error_deg, 0.0)}


def _mean(values: Tensor, weight: float) -> Term:
    return masked_term(values, torch.ones_like(values), weight)
