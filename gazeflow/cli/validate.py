from pathlib import Path

import click

from gazeflow.cli.options import takes_spec


@click.command("validate")
@takes_spec
@click.option("--show", is_flag=True, help="Print the spec with every default filled in.")
def command(spec: Path, overrides: tuple[str, ...], out: Path | None, plugins: tuple[Path, ...], show: bool) -> None:
    """Check a spec and all its variants, and report every mistake."""
    from gazeflow.spec.load import load_study, to_yaml

    study = load_study(spec, overrides, plugins)
    runs = sum(map(len, study.variants.values()))
    variants = f", with {len(study.variants)} variants in {runs} runs" if runs else ""
    click.echo(to_yaml(study.spec.as_dict()).rstrip() if show else f"{spec} is valid{variants}.")
