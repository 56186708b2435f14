"""The import rules that import-linter cannot see."""

import re
import subprocess
import sys

import pytest

from tests import tiny

NOT_ON_A_BARE_IMAGE = (
    "av catboost click cv2 h5py lightgbm matplotlib mediapipe onnxruntime platformdirs polars rich ruamel scipy"
)


def test_example_plugins_use_the_public_api_alone():
    sources = "".join(path.read_text() for path in tiny.ROOT.glob("plugins/*/gazeflow_*/*.py"))
    assert set(re.findall(r"(?:from|import) (gazeflow\b[\w.]*)", sources)) == {"gazeflow.api"}


@pytest.mark.slow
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
