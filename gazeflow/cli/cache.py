import time

import click


@click.command("cache")
@click.option("--prune", is_flag=True, help="Delete the entries that no run has used for --days.")
@click.option("--days", type=click.FloatRange(0), default=30, show_default=True, help="0 prunes everything.")
def command(prune: bool, days: float) -> None:
    """List the cached steps, or prune them. GAZEFLOW_CACHE moves the cache."""
    from gazeflow.graph.cache import Cache
    from gazeflow.report.text import terminal

    cache = Cache()
    rows = []
    kept: dict[int, int] = {}
    removed: dict[int, int] = {}
    for entry in cache.entries():
        sizes = cache.sizes(entry)
        try:
            idle_days = (time.time() - entry.stat().st_mtime) / 86_400
        except FileNotFoundError:
            continue
        if prune and idle_days >= days and cache.remove(entry):
            removed |= sizes
        else:
            rows.append([entry.name, f"{sum(sizes.values()) / 1e6:.1f}", f"{idle_days:.1f}"])
            kept |= sizes
    freed = sum(size for inode, size in removed.items() if inode not in kept)
    click.echo(f"Freed {freed / 1e9:.2f} GB." if prune else terminal([["entry", "MB", "days unused"], *rows]))
    count = "1 entry" if len(rows) == 1 else f"{len(rows)} entries"
    click.echo(f"{count}, {sum(kept.values()) / 1e9:.2f} GB, in {cache.root}")
