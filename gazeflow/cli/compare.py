from pathlib import Path

import click

from gazeflow.cli.options import overwrite


@click.command("compare")
@click.argument("folders", metavar="DIR DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Also write the tables and a report.")
@overwrite
def command(folders: tuple[Path, ...], out: Path | None, overwrite: bool) -> None:
    """Compare finished runs or evaluations that share their test samples. The first is the reference.

    Runs that differ only in seed count as one, and an ablation's folder as its variants.
    """
    from gazeflow.runs.compare import compare

    click.echo(compare(folders, out=out, overwrite=overwrite).summary)
