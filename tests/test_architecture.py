"""The import rules in CONTRIBUTING.md."""

import ast
import subprocess
import sys

from tests import tiny

PACKAGE = tiny.ROOT / "gazeflow"
NOT_ON_A_BARE_IMAGE = (
    "av catboost click cv2 h5py lightgbm matplotlib mediapipe onnxruntime platformdirs polars rich ruamel scipy"
)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def importers(prefix):
    """The top-level files and folders of the package that import this module or anything in it."""
    files = PACKAGE.rglob("*.py")
    return {
        path.relative_to(PACKAGE).parts[0]
        for path in files
        if any(f"{name}.".startswith(f"{prefix}.") for name in imports(path))
    }


def test_only_the_plugin_surface_names_the_recipes():
    for recipe in ("face", "ego"):
        assert importers(f"gazeflow.{recipe}") == {recipe, "builtin.py", "api.py", "testing"}


def test_only_the_training_loop_uses_fabric():
    assert importers("lightning_fabric") == {"training"}


def test_pickles_only_travel_between_processes():
    assert importers("pickle") == {"graph"}
    assert "pickle" not in set(imports(PACKAGE / "graph/cache.py"))


def test_example_plugins_use_the_public_api_alone():
    used = {name for path in tiny.ROOT.glob("plugins/*/gazeflow_*/*.py") for name in imports(path)}
    assert {name.rpartition(".")[0] for name in used if name.startswith("gazeflow.")} == {"gazeflow.api"}


def test_gpu_tests_and_benchmarks_need_only_the_light_dependencies():
    arguments = [
        "-q",
        "--assert=plain",
        "--disable-plugin-autoload",
        "tests/training/test_devices.py",
        "benchmarks/test_networks.py",
        "-m",
        "",
        "-k",
        "float32 and cpu and lowers",
    ]
    code = f"import sys, pytest; sys.modules.update(dict.fromkeys({NOT_ON_A_BARE_IMAGE.split()}))"
    code += f"; sys.exit(pytest.main({arguments}))"
    result = subprocess.run([sys.executable, "-c", code], cwd=tiny.ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
