"""Commands for the history of past bugs."""

from collections import Counter
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kfc_schemas.defaults import MATCHES
from kfc_schemas.errors import BadInput
from kfc_text.showing import one_line
from kfcctl import exits, groups
from kfcctl.commands import options as opt
from kfcctl.failures import concluded
from kfcctl.render.terminal import note

if TYPE_CHECKING:
    from kfc_history.store import Store

_WORDS = {"new": "new", "changed": "changed", "unchanged": "unchanged", "skipped": "with no crash", "bad": "unreadable"}

Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="Crash reports, folders of them, or descriptions. `-` is standard input."),
]
Count = Annotated[int, typer.Option("-k", "--count", metavar="N", min=1, max=1000, help="Matches for each file.")]
Before = Annotated[str | None, typer.Option(metavar="DATE", help="Only cases reported and fixed before this day.")]
ExcludeFix = Annotated[list[str] | None, typer.Option(metavar="HASH", help="Leave out this fix or case. Repeats.")]


def register(app: typer.Typer) -> None:
    history = typer.Typer(help="Collect and search past bugs and their fixes.", no_args_is_help=True)
    groups.add(history, search)
    groups.add(history, import_files, name="import")
    groups.add(history, sync)
    app.add_typer(history, name="history")


def search(
    files: Files, count: Count = MATCHES, before: Before = None, exclude_fix: ExcludeFix = None, json: opt.Json = False
) -> None:
    """List the past bugs that are most like a crash."""
    from kfcctl import searching

    raise typer.Exit(searching.search(files, count, before, exclude_fix, as_json=json))


def import_files(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="JSON Lines, an mbox, a git log or a repository. - is standard input."),
    ],
    json: opt.Json = False,
) -> None:
    """Add past bugs from files. A bad record is named by its line, and the rest go in."""
    from kfc_history.store import open_store
    from kfc_runtime.home import Home
    from kfc_runtime.pool import forked_pool
    from kfc_schemas.wording import counted
    from kfc_scraper import importing

    with forked_pool() as pool, open_store(Home.from_settings()) as store:
        counts = importing.import_files(store, files, note, pool)
        cause = f"{counted(counts['bad'], 'record')} could not be read" if counts["bad"] else ""
        status = _report(store, counts, json, exits.BAD_INPUT, cause)
    raise typer.Exit(status)


async def sync(
    source: Literal["syzbot", "bugzilla", "lore"],
    query: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A search in the site's own syntax; for syzbot, part of a title.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="For bugzilla and lore. [default: where the last run ended]")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after N new or changed entries.")] = None,
    json: opt.Json = False,
) -> int:
    """Fetch the bugs, fixes and discussions that are new at a site."""
    from kfc_history.store import open_store
    from kfc_runtime.home import Home
    from kfc_schemas.wording import counted
    from kfc_scraper import bugzilla, lore, syzbot
    from kfc_scraper.settings import ScraperSettings
    from kfc_scraper.syncing import Listing, Sync
    from kfc_scraper.web import Web

    if since and source == "syzbot":
        raise BadInput("--since does not go with syzbot, whose lists have no dates")
    try:
        since = since and date.fromisoformat(since.strip()).isoformat()
    except ValueError:
        raise BadInput(f"--since takes a date such as 2024-03-31, not {since}") from None
    settings = ScraperSettings.load()
    async with Web(settings, source, _tell) as web:
        listings: dict[str, Listing] = {
            "syzbot": partial(syzbot.items, web, settings.syzbot_namespace, query or ""),
            "bugzilla": partial(bugzilla.items, web, query or bugzilla.DEFAULT_QUERY),
            "lore": partial(lore.items, web, query or lore.DEFAULT_QUERY),
        }
        with open_store(Home.from_settings()) as store:
            run = Sync(web, store, _tell)
            await run.run(f"{source} {query or ''}", listings[source], since=since, limit=limit)
            cause = f"{counted(len(run.problems), 'problem')} left this run incomplete; the next one tries again"
            return _report(store, run.counts, json, exits.INFRASTRUCTURE, cause if run.problems else "")


def _tell(line: str) -> None:
    note(one_line(line, 600))


def _report(store: "Store", counts: Counter[str], as_json: bool, status: int, cause: str) -> int:
    from kfc_schemas.wording import counted

    for remark in store.notes:
        note(remark)
    fates = (f"{counts[name]:,} {words}" for name, words in _WORDS.items() if counts[name] or name == "new")
    text = f"{', '.join(fates)}. The history holds {counted(cases := store.count(), 'case')}."
    return concluded(as_json, {**{name: int(counts[name]) for name in _WORDS}, "cases": cases}, [text], status, cause)
