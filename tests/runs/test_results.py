import json
import os
import re
import shutil
import time
from pathlib import Path

import pytest

import gazeflow


def test_alerts_come_first_and_name_their_variant(simulated):
    assert simulated("run", shift=2.0).stdout.startswith("ALERT: No better than chance.\n")
    variants = {"fine": {}, "bad": {"shift": 2.0}}
    printed = simulated("ablation", command="ablate", ablate={"variants": variants}).stdout
    assert printed.startswith("ALERT: bad, seed 42: No better than chance.\n\n")
    for folder in ("run", "ablation"):
        report = Path(folder, "report.html").read_text()
        assert report.index("No better than chance.") < report.index("<h2>")


def test_the_terminal_shows_the_headline_and_the_report_ranks_the_methods(simulated):
    printed = simulated("run").stdout
    assert "\nerror " in printed
    assert "worst" not in printed
    assert "The other metrics are in metrics.csv." in printed
    methods, differences = re.findall(r"<table>(.*?)</table>", Path("run/report.html").read_text(), re.DOTALL)
    assert "<th>mine</th><th>The rival</th><th>oracle</th>" in methods
    # A name that looks like a scope is only a name.
    assert "<td>worst[5%]_val</td>" in methods
    assert re.search(r'<td>Error \(°\)</td><td>[^<]*</td><td class="real">', methods)
    assert methods.count('class="real"') == 1
    assert "<td>Error (°)</td><td>-1.00 [-1.00, -1.00]</td>" in differences


@pytest.mark.parametrize("name", ["spec.yaml", "metrics.csv", "provenance.json"])
def test_overwriting_spares_an_edited_file(cli, simulated, name):
    simulated("run")
    simulated("run", "--overwrite", seed=7)
    path = Path("run", name)
    stat, edited = path.stat(), re.sub("seed: 7|method,|Linux|Windows|macOS", "seed: 8", path.read_text())
    path.write_text(edited)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    result = cli("run", "run/spec.yaml", "--plugin", "simulated.py", "--out", "run", "--overwrite", status=2)
    assert f"{path} has changed" in result.stderr
    assert path.read_text() == edited


@pytest.mark.parametrize("history", ["untouched", "edited", "edited and copied"])
def test_a_folder_without_checksums_is_replaced_only_if_its_dates_vouch_for_it(simulated, history):
    simulated("run")
    record = json.loads(Path("run/provenance.json").read_text())
    del record["sha256"], record["digest"]
    Path("run/provenance.json").write_text(json.dumps(record | {"format": 1, "written": "2020-01-01T00:00:00+00:00"}))
    for path in Path("run").iterdir():
        os.utime(path, (time.time(), 1_577_836_800))
    if history != "untouched":
        Path("run/spec.yaml").write_text("mine")
    if history == "edited and copied":
        shutil.copytree(Path("run").rename("first"), "run", copy_function=shutil.copyfile)
        Path("run/provenance.json").touch()
    simulated("run", "--overwrite", status=0 if history == "untouched" else 2)
    assert (Path("run/spec.yaml").read_text() == "mine") == (history != "untouched")


def test_runs_without_out_take_free_names_and_move_no_folder_onto_another(simulated, monkeypatch):
    def as_on_windows(source, target, move=os.rename):
        if Path(target) == Path("runs/spec-2"):
            Path(target, "taken just now").mkdir(parents=True)
        if Path(target).is_dir():
            raise PermissionError(13, "Access is denied")
        move(source, target)

    simulated("first")
    monkeypatch.setattr(os, "rename", as_on_windows)
    monkeypatch.setattr(os, "replace", as_on_windows)
    folders = [gazeflow.run("spec.yaml", plugins=["simulated.py"]).folder for _ in range(2)]
    assert folders == [Path("runs/spec"), Path("runs/spec-3")]
    assert all((folder / "provenance.json").exists() for folder in folders)
