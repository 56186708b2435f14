import json
import math
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from gazeflow.api import Compute, Optimiser, Schedule, Train
from gazeflow.errors import InputError, RunError
from gazeflow.training import loop
from gazeflow.training.task import Task, Term
from gazeflow.training.trainer import Trainer
from tests import tiny
from tests.training.toy import CURVE, Interrupted, Toy, train, weights

CPU = Compute(device="cpu", precision="float32")


def same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def history(folder):
    return json.loads(Path(folder, "history.json").read_text())


def test_no_epochs_leave_the_weights_alone():
    task = Toy()
    assert train(task, "out", epochs=0, average=0.9, patience=1)
    same(weights(task), weights(Toy()))
    assert history("out") == []


def test_the_default_is_fused_adamw_with_warm_up_and_cosine():
    ours, plain = Toy(noisy=False), Toy(noisy=False)
    train(ours, "out", epochs=4, warmup_epochs=1, weight_decay=0.1)
    groups = [{"params": [each], "weight_decay": 0.1 * (each.ndim > 1)} for each in plain.parameters()]
    optimizer = torch.optim.AdamW(groups, fused=True)
    factors = [0.5, 1, *(0.5 * (1 + math.cos(math.pi * step / 6)) for step in range(6))]
    for step, batch in Trainer(Toy(), Train(epochs=4, batch_size=12), CPU, 0).batches():
        for group in optimizer.param_groups:
            group["lr"] = 0.02 * factors[step]
        optimizer.zero_grad()
        sum(term.weight * term.total / term.size.clamp(min=1) for term in plain(batch).values()).backward()
        optimizer.step()
    same(weights(ours), weights(plain))


@pytest.mark.parametrize(("schedule", "factors"), [
    ("constant", [1, 1, 1, 1]),
    ("linear", [1, 0.75, 0.5, 0.25]),
    ("step", [1, 1, 0.1, 0.01]),
    ({"type": "timm", "algorithm": "step", "options": {"decay_epochs": 1, "decay_rate": 0.5}}, [1, 1, 0.5, 0.5]),
], ids=str)  # fmt: skip
def test_a_schedule_follows_the_warm_up(schedule, factors):
    trainer = Trainer(Toy(), Train(epochs=3, batch_size=12, lr=0.1, warmup_epochs=1, schedule=schedule), CPU, 0)
    rates = []
    for step, batch in trainer.batches():
        trainer.step(step, batch)
        rates.append(trainer.raw_optimizer.param_groups[0]["lr"] / 0.1)
    assert rates == pytest.approx([0.5, 1, *factors])


def test_pieces_give_the_whole_batchs_gradient():
    results = []
    for pieces in (1, 5):
        trainer = Trainer(Toy(noisy=False), Train(batch_size=12, accumulate=pieces), CPU, 0)
        pairs = trainer.backward(next(trainer.batches())[1])
        results.append((pairs, [each.grad for each in trainer.task.parameters()], trainer.task.seen))
    torch.testing.assert_close(*results)


def test_pieces_are_counted_with_the_dropout_that_they_train_with():
    trainer, passes = Trainer(Toy(), Train(batch_size=12, accumulate=2), CPU, 0), []
    trainer.task.register_forward_hook(lambda module, batch, terms: passes.append(terms["second"].total.item()))
    trainer.step(*next(trainer.batches()))
    assert passes[:2] == passes[2:]


def test_the_average_is_validated_and_kept_and_does_not_steer():
    plain, averaged = Toy(), Toy()
    train(plain, "plain", batch_size=24)
    train(averaged, "averaged", batch_size=24, average=0.5)
    for name in ("network.0.weight", "network.1.running_mean"):
        first, second, third = (epoch[name] for epoch in plain.validated)
        torch.testing.assert_close(weights(averaged)[name], (first + 2 * second + 4 * third) / 7)
    same(averaged.validated[-1], weights(averaged))
    assert history("averaged") == history("plain")


@pytest.mark.parametrize(("epochs", "done"), [(8, 4), (3, 3)])
@pytest.mark.parametrize("average", [None, 0.8])
def test_patience_keeps_the_best_epoch_by_the_first_figure(epochs, done, average):
    task = Toy(curve=CURVE)
    facts = train(task, "out", epochs=epochs, patience=2, average=average)
    assert (facts["kept_epoch"], len(history("out"))) == (2, done)
    same(weights(task), task.validated[2])


@pytest.mark.parametrize("optimiser", [
    "adamw", "sgd", *({"type": "timm", "algorithm": name} for name in ("lion", "lamb", "madgrad", "adafactor"))
], ids=str)  # fmt: skip
@pytest.mark.parametrize("steps_done", [3, 6])
def test_every_option_resumes_exactly(optimiser, steps_done, capsys):
    options = {"epochs": 8, "optimiser": optimiser, "accumulate": 2, "average": 0.8, "patience": 2}
    whole, resumed = Toy(curve=CURVE), Toy(curve=CURVE)
    train(whole, "whole", **options)
    with pytest.raises(Interrupted):
        train(Toy(passes=4 * steps_done + 1, curve=CURVE), "broken", **options)
    train(resumed, "broken", **options)
    assert f"resuming at training step {steps_done} " in capsys.readouterr().err
    same(resumed.validated[-1], whole.validated[-1])
    same(weights(resumed), weights(whole))
    assert history("broken") == history("whole")


class Negative(Schedule):
    name = "negative"

    def factor(self, step, steps, steps_per_epoch):
        return -1.0


class Hoarder(Optimiser):
    name = "hoarder"

    def build(self, groups, lr, fused):
        return torch.optim.SGD([group | {"kept": object()} for group in groups], lr)


@pytest.mark.parametrize(("curve", "options", "message"), [
    (None, {"patience": 1}, "needs a figure on validation data"),
    ([math.nan] * 4, {"patience": 1}, "follows 'error', which is nan"),
    (None, {"accumulate": 13}, "each of 13 pieces"),
    (None, {"optimiser": {"type": "timm", "algorithm": "lionn"}}, "Did you mean 'lion'"),
    (None, {"optimiser": {"type": "timm", "algorithm": "adahessian"}}, "second derivatives"),
    (None, {"optimiser": {"type": "timm", "options": {"beta": 0.5}}}, "cannot make lion.*beta"),
    (None, {"schedule": {"type": "timm", "algorithm": "cosin"}}, "cannot make cosin"),
    (None, {"schedule": Negative()}, "'negative'.*gave -1.0"),
    (None, {"optimiser": Hoarder()}, "'hoarder'.*holds a object"),
])  # fmt: skip
def test_options_that_cannot_work_say_why(curve, options, message):
    with pytest.raises(InputError, match=message):
        train(Toy(curve=curve), "out", **options)


def test_a_last_step_that_ruins_the_weights_is_an_error():
    task = Toy()
    task.network[0].weight.register_hook(lambda gradient: gradient * math.nan)
    with pytest.raises(RunError, match=r"not finite, in network\.0\.weight"):
        train(task, "out", epochs=1, batch_size=24)


def test_a_spec_names_them_and_each_is_another_training():
    from gazeflow.spec.load import load_study

    changes = [{}, {"train.optimiser": "sgd"}, {"train.optimiser.eps": 0.1}, {"train.schedule": "step"}]
    specs = [load_study(tiny.face(), change).spec for change in changes]
    assert len({spec.recipe.plan(spec).model.key for spec in specs}) == len(changes)


def test_a_checkpoint_is_made_when_it_is_due_though_losses_are_read_seldom(monkeypatch, capsys):
    monkeypatch.setitem(loop._STEPS_BETWEEN_READS, "cpu", 50)
    with pytest.raises(Interrupted):
        train(Toy(passes=3), "out", batch_size=4)
    train(Toy(), "out", batch_size=4)
    assert "resuming at training step 3 of 18" in capsys.readouterr().err


def test_the_ninth_variant_in_a_process_is_compiled_too(monkeypatch):
    class Variant(Task):
        samples = 2

        def __init__(self, width):
            super().__init__()
            self.layers = torch.nn.ModuleList(torch.nn.Linear(1, 1) for _ in range(width))

        def forward(self, batch):
            return {"loss": Term(sum(layer(batch.x).sum() for layer in self.layers), batch.x.sum())}

    def backend(graph, inputs):
        compiled.add(width)
        return graph

    compiled = set()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    for width in range(1, 10):
        trainer = Trainer(Variant(width), Train(), Compute(device="cpu", precision="float32", compile=True), 0)
        trainer.backward(SimpleNamespace(x=torch.ones(2, 1)))
    assert compiled == set(range(1, 10))
