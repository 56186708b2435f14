"""Scores every method on the test people, pooled over folds."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl

from gazeflow.data.skips import Skips
from gazeflow.errors import InputError
from gazeflow.evaluate.scores import Scope, Score, bootstrap, too_few, write_scores
from gazeflow.face.contracts import FaceMetric
from gazeflow.face.datasets.contract import FaceDataset
from gazeflow.face.evaluate import report
from gazeflow.face.evaluate.score import score, with_error
from gazeflow.face.geometry.angles import to_angles, to_vector
from gazeflow.face.steps.index import read_index
from gazeflow.face.steps.prepare import read_found
from gazeflow.face.steps.split import nobody_named, own_test_split, read_samples
from gazeflow.face.uncertainty.calibration import Calibration
from gazeflow.report.page import Page
from gazeflow.report.plots import training_curves
from gazeflow.report.sheets import write_skipped

_COLUMNS = ["id", "subject", "method", "face_found", "pitch", "yaw", "pred_pitch", "pred_yaw", "error", "uncertainty"]


def _joined(samples: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    labels = samples.select("row", "id", "subject", "face_found", pitch="pitch_deg", yaw="yaw_deg")
    return with_error(labels.join(answers, on="row", maintain_order="left"))


def _answers(folder: Path, dataset: int = 0) -> pl.DataFrame:
    return pl.read_parquet(folder / "predictions.parquet", glob=False).filter(dataset=dataset).drop("dataset")


def validation_answers(split: Path, predictions: Path) -> pl.DataFrame:
    return _joined(read_samples(split, "val"), _answers(predictions))


def calibrate(validation: pl.DataFrame, coverage: float) -> Calibration:
    return Calibration.fit(validation["uncertainty"].to_numpy(), validation["error"].to_numpy(), coverage)


def _other_test_samples(name: str, index: Path, landmarks: Path, split: Path) -> pl.DataFrame:
    """Never people whose images were trained on."""
    samples = own_test_split(read_index(index).hstack(read_found(landmarks))).filter("readable")
    # A generated image has no file, and is known by its label.
    image = pl.when(pl.col("file") != "").then("file").otherwise(pl.format("{} {}", "id", "yaw_deg")).alias("image")
    seen = samples.with_columns(image).join(read_samples(split, "train", "val").select(image), on="image", how="semi")
    samples = samples.join(seen, on="subject", how="anti", maintain_order="left")
    if samples.is_empty():
        raise InputError(f"test_data.{name}: all of its people are in the training data")
    return samples


def results(
    out: Path,
    preflight: Path,
    indexes: list[Path],
    landmarks: list[Path],
    crops: Path,
    factors: Path,
    splits: list[Path],
    teachers: list[Path],
    predictions: list[Path],
    curves: list[Path],
    datasets: dict[str, FaceDataset],
    methods: list[str],
    metrics: list[FaceMetric],
    coverage: float,
    resamples: int,
    curve_names: list[str],
) -> None:
    pieces: dict[tuple[str, str], list[pl.DataFrame]] = {}
    validation: dict[str, list[pl.DataFrame]] = {}
    for fold, (split, teacher) in enumerate(zip(splits, teachers, strict=True)):
        training = read_samples(split, "train").select("pitch_deg", "yaw_deg").to_numpy()
        mean_pitch, mean_yaw = to_angles(to_vector(training).mean(0))
        for dataset, name in enumerate(datasets):
            test = (
                _other_test_samples(name, indexes[dataset], landmarks[dataset], split)
                if name
                else read_samples(split, "test")
            )
            tables = {}
            for method, folder in zip(methods, predictions[fold * len(methods) :], strict=False):
                held_out, table = validation_answers(split, folder), _joined(test, _answers(folder, dataset))
                expected, cone = calibrate(held_out, coverage).apply(table["uncertainty"].to_numpy())
                tables[method] = table.with_columns(expected_error=expected, cone=cone, fold=fold)
                if not name:
                    validation.setdefault(method, []).append(held_out)
            if not name:
                # The teacher judges the gaze model as it was before the two stages, so this is also that model's error.
                tables["teacher"] = _joined(test, pl.read_parquet(teacher / "predictions.parquet", glob=False))
            tables["mean_gaze"] = _joined(test, test.select("row", pred_pitch=mean_pitch, pred_yaw=mean_yaw))
            for method, table in tables.items():
                pieces.setdefault((name, method), []).append(
                    table.with_columns(method=pl.lit(method), dataset=pl.lit(name))
                )
    pooled = {key: pl.concat(tables) for key, tables in pieces.items()}

    scores = [
        each
        for (name, method), table in pooled.items()
        for each in _test_scores(method, table, metrics, resamples, name)
    ]
    for method, tables_of_folds in validation.items():
        scores += score(method, pl.concat(tables_of_folds), metrics, resamples, Scope(validation=True))
    write_scores(scores, out)
    shown = pl.concat(table for (_, method), table in pooled.items() if method in methods)
    extra = ["expected_error", "cone", *["fold"] * (len(splits) > 1), *["dataset"] * (len(datasets) > 1)]
    shown.select(*_COLUMNS, *extra).write_parquet(out / "predictions.parquet")
    shutil.copyfile(factors / "factors.parquet", out / "factors.parquet")

    main = {method: pooled["", method] for method in methods}
    notes = _notes(datasets, read_samples(splits[0]), main["fiud"], len(splits))
    notes += write_skipped(Skips.load([*indexes, *landmarks]), out)
    sections = [
        *report.ranking_sections(main),
        report.coverage_section(main["fiud"], coverage),
        report.teacher_section(teachers[0]),
        *report.face_sections(main["fiud"], crops),
        training_curves(dict(zip(curve_names, curves, strict=True))),
    ]
    Page(notes, sections).save(out)


def _test_scores(
    method: str, table: pl.DataFrame, metrics: list[FaceMetric], resamples: int, dataset: str
) -> list[Score]:
    scores = score(method, table, metrics, resamples, Scope(dataset=dataset))
    scores += score(method, table.filter("face_found"), metrics, resamples, Scope(dataset=dataset, face_found=True))
    if "cone" in table.columns:
        covered, people = 100.0 * (table["error"] <= table["cone"]).to_numpy(), table["subject"].to_numpy().astype(str)
        scores += bootstrap(
            method, lambda rows: {"coverage": covered[rows].mean()}, people, resamples, Scope(dataset=dataset)
        )
    return scores


def _notes(datasets: dict[str, FaceDataset], samples: pl.DataFrame, test: pl.DataFrame, folds: int) -> list[str]:
    notes = ["The data is generated: these figures say nothing about real faces."] * any(
        d.generated for d in datasets.values()
    )
    notes.append(
        f"MediaPipe found a face in {np.mean(samples['face_found'].to_numpy()):.1%} of {samples.height:,} images."
    )
    notes += too_few(test["subject"].n_unique(), "people")
    notes += nobody_named(samples)
    if shared := samples.group_by("subject").agg(pl.col("split").n_unique()).filter(pl.col("split") > 1).height:
        notes.append(f"{shared} people or recordings are in more than one split.")
    if folds > 1:
        notes.append(
            f"Results are pooled over {folds} folds. The stored model, teacher and curves are the first fold's."
        )
    return notes
