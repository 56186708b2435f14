"""The command line. Each command is a module that imports its machinery only when it runs."""

from importlib import import_module
from typing import Any

import click

from gazeflow import __version__
from gazeflow.errors import InputError, RunError
from gazeflow.progress import say

_COMMANDS = [
    "run", "ablate", "evaluate", "compare", "validate", "plan", "inspect", "predict", "score", "export", "plugins",
    "schema", "cache", "init", "new-plugin",
]  # fmt: skip


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return import_module(f"gazeflow.cli.{cmd_name.replace('-', '_')}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, RunError) as error:
            say(f"error: {error}")
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            say("\nInterrupted. Finished steps are kept: the same command resumes.")
            ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="gazeflow")
def main() -> None:
    """Train, compare and deploy gaze models from a YAML spec."""
