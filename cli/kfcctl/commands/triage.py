"""The command that reads crash reports."""

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kfc_schemas.errors import BadInput
from kfcctl import exits
from kfcctl.commands import options as opt
from kfcctl.render.terminal import note

if TYPE_CHECKING:
    from kfc.triage import Finding

Files = Annotated[
    list[Path] | None,
    typer.Argument(metavar="FILE...", help="Logs, mails, dumps or folders. `-`, or none, is standard input."),
]
Tree = Annotated[
    Path | None, typer.Option("--tree", metavar="TREE", help="A source folder, to find the files that frames lack.")
]
Full = Annotated[bool, typer.Option("--full", help="Show every bug in detail, with all its stacks and frames.")]


def register(app: typer.Typer) -> None:
    app.command()(triage)


def triage(
    files: Files = None, tree: Tree = None, vmlinux: opt.Vmlinux = None, full: Full = False, json: opt.Json = False
) -> None:
    """Say what crashed and where to look."""
    from kfc.triage import Precedents, findings
    from kfc_crash.sources import STANDARD_INPUT, sources
    from kfcctl.render.triage import print_json, print_summary

    if not files and sys.stdin.isatty():
        raise BadInput("name a log, or pipe one in: dmesg | kfcctl triage")
    logs = [log for path in files or [STANDARD_INPUT] for log in sources(path)]
    failed = []

    def naming_failures() -> Iterator["Finding"]:
        for path, finding in findings(logs, tree, vmlinux, _tell):
            if isinstance(finding, BadInput):
                failed.append(path)
                _tell(f"{path}: {finding}")
            yield path, finding

    with closing(Precedents(_tell)) as precedents:
        if json:
            print_json(naming_failures(), precedents)
        else:
            print_summary(naming_failures(), precedents, full=full, searched=bool(tree or vmlinux))
    raise typer.Exit(exits.BAD_INPUT if failed else exits.DONE)


def _tell(line: str) -> None:
    note(f"kfcctl: {line}")
