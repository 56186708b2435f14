from pathlib import Path
from typing import Any

import click

from gazeflow.cli.options import overwrite


@click.command("import-weights")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="The model's new folder.")
@click.option("--model", default="resnet18", show_default=True, help="timm's name for the architecture.")
@overwrite
def command(file: Path, out: Path, model: str, overwrite: bool) -> None:
    """Make a face model of public weights in ETH-XGaze's style, such as ptgaze's.

    FILE is .safetensors, or a PyTorch checkpoint of plain tensors: a timm model that gives pitch and yaw in radians
    for a camera-normalised RGB crop of 224 pixels.
    """
    from gazeflow.models.stored import stamp
    from gazeflow.recipe import Recipe
    from gazeflow.runs.folder import Destination, write_provenance

    recipe: Any = Recipe.model_validate("fiud")
    place = Destination("import-weights", out, file.stem, overwrite)
    with place.writing() as folder:
        (folder / "model").mkdir()
        recipe.import_weights(file, model, folder / "model")
        stamp(folder / "model", recipe, [])
        write_provenance(folder, imported=file.name)
    click.echo(f"Wrote {place.final}. It has no uncertainty yet: a run with `start: {place.final}` adds one.")
