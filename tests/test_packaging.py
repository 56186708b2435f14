import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import tiny


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_works_outside_the_checkout(tmp_path, source):
    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, *command], env=environment, text=True)

    if source == "wheel":
        run("-m", "build", "--no-isolation", "--outdir", "dist", tiny.ROOT)
    elif not (tiny.ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    package = next(Path("dist").glob("*.whl")) if source == "wheel" else f"git+{tiny.ROOT.as_uri()}"
    run("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", "site", package)
    assert run("-c", "import gazeflow; print(gazeflow.__file__)").startswith(str(tmp_path))
    assert Path("site/gazeflow/py.typed").exists()
    run("site/bin/gazeflow", "predict", "webcam", tiny.ROOT / "docs/images/faces.jpg", "--out", "gaze.csv")
    assert "True" in Path("gaze.csv").read_text().title()
    run("site/bin/gazeflow", "init")
    run("site/bin/gazeflow", "run", "specs/fiud.yaml", *tiny.sets(tiny.face()))
    run("site/bin/gazeflow", "new-plugin", "idea", "--kind", "mask")
    assert Path("runs/fiud/report.html").exists()
