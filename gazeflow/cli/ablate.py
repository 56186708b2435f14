from typing import Any

import click

from gazeflow.cli.options import executes, execution, takes_spec
from gazeflow.errors import RunError


@click.command("ablate")
@takes_spec
@executes
def command(**options: Any) -> None:
    """Run every variant and seed of a spec, and compare them."""
    from gazeflow.runs.ablation import ablate

    result = ablate(**execution(**options))
    click.echo(result.summary)
    if result.failures:
        raise RunError(f"These runs failed, and the others are in {result.folder}: {'; '.join(result.failures)}")
