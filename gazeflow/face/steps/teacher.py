"""Fits the teacher on training people, and records its predictions."""

import json
from pathlib import Path

import numpy as np
import polars as pl

from gazeflow.errors import InputError
from gazeflow.face.contracts import Teacher
from gazeflow.face.uncertainty.measure import MODEL_FACTORS

_IMPORTANCE_SAMPLES = 2000


def teacher(
    out: Path, errors: Path, factors: list[Path], teacher: Teacher, seed: int, model_factors: bool, without_face: str
) -> None:
    known = pl.read_parquet(errors / "errors.parquet", glob=False)
    stores = [pl.read_parquet(folder / "factors.parquet", glob=False).drop("id") for folder in factors]
    names = stores[0].drop("face_found").columns + list(MODEL_FACTORS) * model_factors
    parts = [known.filter(pl.col("copy") == copy) for copy in range(len(stores))]
    table = pl.concat([part.hstack(store[part["row"]]) for part, store in zip(parts, stores, strict=True)])
    training = table.filter(pl.col("split") == "train")
    # Images without landmarks stay in, with those factors missing, so that `--explain` can answer for them too.
    fitted_on = training.filter("face_found") if without_face == "drop" else training
    names = [name for name in names if fitted_on[name].drop_nulls().n_unique() > 1]
    if not names:
        raise InputError(
            "Every factor is constant or missing on the training data, so the teacher has nothing to learn from"
        )
    if without_face != "teach" and not training["face_found"].any():
        raise InputError("MediaPipe found no face in the training images. Set `distillation.without_face: teach`.")

    (out / "fitted").mkdir()
    teacher.fit(fitted_on.select(names).to_numpy(), fitted_on["error"].to_numpy(), seed, out / "fitted")
    fitted = teacher.load(out / "fitted")
    predicted = fitted.predict(table.select(names).to_numpy())
    teacher.expect_shape("predictions", predicted, (table.height,))
    if not np.isfinite(predicted).all():
        raise teacher.fault("predicted values that are not finite. Missing factors reach it as NaN.")
    table = table.with_columns(uncertainty=pl.Series(predicted, dtype=pl.Float64))
    table.filter(pl.col("split") == "test").select("row", "pred_pitch", "pred_yaw", "uncertainty").write_parquet(
        out / "predictions.parquet"
    )
    taught = pl.when(pl.col("face_found") | (without_face == "teach")).then("uncertainty")
    np.save(
        out / "targets.npy", table.filter(pl.col("split") == "train").select(taught).to_numpy().reshape(len(stores), -1)
    )

    sample = fitted_on.select(names).to_numpy()[:: max(fitted_on.height // _IMPORTANCE_SAMPLES, 1)]
    contributions = fitted.contributions(sample)
    teacher.expect_shape("contributions", contributions, sample.shape)
    usual = training.filter(pl.col("copy") == 0)
    summary = {
        name: {"importance": float(importance), "usual": [usual[name].quantile(share) for share in (0.2, 0.8)]}
        for name, importance in zip(names, np.abs(contributions).mean(0), strict=True)
    }
    (out / "factors.json").write_text(json.dumps(summary))
