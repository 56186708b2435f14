from pathlib import Path

import click

from gazeflow.cli.options import plugin_files
from gazeflow.errors import InputError, suggest


def _complete(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from gazeflow.plugin.registry import registry

    return sorted({cls.name for cls in registry().origins if cls.name.startswith(typed)})


@click.command("plugins")
@click.argument("name", required=False, shell_complete=_complete)
@plugin_files
def command(name: str | None, plugins: tuple[Path, ...]) -> None:
    """List the components, or show the options, defaults and origin of the one named."""
    from gazeflow.plugin.describe import option_rows, summary
    from gazeflow.plugin.registry import registry
    from gazeflow.progress import say
    from gazeflow.recipe import Recipe
    from gazeflow.report.text import terminal

    registry().use_files(plugins)
    origins = registry().origins
    for kind, clashing in dict.fromkeys((cls.kind, cls.name) for cls in origins):
        if len(packages := {origin for cls, origin in origins.items() if (cls.kind, cls.name) == (kind, clashing)}) > 1:
            say(f"warning: {' and '.join(sorted(packages))} both register the {kind} '{clashing}'")
    matches = [cls for cls in origins if cls.name == name]
    if not matches:
        listed = [cls for cls in sorted(origins, key=lambda cls: cls.kind) if name in (None, cls.kind)]
        if not listed:
            raise InputError(f"No component or kind is named '{name}'. {suggest(name, {cls.name for cls in origins})}")
        click.echo(
            terminal(
                [["kind", "name", "from", "what it is"], *([c.kind, c.name, origins[c], summary(c)] for c in listed)]
            )
        )
    for cls in matches:
        click.echo(f"{cls.name}: {cls.kind} from {origins[cls]} ({cls.__qualname__})\n{summary(cls)}\n")
        rows = list(option_rows(cls().spec_class() if issubclass(cls, Recipe) else cls))
        click.echo(terminal([["option", "type", "default", "meaning"], *rows]) if rows else "It has no options.")
