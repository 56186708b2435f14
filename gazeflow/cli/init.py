import shutil
from pathlib import Path

import click

from gazeflow.errors import InputError


@click.command("init")
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Copy the bundled specs into FOLDER/specs. Files that exist are left alone."""
    package = Path(__file__).parents[1]
    # A wheel holds them inside the package, and a checkout beside it.
    bundled = package / "specs" if (package / "specs").is_dir() else package.parent / "specs"
    for source in sorted(bundled.rglob("*.yaml")):
        target = folder / "specs" / source.relative_to(bundled)
        click.echo(f"{'kept' if target.exists() else 'wrote'} {target}")
        try:
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)
        except OSError as error:
            raise InputError(f"Cannot write {target}: {error.strerror}") from None
    click.echo(f"Next: gazeflow run {folder / 'specs' / 'fiud.yaml'}")
