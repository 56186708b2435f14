import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import gazeflow
from gazeflow.evaluate.intervals import difference
from gazeflow.evaluate.scores import bootstrap
from tests import tiny

HOSTILE = ["<script>alert(1)</script>", "=1+1"]


def test_shared_steps_run_once_and_a_failed_variant_loses_no_other(cli, videos, empty_cache):
    variants = {"divided": {}, "gru & 5%": {"temporal": "gru"}, "diverges": {"train.lr": 1e30}}
    result = cli(
        "ablate",
        tiny.written(tiny.ego(videos) | {"ablate": {"variants": variants, "seeds": [1, 2]}}),
        "--out",
        "out",
        status=1,
    )
    assert tiny.steps_run(result).count("features") == 1
    assert "Failed: diverges, seed 1" in result.stdout
    assert pl.read_csv("out/metrics.csv").columns == ["variant", "method", "metric", "value", "low", "high"]
    table, seeds = (
        pl.read_csv("out/comparison.csv").filter(metric="f1"),
        pl.read_csv("out/seeds.csv").filter(method="student", metric="f1"),
    )
    assert table["value"].to_list() == pytest.approx(seeds["value"].to_numpy().reshape(2, 2).mean(1))
    assert table["difference"][1] == pytest.approx(table["value"][1] - table["value"][0])
    assert table["verdict"].to_list() == ["reference", "inconclusive: few test groups"]
    assert (table.select("parameters", "flops", "peak_memory_mb", "latency_ms").to_numpy() > 0).all()
    assert r"gru \& 5\%" in Path("out/comparison.tex").read_text()
    assert r"| gru \& 5% |" in Path("out/comparison.md").read_text()
    assert gazeflow.load("out").stored.architecture["temporal"] == {"type": "divided"}
    assert gazeflow.load("out/variants/2-gru-5/seed-2").stored.architecture["temporal"] == {"type": "gru"}


def verdict(rng, gap, people=8, seeds=3):
    groups, level = np.repeat(np.arange(people), 5), np.repeat(rng.normal(0, 5, people), 5)

    def scores(shift):
        own = level + shift + np.repeat(rng.normal(0, 0.3, people), 5)
        values = [own + rng.normal(0, 0.3) for _ in range(seeds)]
        return {
            seed: bootstrap("m", lambda rows, v=v: {"x": v[rows].mean()}, groups, 40)[0]
            for seed, v in enumerate(values)
        }

    return difference(scores(gap), scores(0))[1]


def test_verdicts_find_a_real_gap_under_large_differences_between_people_and_seldom_invent_one():
    rng = np.random.default_rng(0)
    assert [verdict(rng, 0) for _ in range(100)].count("within noise") >= 90
    assert [verdict(rng, 2) for _ in range(20)].count("higher") >= 19
    assert verdict(rng, 50, people=3) == "inconclusive: few test groups"
    assert verdict(rng, 50, seeds=1) == "inconclusive: one seed"


def test_a_run_folder_is_never_overwritten_unasked(cli, videos):
    spec = tiny.written(tiny.ego(videos))
    cli("run", spec)
    cli("run", spec)
    assert sorted(path.name for path in Path("runs").iterdir()) == ["spec", "spec-2"]
    assert "--overwrite" in cli("run", spec, "--out", "runs/spec", status=2).stderr
    cli("run", spec, "--out", "runs/spec", "--overwrite", "--set", "seed=7")
    assert "seed: 7" in Path("runs/spec/spec.yaml").read_text()
    assert "gazeflow did not write it" in cli("run", spec, "--out", "runs", "--overwrite", status=2).stderr


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name == "src"]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def hostile_runs(photos, videos, tmp_path_factory):
    """A run of each recipe whose subjects, subsets and variants have hostile names."""
    folder = tmp_path_factory.mktemp("hostile")
    table = shutil.copytree(photos.parent, folder / "photos") / "labels.csv"
    pl.read_csv(table).with_columns(pl.col("subject").replace(["p04", "p05"], HOSTILE)).write_csv(table)
    subsets = {
        "recording": [f"scene00{n}" for n in range(5) for _ in range(4)],
        "frame": [0, 3, 6, 9] * 5,
        "subset": HOSTILE * 10,
    }
    pl.DataFrame(subsets).write_csv(folder / "subsets.csv")
    ego = tiny.ego(videos) | {"ablate": {"variants": {HOSTILE[0]: {}, HOSTILE[1]: {"glf": "none"}}}}
    ablation = gazeflow.ablate(ego, overrides={"data.subsets": folder / "subsets.csv"}, out=folder / "ego").folder
    return [gazeflow.run(tiny.face(table), out=folder / "face").folder, ablation, next(ablation.glob("variants/1-*/*"))]


def assert_complete_and_inert(page):
    assert "script" not in page.tags
    assert all(name in page.text for name in HOSTILE)
    assert len(page.sources) >= 3
    assert all(source.startswith("data:image/") for source in page.sources)


def test_users_text_stays_text_in_every_output(cli, hostile_runs):
    for folder in hostile_runs:
        assert_complete_and_inert(Page((folder / "report.html").read_text()))
    cli("inspect", hostile_runs[0] / "spec.yaml", "--out", "seen")
    assert ",'=1+1," in Path("seen/samples.csv").read_text()
    for table in [*hostile_runs[1].glob("*.csv"), Path("seen/samples.csv")]:
        assert not any(cell.startswith("=") for line in table.read_text().splitlines() for cell in line.split(","))
    assert "<script>" not in (hostile_runs[1] / "comparison.md").read_text()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_reports_open_in_a_real_browser_with_no_network(hostile_runs, tmp_path):
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
    command = [
        "chromium",
        *flags.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path}/profile",
    ]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for folder in hostile_runs:
        shown = subprocess.run(
            [*command, "--dump-dom", (folder / "report.html").as_uri()],
            capture_output=True,
            text=True,
            timeout=120,
            check=True,
        )
        assert_complete_and_inert(Page(shown.stdout))


def test_overwriting_never_costs_a_file_of_the_users(cli, videos, tmp_path, monkeypatch):
    spec = tiny.written(tiny.ego(videos))
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    cli("run", spec, "--out", ".")
    cli("run", spec, "--out", ".", "--overwrite")
    assert "results of `gazeflow run`" in cli("inspect", spec, "--out", ".", "--overwrite", status=2).stderr
    Path("model/notes.txt").write_text("mine")
    assert "model/notes.txt" in cli("run", spec, "--out", ".", "--overwrite", status=2).stderr
    assert Path("model/notes.txt").exists()
    assert Path("metrics.csv").exists()


def test_an_ablations_own_spec_runs_again_from_the_cache_alone(cli, videos):
    grid = {"data.path": [os.path.relpath(videos)], "temporal": ["divided", "gru"]}
    cli("ablate", tiny.written(tiny.ego(videos) | {"ablate": {"vary": grid, "seeds": [1]}}), "--out", "first")
    assert tiny.steps_run(cli("ablate", "first/spec.yaml", "--out", "second")) == []
    assert tiny.outcome(Path("first")) == tiny.outcome(Path("second"))
