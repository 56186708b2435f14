import sys
from pathlib import Path

import click

from gazeflow.cli.options import plugin_files
from gazeflow.errors import InputError


@click.command("score")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--method", help="Score only this method of a table that holds several.")
@plugin_files
def command(file: Path, method: str | None, plugins: tuple[Path, ...]) -> None:
    """Score any model's predictions, as CSV on stdout.

    FILE is a table with `uncertainty` and either `error` or `pitch, yaw, pred_pitch, pred_yaw`, in degrees; or an
    .npz with `pred` (N, 64, 64), `gaze` (N, 2) and `valid` (N).
    """
    from gazeflow.errors import suggest
    from gazeflow.plugin.registry import registry
    from gazeflow.recipe import Recipe
    from gazeflow.report.sheets import write_csv
    from gazeflow.runs.single import metrics_frame

    registry().use_files(plugins)
    scores = next(filter(None, (recipe().score(file) for recipe in registry().of(Recipe))), [])
    methods = {score.method for score in scores}
    if method is not None and method not in methods:
        raise InputError(f"{file} has no method '{method}' among several. {suggest(method, filter(None, methods))}")
    table = metrics_frame([score for score in scores if method in (None, score.method)])
    write_csv(table if table["method"].n_unique() > 1 else table.drop("method"), sys.stdout)
