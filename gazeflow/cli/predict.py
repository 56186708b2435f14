from pathlib import Path
from typing import Any

import click

from gazeflow.cli.options import camera_size, overwrite, plugin_files, runtime
from gazeflow.progress import printable

_FILE = click.Path(path_type=Path)


@click.command("predict")
@click.argument("model", type=_FILE)
@click.argument("source", metavar="INPUT", type=click.Path())
@click.option(
    "--out",
    type=_FILE,
    metavar="FILE",
    help="The table: .csv or .parquet, or .npz with heatmaps. `-`, or no output at all, prints JSON lines.",
)
@click.option("--overlay", type=_FILE, metavar="FILE", help="Also draw the results: an image, a folder or a video.")
@click.option("--show", is_flag=True, help="Draw the results in a window. Escape closes it.")
@click.option(
    "--events", type=_FILE, metavar="FILE", help="Also write fixations, saccades and blinks: .csv or .parquet."
)
@click.option("--profile", type=_FILE, metavar="FILE", help="One person's correction and screen, from `calibrate`.")
@click.option("--smooth", is_flag=True, help="Steady the gaze between saccades.")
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
@click.option("--frames", type=click.IntRange(1), help="Stop after this many frames of each video or folder.")
@camera_size
@runtime
@plugin_files
@overwrite
def command(model: Path, source: str, **options: Any) -> None:
    """Run a model on an image, a video, a folder of either, an eye tracker's folder, or a camera such as camera:0.

    MODEL is a run folder, or `webcam` for the model that comes with gazeflow.
    """
    from gazeflow.models.load import load
    from gazeflow.predict.command import Outputs, predict
    from gazeflow.predict.predictor import Request
    from gazeflow.predict.sources import Source

    frames = Source(source, options.pop("frames"), camera_size=options.pop("camera_size"))
    outputs = Outputs(*map(options.pop, Outputs._fields))
    if not (outputs.out or outputs.overlay or outputs.events or outputs.show):
        outputs = outputs._replace(out=Path("-"))
    predictor = load(model, runtime=options.pop("runtime"), plugins=options.pop("plugins"))
    click.echo(printable(predict(predictor, frames, Request(**options), outputs)), err=outputs.streams)
