from pathlib import Path
from typing import Any

import click

from gazeflow.cli.options import overwrite, plugin_files
from gazeflow.progress import printable

_FILE = click.Path(path_type=Path)


@click.command("predict")
@click.argument("model", type=_FILE)
@click.argument("source", metavar="INPUT", type=click.Path())
@click.option("--out", required=True, type=_FILE, metavar="FILE", help="The table: .csv or .parquet.")
@click.option("--overlay", type=_FILE, metavar="FILE", help="Also draw the results: an image, a folder or a video.")
@click.option("--max-error", type=click.FloatRange(0), metavar="DEG", help="Reject faces expected to err by more.")
@click.option(
    "--keep", type=click.FloatRange(0, 1, min_open=True), metavar="SHARE", help="Keep the most trusted faces."
)
@click.option("--explain", is_flag=True, help="Name why a face is distrusted.")
@click.option("--calibration", type=_FILE, metavar="FILE", help="The camera's .mat or .json, for a normalised model.")
@click.option("--crops/--no-crops", default=None, help="Whether the images are ready-made face crops.")
@click.option(
    "--fps",
    type=click.FloatRange(0, min_open=True),
    help="The rate of a folder of frames, or of a video without timestamps.",
)
@click.option("--frames", type=click.IntRange(1), help="Stop after this many frames.")
@click.option(
    "--runtime",
    metavar="NAME",
    default="auto",
    help="Such as float32 or onnx. The default is the fastest that passed its check on validation data.",
)
@plugin_files
@overwrite
def command(
    model: Path,
    source: str,
    out: Path,
    overlay: Path | None,
    frames: int | None,
    runtime: str,
    plugins: tuple[Path, ...],
    overwrite: bool,
    **request: Any,
) -> None:
    """Run a trained model on an image, a folder of images, a video, or a camera such as camera:0."""
    from gazeflow.models.load import load
    from gazeflow.predict.command import predict
    from gazeflow.predict.predictor import Request
    from gazeflow.predict.sources import Source

    frames_in = Source(source, frames)
    predictor = load(model, runtime=runtime, plugins=plugins)
    click.echo(printable(predict(predictor, frames_in, Request(**request), out, overlay, overwrite)))
