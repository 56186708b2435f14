"""The losses of FIUD and its baselines. Equation numbers are the paper's."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gazeflow.training.task import Term, masked_term


def gaze_vectors(angles_deg: Tensor) -> Tensor:
    """(pitch, yaw) in degrees, (..., 2), to unit vectors (..., 3)."""
    pitch, yaw = (angles_deg * (torch.pi / 180)).unbind(-1)
    return torch.stack([-pitch.cos() * yaw.sin(), -pitch.sin(), -pitch.cos() * yaw.cos()], -1)


def gaze_angles(vectors: Tensor) -> Tensor:
    """(..., 3), of any length, to (pitch, yaw) in degrees, (..., 2)."""
    x, y, z = vectors.unbind(-1)
    return torch.stack([torch.atan2(-y, (x * x + z * z).sqrt()), torch.atan2(-x, -z)], -1) * (180 / torch.pi)


def angle_deg(a: Tensor, b: Tensor) -> Tensor:
    """Between vectors (..., 3). Unlike the arc cosine's, its gradient is finite at 0°."""
    a, b = normalize(a, dim=-1), normalize(b, dim=-1)
    sine = (torch.linalg.cross(a, b).square().sum(-1) + 1e-14).sqrt()
    return torch.rad2deg(torch.atan2(sine, (a * b).sum(-1)))


def negative_log_likelihood(error: Tensor, sigma: Tensor) -> Tensor:
    """Equation 1, for each sample."""
    variance = sigma.square() + 1e-6
    return error.square() / (2 * variance) + variance.log() / 2


def distillation(sigma: Tensor, target: Tensor, weight: float = 1.0) -> Term:
    """Equation 6, over the samples whose target is not NaN."""
    return masked_term((sigma - target.nan_to_num()).square(), target.isfinite(), weight)


def ranking(
    sigma: Tensor,
    target: Tensor,
    margin: float,
    weight: float = 1.0,
    from_all_ranks: Callable[[Tensor], Tensor] | None = None,
) -> Term:
    """Equation 7, over the batch's pairs whose targets differ and are not NaN.

    With `from_all_ranks`, over the pairs of one of this rank's samples and one of any rank's.
    """
    other_sigma, other_target = sigma, target
    if from_all_ranks:
        other_sigma, other_target = from_all_ranks(sigma).nan_to_num(), from_all_ranks(target)
        # A sample is second in as many pairs as it is first, to the same effect, and those carry no gradient here.
        sigma = 2 * sigma - sigma.detach()
    order = (target[:, None] - other_target[None]).nan_to_num().sign()
    return masked_term((margin - order * (sigma[:, None] - other_sigma[None])).relu(), order != 0, weight)


def mean_and_spread(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Several answers (K, B, 3) to their mean direction (B, 3) and root mean square angle from it (B,)."""
    mean = normalize(vectors.float(), dim=-1).mean(0)
    return mean, angle_deg(vectors.float(), mean.expand_as(vectors)).square().mean(0).sqrt()
