"""Nobody and nothing is on both sides of a split, however it is named."""

import shutil
import unicodedata
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

import gazeflow
from gazeflow.data.splits import Split, assign
from tests import tiny
from tests.files import inspect


@pytest.fixture
def rows(photos):
    """The photos' table without its split, in a copy of its folder that is the working folder."""
    shutil.copytree(photos.parent, ".", dirs_exist_ok=True)
    return pl.read_csv(photos).drop("split")


def written(table, name="own.csv"):
    table.write_csv(name)
    return Path(name).resolve()


def stops(cli, table, *changes):
    return cli("inspect", tiny.written(tiny.face(written(table))), *changes, status=2).stderr


@pytest.mark.parametrize("spellings", [("01", "1", "1.0"), ("Zoë", unicodedata.normalize("NFD", "Zoë"), "ZOË")])
def test_one_id_in_several_spellings_is_one_person(cli, rows, spellings):
    names = [spellings[row % 3] if subject == "p00" else subject for row, subject in enumerate(rows["subject"])]
    samples, _ = inspect(cli, "fiud", "face_table", written(rows.with_columns(subject=pl.Series(names))))
    assert samples.select("subject", "split").n_unique() == samples["subject"].n_unique() == 6


@pytest.mark.parametrize("alias", ["p00/000.jpg", "./p00/000.jpg", "link.jpg", "copy.jpg"])
def test_one_picture_in_training_and_test_stops_the_run(cli, photos, rows, alias):
    Path("link.jpg").symlink_to("p00/000.jpg")
    shutil.copyfile("p00/000.jpg", "copy.jpg")
    table = pl.read_csv(photos)
    table = pl.concat([table, table[:1].with_columns(image=pl.lit(alias), subject=pl.lit("p05"), split=pl.lit("test"))])
    assert "own.csv:2 and" in stops(cli, table)
    if alias == "copy.jpg":
        stopped = cli("run", "spec.yaml", status=2)
        assert "own.csv:50 show the same picture" in stopped.stderr
        assert "gaze_model" not in tiny.steps_run(stopped)


def test_a_table_that_names_nobody_stops_with_its_unused_columns(cli, rows):
    table = rows.rename({"subject": "volunteer"})
    message = stops(cli, pl.concat([table, table[:1]]))
    assert all(words in message for words in ("(volunteer)", "data.columns.subject", "split.by"))
    cli("inspect", "spec.yaml", "--set", "split.by=image", "--out", "seen")
    samples = pl.read_csv("seen/samples.csv")
    assert samples["split"][0] == samples["split"][-1]
    assert samples["split"].n_unique() == 3


def test_a_split_under_another_header_is_used(cli, photos, rows):
    table = pl.read_csv(photos)
    samples, _ = inspect(cli, "fiud", "face_table", written(table.rename({"split": "Set"})))
    assert samples["split"].equals(table["split"])
    assert "Set and fold each hold a split" in stops(cli, table.rename({"split": "Set"}).with_columns(fold="Set"))


def test_one_persons_data_runs_by_time_with_intervals_over_blocks(cli, rows):
    spec = tiny.written(tiny.face(written(rows.with_columns(subject=pl.lit("me")))) | {"teacher": None})
    assert "`split.by` to `time` or `session`" in cli("run", spec, status=2).stderr
    cli("run", spec, "--set", "split={by: time, blocks: 12, test: 0.25}", "--out", "run")
    tested = pl.read_parquet("run/predictions.parquet").join(rows.with_row_index("row"), left_on="id", right_on="image")
    assert set(tested["subject"]) == {"me"}
    assert list(Counter(tested["row"] // 4).values()) == [4, 4, 4]
    ours = pl.read_csv("run/metrics.csv").filter(method="gaze", metric="angular_error").drop("method")
    assert ours["low"][0] < ours["value"][0] < ours["high"][0]
    assert pl.read_csv(cli("score", "run/predictions.parquet").stdout.encode()).row(0) == pytest.approx(ours.row(0))


def test_sessions_stay_whole(cli, rows):
    table = written(rows.with_columns(session="subject", subject=pl.lit("me")))
    cli("inspect", tiny.written(tiny.face(table)), "--set", "split.by=session", "--out", "seen")
    samples = pl.read_csv("seen/samples.csv").with_columns(session=rows["subject"])
    assert samples.select("session", "split").n_unique() == 6
    assert samples["split"].n_unique() == 3


def test_other_test_data_leaves_out_people_who_were_trained_on(photos, rows):
    # P0 is p00 in new files, and `alias` is p01 under another name. Neither table has a split to hide behind.
    others = {
        "lab": rows.filter(pl.col("subject") >= "p04").with_columns(pl.col("subject").replace("p04", "P0")),
        "renamed": rows.filter(pl.col("subject").is_in(["p01", "p05"])).with_columns(
            pl.col("subject").replace("p01", "alias")
        ),
    }
    test_data = {name: {"type": "face_table", "path": written(table, f"{name}.csv")} for name, table in others.items()}
    test_data["elsewhere"] = test_data["lab"] | {"cohort": "another lab"}
    test_data["dark"] = test_data["renamed"] | {"degrade": {"dark": 1}}
    result = gazeflow.run(tiny.face(photos) | {"test_data": test_data})
    tested = (
        pl.read_parquet(result.folder / "predictions.parquet")
        .group_by("dataset")
        .agg(pl.col("subject").unique().sort())
    )
    expected = {"": ["p04", "p05"], "lab": ["p05"], "renamed": ["p05"], "dark": ["p05"], "elsewhere": ["P0", "p05"]}
    assert dict(tested.rows()) == expected
    assert "test_data.lab.cohort" in result.summary
    assert {"spearman@dark", "angular_error@lab"} <= set(result.metrics["metric"])


def test_everyone_takes_turns_to_validate_in_leave_one_out():
    people = [f"p{number:02d}" for number in range(15)]
    folds = [assign(people, [None] * 15, Split(), (fold, 15)) for fold in range(15)]
    for turns in zip(*folds, strict=True):
        assert Counter(turns) == {"test": 1, "val": 2, "train": 12}
