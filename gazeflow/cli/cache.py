import time

import click


@click.command("cache")
@click.option("--prune", is_flag=True, help="Delete the entries that no run has used for --days.")
@click.option("--days", type=click.FloatRange(0), default=30, show_default=True, help="0 prunes everything.")
def command(prune: bool, days: float) -> None:
    """List the cached steps, or prune them. GAZEFLOW_CACHE moves the cache."""
    from gazeflow.graph.cache import Cache
    from gazeflow.report.text import terminal

    cache, rows, total, freed = Cache(), [], 0, 0
    for entry in cache.entries():
        size = sum(path.stat().st_size for path in entry.rglob("*") if path.is_file())
        idle_days = (time.time() - entry.stat().st_mtime) / 86_400
        if prune and idle_days >= days and cache.remove(entry):
            freed += size
        else:
            rows.append([entry.name, f"{size / 1e6:.1f}", f"{idle_days:.1f}"])
            total += size
    click.echo(f"Freed {freed / 1e9:.2f} GB." if prune else terminal([["entry", "MB", "days unused"], *rows]))
    click.echo(f"{len(rows)} entries, {total / 1e9:.2f} GB, in {cache.root}")
