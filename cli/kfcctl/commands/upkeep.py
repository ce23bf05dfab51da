"""Commands that look after the log and the cache."""

import math
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kfc_schemas.errors import BadInput
from kfcctl import groups
from kfcctl.commands import options as opt
from kfcctl.render.terminal import answer
from kfcctl.results import check_writable

if TYPE_CHECKING:
    from kfc.session import Session
    from kfc.upkeep.archive import Manifest

File = Annotated[Path, typer.Argument(metavar="FILE", help="The backup, which is a zip file.")]


def register(app: typer.Typer) -> None:
    for command in (backup, restore, gc, asyncapi):
        groups.add(app, command)


async def backup(file: File, json: opt.Json = False) -> None:
    """Save the log, its objects and the history to one file. Jobs may go on meanwhile."""
    from kfc.upkeep import backups

    check_writable(file)
    await _copy(backups.backup, "Saved", file, json)


async def restore(file: File, json: opt.Json = False) -> None:
    """Load a backup into an empty KFC_HOME or server. Services must be stopped."""
    from kfc.upkeep import backups

    await _copy(backups.restore, "Restored", file, json)


async def _copy(copy: Callable[["Session", Path], Awaitable["Manifest"]], done: str, file: Path, as_json: bool) -> None:
    from kfc.session import open_session
    from kfc_schemas.wording import counted

    async with open_session() as session:
        manifest = await copy(session, file)
    trees = len({source.tree_id for source in manifest.trees.values()})
    counts = {"job": manifest.jobs, "event": manifest.events, "object": manifest.objects, "snapshot": trees}
    facts = {"file": str(file), "created": manifest.created, **{f"{noun}s": count for noun, count in counts.items()}}
    parts = [counted(count, noun) for noun, count in counts.items() if count or noun != "snapshot"]
    text = f"{done} {', '.join(parts)}{' and the history' * bool(manifest.history)} ({file})"
    answer(as_json, facts | {"history": bool(manifest.history), "damaged": manifest.damaged}, text)


async def gc(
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
    from kfc.upkeep.gc import collect
    from kfc.upkeep.policy import Caps, total
    from kfc_schemas.sizes import in_units

    if math.isnan(unused_days):
        raise BadInput("--unused-days must be a number")
    outcomes = await collect(Caps.load(max_cache=max_cache, max_dumps=max_dumps), unused_days, dry_run=dry_run)
    removed = [entry for outcome in outcomes.values() for entry in outcome.removed]
    listed = [{"kind": entry.kind, "name": entry.name, "size": entry.size} for entry in removed]
    left = {name: {"kept": each.kept_bytes, "needed": each.needed_bytes} for name, each in outcomes.items()}
    rows = [f"{entry.kind:<10} {in_units(entry.size):>10}  {entry.name}" for entry in removed]
    rows.append(f"{'Would free' if dry_run else 'Freed'} {in_units(total(removed))}.")
    for name, each in outcomes.items():
        kept, needed = in_units(each.kept_bytes), in_units(each.needed_bytes)
        rows.append(f"{name.title()}: {kept} kept, of which jobs need {needed}.")
    answer(json, {"dry_run": dry_run, "freed": total(removed), "removed": listed, **left}, *rows)


def asyncapi() -> None:
    """Print the AsyncAPI document from which other programs submit jobs."""
    from kfc_bus.asyncapi import rendered

    print(rendered(), end="")
