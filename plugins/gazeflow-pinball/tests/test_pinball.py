import pytest
import torch
from gazeflow_pinball import Pinball

from gazeflow.testing import check_component


def test_contract():
    check_component(Pinball())


def test_the_loss_is_least_at_the_quantile():
    method, errors, guesses = Pinball(quantiles=[0.9]), torch.linspace(0, 20, 201), torch.linspace(0, 2, 41)
    best = min(guesses, key=lambda guess: method.loss(errors, guess.expand(201, 1)).mean())
    assert method.uncertainty(best.reshape(1, 1)).item() == pytest.approx(18)
