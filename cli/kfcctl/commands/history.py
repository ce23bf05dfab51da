"""Commands for the history of past bugs."""

from pathlib import Path
from typing import Annotated

import typer

from kfcctl.commands import collect
from kfcctl.commands import options as opt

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
    from kfc.inputs import parse_cutoff
    from kfcctl import searching

    raise typer.Exit(searching.run(files, count, parse_cutoff(before, exclude_fix), as_json=json))
