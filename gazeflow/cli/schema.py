import json
from pathlib import Path

import click

from gazeflow.cli.options import plugin_files


@click.command("schema")
@plugin_files
def command(plugins: tuple[Path, ...]) -> None:
    """Print a JSON Schema of specs, plugins included, for completion in editors."""
    from gazeflow.plugin.registry import registry
    from gazeflow.spec.schema import spec_schema

    registry().use_files(plugins)
    click.echo(json.dumps(spec_schema(), indent=1))
