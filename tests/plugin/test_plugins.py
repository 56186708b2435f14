import os
import subprocess
import sys
from pathlib import Path

import pytest

import gazeflow
from gazeflow.plugin.registry import registry
from tests import tiny
from tests.files import save

HOOK = "\n@hookimpl\ndef gazeflow_components():\n    return [Mine]\n"
METRIC = (
    """
from gazeflow.api import FaceMetric, hookimpl
class Mine(FaceMetric):
    "Says seven."
    name = "mine"
    unused: int = 0
    "Changes nothing."
    def compute(self, error_deg, uncertainty):
        return 7
"""
    + HOOK
)
LAYER = (
    """
from gazeflow import api
from gazeflow.api import hookimpl
class Mine(api.BASE):
    name = "mine"
    mixes_time = True
    def build(self, shape):
        import torch
        class Network(api.Layer):
            def __init__(self):
                super().__init__()
                self.gate = torch.nn.Parameter(torch.zeros(shape.width))
            def forward(self, tokens, window):
                return BODY
        return Network()
"""
    + HOOK
)


@pytest.fixture
def installed(tmp_path):
    """Installs a module as a package with an entry point, and returns a way to run gazeflow beside it."""

    def install(package, source):
        module = package.replace("-", "_")
        save(tmp_path / f"site/{module}.py", source)
        save(
            tmp_path / f"site/{module}-1.0.dist-info/METADATA",
            f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n",
        )
        save(tmp_path / f"site/{module}-1.0.dist-info/entry_points.txt", f"[gazeflow]\n{module} = {module}\n")
        return lambda *arguments: subprocess.run(
            [sys.executable, "-m", "gazeflow", *arguments],
            env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
            capture_output=True,
            text=True,
        )

    return install


def test_a_plugin_that_fails_on_import_is_named_and_stops_nothing_else(installed):
    run = installed("gaze-broken", "import missing_library")
    fine, wanted = (run("validate", tiny.written(tiny.face() | change)) for change in ({}, {"metrics": ["mine"]}))
    assert (fine.returncode, wanted.returncode) == (0, 2)
    assert "gaze-broken failed to load: ModuleNotFoundError: No module named 'missing_library'" in fine.stderr
    assert "It may be in gaze-broken" in wanted.stderr


def test_a_name_clash_names_both_packages(installed):
    installed("gaze-one", METRIC)
    result = installed("gaze-two", METRIC)("validate", tiny.written(tiny.face() | {"metrics": ["mine"]}))
    assert result.returncode == 2
    assert "gaze-one" in result.stderr
    assert "gaze-two" in result.stderr


def test_plugins_and_schema_show_a_file_plugin(cli):
    plugin = save(Path("mine.py"), METRIC)
    assert "Says seven." in cli("plugins", "metric", "--plugin", plugin).stdout
    assert "Changes nothing." in cli("plugins", "mine", "--plugin", plugin).stdout
    schema = cli("schema", "--plugin", plugin).stdout
    assert '"const": "mine"' in schema
    assert '"description": "Changes nothing."' in schema
    assert "depth   integer  4" in cli("plugins", "catboost").stdout
    assert "Did you mean 'catboost'" in cli("plugins", "catbost", status=2).stderr


@pytest.mark.slow
def test_editing_a_plugin_reruns_the_steps_that_used_it_and_no_other(cli, photos):
    command = [
        "run",
        tiny.written(tiny.face(photos) | {"metrics": ["mine"]}),
        "--plugin",
        save(Path("mine.py"), METRIC),
    ]
    assert "7.00" in cli(*command).stdout
    save(Path("mine.py"), METRIC.replace("7", "8"))
    edited = cli(*command)
    assert "8.00" in edited.stdout
    assert tiny.steps_run(edited) == ["results"]


@pytest.mark.parametrize(("body", "cause"), [
    ("[1, 2]", "returned a value of shape (2,), where shape () is required"),
    ("1 / 0", "ZeroDivisionError"),
])  # fmt: skip
def test_a_plugin_that_misbehaves_in_a_step_is_named(cli, photos, body, cause):
    plugin = save(Path("mine.py"), METRIC.replace("7", body))
    message = cli("run", tiny.written(tiny.face(photos) | {"metrics": ["mine"]}), "--plugin", plugin, status=2).stderr
    assert "mine.py" in message.splitlines()[-1]
    assert cause in message


@pytest.mark.parametrize(("kind", "base"), [("temporal", "TemporalBlock"), ("glf", "Glf")])
@pytest.mark.parametrize(("body", "cause"), [
    ("tokens + self.gate * tokens.mean(1, keepdim=True)", "reads future frames"),
    ("tokens + self.gate * tokens.roll(-1, 1) * self.training", "reads future frames"),
    ("tokens[..., :-1]", "where shape"),
    ("tokens + window.shift(tokens, 1)", "ignores the mask's look-ahead"),
], ids=["leaks", "leaks in training", "shape", "no look-ahead"])  # fmt: skip
def test_a_layer_that_breaks_its_mask_is_stopped_before_it_trains(cli, videos, kind, base, body, cause):
    plugin = save(Path("mine.py"), LAYER.replace("BASE", base).replace("BODY", body))
    result = cli("run", tiny.written(tiny.ego(videos) | {kind: "mine"}), "--plugin", plugin, status=2)
    assert f"The {kind} 'mine' from {plugin.resolve()}" in result.stderr
    assert cause in result.stderr
    assert "train_student" not in tiny.steps_run(result)


def test_a_stored_model_never_loads_its_plugin_by_itself(cli, videos):
    plugin = save(Path("mine.py"), LAYER.replace("BASE", "Glf").replace("BODY", "tokens * (1 + self.gate)"))
    cli("run", tiny.written(tiny.ego(videos) | {"glf": "mine", "mask": "causal"}), "--plugin", plugin, "--out", "run")
    cli("plugins")
    predict = ["predict", "run", videos.parent / "scene000.mp4", "--out", "out.csv"]
    assert "pass --plugin" in cli(*predict, status=2).stderr
    cli(*predict, "--plugin", plugin)


def test_trackers_get_events_and_tensorboard_gets_curves(cli, videos, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    tracker = "from gazeflow.api import hookimpl\n@hookimpl\ndef gazeflow_event(event):\n    print(event.kind)\n"
    monkeypatch.setenv("GAZEFLOW_TENSORBOARD", "")
    spec = tiny.written(tiny.ego(videos) | {"seed": 314})
    result = cli("run", spec, "--plugin", save(Path("tracker.py"), tracker), "--tensorboard", "logs")
    assert [result.stdout.count(kind) for kind in ("epoch_finished", "run_finished")] == [2, 1]
    assert result.stdout.count("step_started") == result.stdout.count("step_finished") == len(tiny.steps_run(result))
    curves = EventAccumulator(str(next(Path("logs").glob("train_student-*")))).Reload()
    assert sorted(event.step for event in curves.Scalars("distill")) == [1, 2]


def test_version_completion_and_init(cli):
    assert gazeflow.__version__ in cli("--version").stdout
    asking = os.environ | {
        "_GAZEFLOW_COMPLETE": "bash_complete",
        "COMP_WORDS": "gazeflow plugins catb",
        "COMP_CWORD": "2",
    }
    assert (
        subprocess.check_output([sys.executable, "-m", "gazeflow"], env=asking, text=True).strip() == "plain,catboost"
    )
    save(Path("specs/fiud.yaml"), "mine")
    cli("init")
    assert Path("specs/fiud.yaml").read_text() == "mine"
    cli("validate", "specs/ego_attention.yaml")


def test_a_forgotten_list_or_flag_is_named(cli):
    spec = tiny.written(tiny.face() | {"metrics": ["mine"]})
    assert "`--plugin`" in cli("validate", spec, status=2).stderr
    plugin = save(Path("mine.py"), METRIC.replace("[Mine]", "Mine"))
    assert "must return a list of classes" in cli("validate", spec, "--plugin", plugin, status=2).stderr


def glf_class(name):
    from gazeflow.api import Glf

    contract = next(cls for cls in registry().of(Glf) if cls.name == "none")
    return type("Mine", (contract,), {"name": name, "__module__": __name__})


def test_a_component_passed_as_an_object_trains_and_predicts(cli, videos):
    folder = gazeflow.run(tiny.ego(videos) | {"glf": glf_class("an_object")()}).folder
    assert '"an_object"' in (folder / "model/model.json").read_text()
    cli("predict", folder, videos.parent / "scene000.mp4", "--out", "out.csv")
    assert len(Path("out.csv").read_text().splitlines()) > 1


def test_an_object_with_a_registered_name_is_refused_before_any_work(videos, empty_cache):
    with pytest.raises(gazeflow.InputError, match="Give it a `name` of its own"):
        gazeflow.run(tiny.ego(videos) | {"glf": glf_class("none")()})
    assert not empty_cache.exists()
