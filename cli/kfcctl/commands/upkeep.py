"""Commands that look after the log and the cache."""

from pathlib import Path
from typing import Annotated

import typer

from kfcctl.commands import options as opt

File = Annotated[Path, typer.Argument(metavar="FILE", help="The backup, which is a zip file.")]


def register(app: typer.Typer) -> None:
    for command in (backup, restore, gc, asyncapi):
        app.command()(command)


def backup(file: File, json: opt.Json = False) -> None:
    """Save the log, its objects and the history to one file. Jobs may go on meanwhile."""
    from kfc.upkeep import backups
    from kfcctl.running import run

    run(backups.backup(file, json))


def restore(file: File, json: opt.Json = False) -> None:
    """Load a backup into an empty KFC_HOME or server. Services must be stopped."""
    from kfc.upkeep import backups
    from kfcctl.running import run

    run(backups.restore(file, json))


def gc(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would go, and remove nothing.")] = False,
    max_cache: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Shrink the cache to this. [default: KFC_MAX_CACHE, 100G]")
    ] = None,
    max_dumps: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The same for guests' dumps. [default: KFC_MAX_DUMPS, 20G]")
    ] = None,
    unused_days: Annotated[
        float, typer.Option(metavar="N", min=0, help="Also remove what has not been used for this long.")
    ] = 30,
    json: opt.Json = False,
) -> None:
    """Remove old builds, snapshots, workspaces, indexes and dumps that no job needs."""
    from kfc.upkeep import gc as collection
    from kfcctl.running import run

    run(collection.gc(max_cache, max_dumps, unused_days, dry_run, json))


def asyncapi() -> None:
    """Print the AsyncAPI document from which other programs submit jobs."""
    from kfc_bus.asyncapi import rendered

    print(rendered(), end="")
