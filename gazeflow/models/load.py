"""Opens the model in a run folder."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gazeflow.errors import InputError
from gazeflow.plugin.registry import registry
from gazeflow.recipe import Recipe
from gazeflow.runs.folder import FORMAT


def load(run_folder: str | Path, *, runtime: str = "auto", plugins: Iterable[str | Path] = ()) -> Any:
    """A `FacePredictor` or an `EgoPredictor`. Needs no cache and no network, and runs no code from the folder.

    `runtime` is `auto` (the fastest that passed its check on validation data), `float32`, `bfloat16`, `onnx` or
    `onnx_int8`. `plugins` are the files that the run was given with `--plugin`.
    """
    folder = Path(run_folder).resolve()
    folder = folder / "model" if (folder / "model").is_dir() else folder
    if not (folder / "format.json").is_file():
        raise InputError(f"{run_folder} is not a run folder: it has no model/format.json")
    registry().use_files(dict.fromkeys([*registry().files, *plugins]))
    try:
        stamp = json.loads((folder / "format.json").read_bytes())
        if stamp["format"] != FORMAT:
            raise InputError(
                f"{folder} has format {stamp['format']}, and this gazeflow reads format {FORMAT}. Upgrade it."
            )
        return Recipe.model_validate(stamp["recipe"]).load(folder, runtime)
    except ValidationError as error:
        causes = "; ".join(f"{'.'.join(map(str, each['loc']))} {each['msg']}".strip() for each in error.errors())
        raise InputError(
            f"Cannot load {folder}: {causes} If it was trained with a plugin, install it or pass --plugin."
        ) from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot load {folder}: it is damaged or incomplete: {error}") from None
