from pathlib import Path
from typing import Any

import click

from gazeflow.cli.options import changes_spec, executes, execution


@click.command("evaluate")
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@changes_spec
@executes
def command(**options: Any) -> None:
    """Score a stored model on labelled data, and train nothing.

    DATA is a table, or a spec whose `data` is used: its test rows if it has a split, or else all. People and pictures
    that the model has learnt from are left out.
    """
    from gazeflow.runs.evaluation import evaluate

    click.echo(evaluate(**execution(**options)).summary)
