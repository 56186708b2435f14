"""Decides which recordings train, validate and test, with nobody and no video on two sides."""

import polars as pl

from gazeflow.data.splits import Split, assign
from gazeflow.ego.datasets.contract import VideoDataset
from gazeflow.evaluate.leaks import Seen, refuse_shared


def with_groups(recordings: pl.DataFrame, rule: Split) -> pl.DataFrame:
    """`group` is what stays in one split and is resampled whole."""
    # Everyone has a session 1.
    own_session = pl.format("{}/{}", "person", "session")
    session = pl.coalesce(own_session, "session", "recording")
    return recordings.with_columns(group=pl.coalesce("person", session) if rule.by == "person" else session)


def with_split(recordings: pl.DataFrame, rule: Split) -> pl.DataFrame:
    recordings = with_groups(recordings, rule)
    return recordings.with_columns(
        split=pl.Series(assign(recordings["group"].to_list(), recordings["split"].to_list(), rule))
    )


def _shares_groups(dataset: VideoDataset, rule: Split) -> bool:
    return rule.allow_shared or dataset.split_shares_groups


def refuse_leaks(recordings: pl.DataFrame, dataset: VideoDataset, rule: Split) -> None:
    refuse_shared(recordings, "people" if rule.by == "person" else "sessions", _shares_groups(dataset, rule))


def untaught_tests(
    recordings: pl.DataFrame, seen: Seen, dataset: VideoDataset, rule: Split, key: str
) -> tuple[pl.DataFrame, list[str]]:
    """The test recordings less whoever and whatever is `seen`, with a note if that leaves any out."""
    tested = pl.col("split") == "test"
    shared = _shares_groups(dataset, rule) and (recordings["split"] != "test").any()
    # A tested person's other recordings can show who they are.
    candidates = recordings.filter(tested if shared else tested.any().over("group"))
    if shared or rule.by != "person":
        candidates = candidates.with_columns(person=pl.lit(None, pl.String))
    kept, notes = seen.leave_out(candidates, dataset.people_of(), key)
    return recordings.filter(tested).join(kept, on="recording", how="semi"), notes
