import pytest
import torch
from gazeflow_longpast import CausalConv, Dilated, MotionGate

import gazeflow
from gazeflow.api import Shape, Window
from gazeflow.testing import check_component


@pytest.mark.parametrize("component", [Dilated(horizon=2), CausalConv(), MotionGate()], ids=lambda each: each.name)
def test_contract(component):
    check_component(component)


def test_the_third_layer_reads_every_fourth_frame():
    layer, tokens = CausalConv().build(Shape(8, 2, 2)), torch.randn(1, 12, 5, 8, requires_grad=True)
    window = Window(*Dilated().reach(2, 3, 8), torch.ones(1, 12, dtype=torch.bool))
    layer(tokens, window)[0, -1].square().sum().backward()
    assert tokens.grad[0].abs().sum((1, 2)).nonzero().flatten().tolist() == [3, 7, 11]


def test_a_gru_cannot_skip_frames():
    with pytest.raises(gazeflow.InputError, match="'gru' cannot honour the mask 'dilated'"):
        gazeflow.run({"recipe": "ego", "temporal": "gru", "mask": "dilated"})


def test_all_three_train_together_through_the_entry_point(tmp_path, monkeypatch):
    monkeypatch.setenv("GAZEFLOW_CACHE", str(tmp_path / "cache"))
    spec = {
        "recipe": "ego",
        "data": {"videos": 4, "seconds": 4},
        "frames": {"stride": 3},
        "encoder": {"model": "test_vit", "size": 48, "pretrained": False},
        "decoder": {"width": 16, "layers": 2, "heads": 2},
        "temporal": "causal_conv",
        "mask": {"type": "dilated", "horizon": 2},
        "glf": "motion_gate",
        "train": {"epochs": 1},
        "fast_paths": [],
    }
    result = gazeflow.run(spec, out=tmp_path / "run")
    assert result.metrics.filter(method="student", metric="f1")["value"].item() > 0
    assert gazeflow.load(result.folder).export(tmp_path / "step.onnx") < 1e-3
