"""Scores every method on the test samples, pooled over folds."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from gazeflow.data.skips import Skips
from gazeflow.evaluate.scores import Scope, Score, too_few, write_scores
from gazeflow.face.evaluate import report
from gazeflow.face.evaluate.score import SCREEN_COLUMNS, no_better_than_mean, score, with_error, with_screen_errors
from gazeflow.face.steps.outcome import Exhibits, FoldAnswers, Scoring
from gazeflow.face.steps.stores import input_stores, mean_gaze, read_samples
from gazeflow.report.page import Page
from gazeflow.report.plots import training_curves
from gazeflow.report.sheets import write_skipped

_COLUMNS = ["id", "subject", "method", "face_found", "pitch", "yaw", "pred_pitch", "pred_yaw", "error", "uncertainty"]
_COLUMNS += ["expected_error", "cone", "familiar", "rejected", "reason", "head_pitch", "head_yaw"]
_LABELLED = ["row", "id", "subject", "group", "split", "dataset", "fault", "face_found", "pitch", "yaw"]


def results(
    out: Path, folds: list[FoldAnswers[Path]], exhibits: Exhibits[Path], how: Scoring, preflight: Path | None = None
) -> None:
    pieces: dict[str, list[pl.DataFrame]] = {}
    for number, fold in enumerate(folds):
        for method, table in _methods(fold, how).items():
            pieces.setdefault(method, []).append(table.with_columns(method=pl.lit(method), fold=number))
    tables = {method: _on_screens(pl.concat(each), how) for method, each in pieces.items()}
    scores = [each for method, table in tables.items() for each in _scores(method, table, how)]
    write_scores(scores, out)

    tested = {method: tables[method].filter(split="test") for method in folds[0].answers}
    _write_predictions(out, pl.concat(tested.values(), how="diagonal_relaxed"), how)
    main = {method: table.filter(dataset="") for method, table in tested.items()}
    deployed, figures = main[how.deployed], out / "figures"
    notes = [*how.notes, *_notes(folds, deployed, how)]
    listed = [folder for folder in folds[0].samples.values() if (folder / "skipped.json").exists()]
    notes += write_skipped(Skips.load(listed), out)
    sections = [*report.ranking_sections(main, figures), report.gaze_section(deployed, figures)]
    sections += report.breakdowns(tested[how.deployed], how.coverage)
    if folds[0].teacher:
        sections.append(report.teacher_section(folds[0].teacher, figures))
    if exhibits.factors:
        shutil.copyfile(exhibits.factors / "factors.parquet", out / "factors.parquet")
    if images := [store for store in input_stores(exhibits.inputs, how.student) if len(store.shape) == 4]:
        sections += report.face_sections(deployed, images[0])
    if exhibits.curves:
        sections.append(training_curves(exhibits.curves))
    constant = tables.get("mean_gaze", deployed.clear()).filter(dataset="", split="test")
    page = Page(notes, sections, alerts=no_better_than_mean(deployed["error"].to_numpy(), constant["error"].to_numpy()))
    report.label(page, [metric.name for metric in how.metrics], list(folds[0].samples))
    page.save(out)


def _on_screens(table: pl.DataFrame, how: Scoring) -> pl.DataFrame:
    if not how.screens:
        return table
    parts = table.partition_by("dataset", as_dict=True, maintain_order=True)
    return pl.concat(
        [
            with_screen_errors(rows, how.screens[name]) if name in how.screens else rows
            for (name,), rows in parts.items()
        ],
        how="diagonal",
    )


def _methods(fold: FoldAnswers[Path], how: Scoring) -> dict[str, pl.DataFrame]:
    """The answers of each method, and of the references that they are held against."""
    tables = {name: pl.read_parquet(folder / "answers.parquet", glob=False) for name, folder in fold.answers.items()}
    labelled = tables[how.deployed].filter(split="test").select(_LABELLED)
    for name, table in tables.items():
        if name != how.deployed:
            tables[name] = table = table.drop("familiar", "rejected", "reason")
        if name == "gaze":
            tables[name] = table.with_columns(uncertainty=pl.lit(None, pl.Float64))
    if fold.teacher:
        judged = pl.read_parquet(fold.teacher / "answers.parquet", glob=False)
        tables["teacher"] = with_error(labelled.filter(dataset="").join(judged, on="row", maintain_order="left"))
        tables.setdefault("gaze", tables["teacher"].drop("uncertainty"))
    training = read_samples(fold.samples[""], "train")
    if mean := (mean_gaze(training) if training.height else how.mean_gaze):
        tables["mean_gaze"] = with_error(labelled.with_columns(pred_pitch=mean[0], pred_yaw=mean[1]))
    return tables


def _scores(method: str, table: pl.DataFrame, how: Scoring) -> Iterator[Score]:
    # The teacher gives no gaze. It is scored on how it ranks the errors of `gaze`.
    metrics = [metric for metric in how.metrics if metric.needs_uncertainty or method != "teacher"]
    for (name, part), rows in table.partition_by("dataset", "split", as_dict=True, maintain_order=True).items():
        parts = {Scope(part == "val", name): rows}
        if part == "test" and rows["fault"].null_count():
            parts[Scope(dataset=name, face_found=True)] = rows.filter("face_found")
        elif part == "test" and method == how.deployed:
            faults = rows.sort("fault", maintain_order=True).partition_by("fault", as_dict=True, maintain_order=True)
            parts |= {Scope(dataset=name, subset=fault): own for (fault,), own in faults.items()}
        for scope, own in parts.items():
            yield from score(method, own, metrics, how.resamples, scope)


def _write_predictions(out: Path, table: pl.DataFrame, how: Scoring) -> None:
    varying = [name for name in ("fold", "dataset", "fault") if table[name].n_unique() > 1]
    grouped = ["group"] if (table["group"] != table["subject"]).any() else []
    table = table.with_columns(pl.coalesce("subject", "group")).fill_nan(None)
    points = [name for name in SCREEN_COLUMNS if name in table.columns]
    table.select(*dict.fromkeys([*_COLUMNS, *points, *how.stage_columns, *grouped, *varying])).write_parquet(
        out / "predictions.parquet"
    )


def _notes(folds: list[FoldAnswers[Path]], test: pl.DataFrame, how: Scoring) -> list[str]:
    samples = read_samples(folds[0].samples[""])
    notes = [f"A face was found in {samples['face_found'].to_numpy().mean():.1%} of {samples.height:,} images."]
    if how.student.needs_landmarks and not samples["face_found"].all():
        notes[0] += " This student cannot answer for the others, so they are not scored."
    notes += too_few(test["group"].n_unique(), how.unit)
    for folder in folds[0].samples.values():
        notes += (folder / "notes.txt").read_text(encoding="utf-8").splitlines()
    if len(folds) > 1:
        notes.append(
            f"Results are pooled over {len(folds)} folds. The stored model, teacher and curves are the first fold's."
        )
    return list(dict.fromkeys(notes))
