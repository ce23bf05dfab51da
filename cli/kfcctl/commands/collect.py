"""The commands that fill the history."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kfcctl.commands import options as opt


class Source(StrEnum):
    syzbot = "syzbot"
    bugzilla = "bugzilla"
    lore = "lore"


def register(history: typer.Typer) -> None:
    history.command("import")(import_files)
    history.command()(sync)


def import_files(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="JSON Lines, an mbox, a git log or a repository. - is standard input."),
    ],
    json: opt.Json = False,
) -> None:
    """Add past bugs from files. A bad record is named by its line, and the rest go in."""
    from kfcctl import collecting

    raise typer.Exit(collecting.import_files(files, json))


def sync(
    source: Source,
    query: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A search in the site's own syntax; for syzbot, part of a title.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="For bugzilla and lore. [default: where the last run ended]")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after N new or changed entries.")] = None,
    json: opt.Json = False,
) -> None:
    """Fetch the bugs, fixes and discussions that are new at a site."""
    from kfcctl import collecting
    from kfcctl.running import run

    run(collecting.sync(source.value, query, since, limit, json))
