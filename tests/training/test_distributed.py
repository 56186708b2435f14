import json
import os
import socket
import subprocess
import sys

import polars as pl
import pytest
import torch

import gazeflow
from gazeflow.graph.schedule import Scheduler
from tests import tiny
from tests.training import gradients, toy


def on_two_ranks(module, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1]), "WORLD_SIZE": "2"}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", module.__name__, tmp_path / f"{rank}.pt"],
            env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank, "PYTHONPATH": str(tiny.ROOT)},
        )
        for rank in "01"
    ]
    assert [rank.wait(300) for rank in ranks] == [0, 0]


@pytest.mark.slow
def test_two_ranks_with_unequal_shares_give_one_ranks_gradients(tmp_path):
    on_two_ranks(gradients, tmp_path)
    gradients.main("alone.pt")
    first, second, alone = (torch.load(f"{name}.pt") for name in (0, 1, "alone"))
    assert first["valid"] != second["valid"]
    assert first["valid"] + second["valid"] == alone["valid"]
    for rank in (first, second):
        torch.testing.assert_close(rank["ego"], alone["ego"], atol=1e-6, rtol=1e-4)
        torch.testing.assert_close(rank["face"], alone["face"], atol=1e-4, rtol=1e-3)


@pytest.mark.slow
def test_two_ranks_accumulate_average_resume_and_stop_together_as_one_would(tmp_path):
    on_two_ranks(toy, tmp_path)
    alone = toy.Toy(noisy=False, curve=toy.CURVE)
    toy.train(alone, "alone", **toy.EVERYTHING | {"accumulate": 1})
    assert len(json.loads((tmp_path / "shared/history.json").read_text())) == 4
    for rank in "01":
        torch.testing.assert_close(torch.load(f"{rank}.pt") | {"seen": alone.seen}, toy.weights(alone))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "fixture", "keys"), [(tiny.face, "photos", ["id"]), (tiny.ego, "videos", ["recording", "frame"])]
)
def test_both_recipes_finish_on_two_ranks_and_test_each_sample_once(request, make, fixture, keys):
    spec = make(request.getfixturevalue(fixture))
    one, two = (gazeflow.run(spec, overrides={"compute.devices": devices}).folder for devices in (1, 2))
    samples = [pl.read_parquet(folder / "predictions.parquet").select("method", *keys) for folder in (one, two)]
    assert samples[0].equals(samples[1])
    assert samples[1].is_unique().all()
    assert {facts.get("ranks") for facts in json.loads((two / "provenance.json").read_text())["steps"].values()} == {
        None,
        2,
    }


@pytest.mark.slow
def test_variants_spread_over_workers(videos):
    spec = tiny.ego(videos) | {"ablate": {"vary": {"glf": ["dot", "none"]}, "seeds": [11]}}
    gazeflow.run(tiny.ego(videos))
    result = gazeflow.ablate(spec, scheduler=Scheduler(jobs=2))
    assert set(result.metrics["variant"]) == {"dot", "none"}
    assert not result.failures
