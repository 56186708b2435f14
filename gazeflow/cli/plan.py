from pathlib import Path

import click

from gazeflow.cli.options import takes_spec


@click.command("plan")
@takes_spec
def command(spec: Path, overrides: tuple[str, ...], out: Path | None, plugins: tuple[Path, ...]) -> None:
    """List a spec's steps: which are cached, and why the others are not."""
    from gazeflow.graph.cache import Cache
    from gazeflow.graph.explain import reasons
    from gazeflow.report.text import terminal
    from gazeflow.runs.ablation import trials_of
    from gazeflow.runs.single import targets
    from gazeflow.spec.load import load_study

    study = load_study(spec, overrides, plugins)
    trials = trials_of(study)
    plans = [trial.plan for trial in trials] or [study.spec.recipe.plan(study.spec)]
    steps = [step for trial in trials for step in trial.targets] or targets(plans[0])
    rows = [[step.name, "run" if why else "cached", why or ""] for step, why in reasons(steps, Cache())]
    click.echo(terminal([["step", "status", "why"], *rows]))
    for note in dict.fromkeys(note for plan in plans for note in plan.notes()):
        click.echo(note)
