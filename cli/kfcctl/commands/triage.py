"""The command that reads crash reports."""

from pathlib import Path
from typing import Annotated

import typer

from kfcctl.commands import options as opt

Files = Annotated[
    list[Path] | None,
    typer.Argument(metavar="FILE...", help="Logs, mails, dumps or folders. `-`, or none, is standard input."),
]
Tree = Annotated[
    Path | None,
    typer.Option("--tree", metavar="TREE", help="A source folder, for missing files and functions to suspect."),
]
Full = Annotated[bool, typer.Option("--full", help="Show every bug in detail, with all its stacks and frames.")]


def register(app: typer.Typer) -> None:
    app.command()(triage)


def triage(
    files: Files = None, tree: Tree = None, vmlinux: opt.Vmlinux = None, full: Full = False, json: opt.Json = False
) -> None:
    """Say what crashed and where to look."""
    from kfcctl import triaging

    raise typer.Exit(triaging.triage(files or [], tree, vmlinux, full=full, as_json=json))
