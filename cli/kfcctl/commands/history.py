"""Commands for the history of past bugs."""

from pathlib import Path
from typing import Annotated

import typer

from kfc_schemas.errors import BadInput
from kfcctl import exits
from kfcctl.commands import collect
from kfcctl.commands import options as opt
from kfcctl.render import matches
from kfcctl.render.terminal import note, say, say_json

history = typer.Typer(help="Collect and search past bugs and their fixes.", no_args_is_help=True, rich_markup_mode=None)

Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="Crash reports, folders of them, or descriptions. `-` is standard input."),
]
Count = Annotated[int, typer.Option("-k", "--count", metavar="N", min=1, max=1000, help="Matches for each file.")]
Before = Annotated[str | None, typer.Option(metavar="DATE", help="Only cases reported and fixed before this day.")]
ExcludeFix = Annotated[list[str] | None, typer.Option(metavar="HASH", help="Leave out this fix or case. Repeats.")]


def register(app: typer.Typer) -> None:
    collect.register(history)
    app.add_typer(history, name="history")


@history.command()
def search(
    files: Files, count: Count = 5, before: Before = None, exclude_fix: ExcludeFix = None, json: opt.Json = False
) -> None:
    """List the past bugs that are most like a crash."""
    from kfc.history import searches
    from kfc.inputs import parse_cutoff
    from kfc_crash.sources import sources

    status = exits.DONE
    notes: list[str] = []
    logs = (log for path in files for log in sources(path))
    for path, found in searches(logs, count, parse_cutoff(before, exclude_fix)):
        if isinstance(found, BadInput):
            note(f"kfcctl: {path}: {found}")
            status = exits.BAD_INPUT
            if json:
                say_json({"file": str(path), "matches": [], "error": str(found)})
            continue
        notes += found.notes
        if json:
            say_json({"file": str(path), "matches": list(map(matches.as_json, found.matches))})
        else:
            say("\n".join([str(path), *(list(matches.lines(found.matches)) or ["  No match."])]))
    for text in dict.fromkeys(notes):
        note(text)
    raise typer.Exit(status)
