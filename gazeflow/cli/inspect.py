from pathlib import Path

import click

from gazeflow.cli.options import overwrite, takes_spec
from gazeflow.progress import printable


@click.command("inspect")
@takes_spec
@overwrite
def command(
    spec: Path, overrides: tuple[str, ...], out: Path | None, plugins: tuple[Path, ...], overwrite: bool
) -> None:
    """Read a spec's data, train nothing, and show what was read."""
    from gazeflow.graph.schedule import Scheduler
    from gazeflow.runs.folder import Destination, write_provenance
    from gazeflow.spec.load import load_study

    study, scheduler = load_study(spec, overrides, plugins), Scheduler(jobs=1)
    place = Destination("inspect", out, f"{study.name}-inspect", overwrite)
    step = study.spec.recipe.inspect(study.spec)
    scheduler.run([step])
    with place.writing() as folder:
        place.copy_results(scheduler.cache.folder(step), folder)
        write_provenance(folder)
    click.echo(printable((place.final / "summary.txt").read_text(encoding="utf-8")))
    click.echo(f"samples.csv and contact_sheet.png are in {place.final}")
