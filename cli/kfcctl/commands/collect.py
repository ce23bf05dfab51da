"""The commands that fill the history."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kfc_schemas.errors import BadInput
from kfc_text.showing import one_line
from kfcctl import exits, groups
from kfcctl.commands import options as opt
from kfcctl.render.terminal import note, say, say_json

if TYPE_CHECKING:
    from kfc_history.cases import Case
    from kfc_history.store import Store

_WORDS = {"new": "new", "changed": "changed", "unchanged": "unchanged", "skipped": "with no crash", "bad": "unreadable"}
_PROGRESS_EVERY = 2000


def register(history: typer.Typer) -> None:
    groups.add(history, import_files, name="import")
    groups.add(history, sync)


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
    from kfc_scraper.importing import read_cases

    counts: Counter[str] = Counter()

    def bad_record(file: Path, line: int, problem: str) -> None:
        counts["bad"] += 1
        note(f"kfcctl: {file}, line {line}: {one_line(problem)}")

    def cases() -> Iterator["Case"]:
        # An error must end only its file's stream, or the store would lose the batch that it is filling.
        for file in files:
            try:
                for number, case in enumerate(read_cases(file, partial(bad_record, file)), 1):
                    if case:
                        yield case
                    else:
                        counts["skipped"] += 1
                    if number % _PROGRESS_EVERY == 0:
                        note(f"{file}: {number:,} read")
            except BadInput as error:
                counts["bad"] += 1
                note(f"kfcctl: cannot import {file}: {error}")

    with open_store(Home.from_settings()) as store:
        counts.update(asdict(store.add(cases())))
        _report(store, counts, json)
    raise typer.Exit(exits.BAD_INPUT if counts["bad"] else exits.DONE)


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
            _report(store, run.counts, json)
    if run.problems:
        note(f"kfcctl: {counted(len(run.problems), 'problem')} left this run incomplete; the next one tries again")
    return exits.INFRASTRUCTURE if run.problems else exits.DONE


def _tell(line: str) -> None:
    note(one_line(line, 600))


def _report(store: "Store", counts: Counter[str], as_json: bool) -> None:
    from kfc_schemas.wording import counted

    for remark in store.notes:
        note(remark)
    if as_json:
        say_json({**{name: int(counts[name]) for name in _WORDS}, "cases": store.count()})
    else:
        fates = (f"{counts[name]:,} {words}" for name, words in _WORDS.items() if counts[name] or name == "new")
        say(f"{', '.join(fates)}. The history holds {counted(store.count(), 'case')}.")
