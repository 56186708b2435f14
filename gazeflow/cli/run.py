from typing import Any

import click

from gazeflow.cli.options import executes, execution, takes_spec


@click.command("run")
@takes_spec
@executes
def command(**options: Any) -> None:
    """Train and evaluate a spec, and write a run folder."""
    from gazeflow.runs.single import run

    click.echo(run(**execution(**options)).summary)
