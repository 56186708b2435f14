import os
import subprocess
import sys

import pytest

from gazeflow.graph.fingerprint import code_fingerprint
from tests.files import save

CODE = '''"""A module."""
class Mine:
    """A class."""
    size = 1
    """An option."""
    def call(self):
        "A method."
        return "one"  # A comment.
'''


def test_only_code_changes_a_fingerprint(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def fingerprint(source):
        save(tmp_path / "worded.py", source)
        return code_fingerprint(["worded"])

    first = fingerprint(CODE)
    assert fingerprint("\n\n" + CODE.replace("A ", "Another ").replace('    """An option."""\n', "")) == first
    assert fingerprint(CODE.replace('"one"', '"three"')) != first


FINDER = """
import sys
from importlib.machinery import PathFinder
class Finder:
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, ["source"]) if name == "helper" else None
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("install", ["path", "finder", "namespace", "copy", "release"])
def test_editing_a_local_package_that_a_plugin_imports_changes_its_fingerprint(tmp_path, install):
    site, home = tmp_path / "site", tmp_path / ("site" if install in ("copy", "release") else "source")
    save(site / "plugin.py", "def call():\n    from helper.maths import scale\n")
    save(site / "helper-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: helper\nVersion: 1.0\n")
    save(site / "helper-1.0.dist-info/top_level.txt", "helper\n")
    if install == "copy":
        save(site / "helper-1.0.dist-info/direct_url.json", '{"url": "file:///helper", "dir_info": {}}')
    if install != "namespace":
        save(home / "helper/__init__.py", "")
    script = FINDER if install == "finder" else f"import sys; sys.path.append({str(home)!r})\n"
    script += "from gazeflow.graph.fingerprint import code_fingerprint; print(code_fingerprint(['plugin']))"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])}

    def fingerprint(scale):
        save(home / "helper/maths.py", f"scale = {scale}")
        save(site / "helper-1.0.dist-info/RECORD", f"helper/maths.py,sha256={scale if home == site else 0},9\n")
        return subprocess.check_output([sys.executable, "-c", script], env=environment)

    # A release is known by its version, which spares reading all of torch.
    assert (fingerprint(1) == fingerprint(2)) == (install == "release")
