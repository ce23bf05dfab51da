"""The `kfcctl` entry point."""

import atexit
import copy
import gc
import importlib
import io
import os
import sys
from typing import Annotated

import typer

from kfc_runtime.disk import as_disk_full
from kfc_schemas.errors import BadInput, KfcError
from kfcctl import exits
from kfcctl.render.terminal import note, say

_FOR_JOBS = ("submit", "project", "triage", "trace", "history", "records", "export", "memory", "bench", "control")
_FOR_THE_MACHINE = ("upkeep", "machine")
_OBJECTS_BETWEEN_COLLECTIONS = 10_000

app = typer.Typer(
    help="Turn a kernel crash, or a failing test, into a patch that is shown to work.",
    epilog="Exit status: 0 done or fixed, 1 any other verdict, 2 bad input, 3 infrastructure, 4 fixed but flagged.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for _name in (*_FOR_JOBS, *_FOR_THE_MACHINE):
    importlib.import_module(f"kfcctl.commands.{_name}").register(app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"kfcctl {version('kfc')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Most of a short command is imports, which make many objects and no garbage. Python would search them all for
    # cycles again and again, and once more as it exits.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        (_listing() if sys.argv[1:] in ([], ["-h"], ["--help"]) else _only(sys.argv[1]))(prog_name="kfcctl")
    except KfcError as error:
        named = as_disk_full(error) or error
        note(f"kfcctl: {named}")
        sys.exit(exits.BAD_INPUT if isinstance(named, BadInput) else exits.INFRASTRUCTURE)
    except Exception as error:
        # Python's own status for an exception is 1, which here would read as a verdict.
        if os.environ.get("KFC_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        note(f"kfcctl: {_cause(error)}")
        sys.exit(exits.INFRASTRUCTURE)


def _only(name: str) -> typer.Typer:
    """The app with just this command, if there is one, so that the options of the others are not built."""
    single = copy.copy(app)
    single.registered_groups = []
    single.registered_commands = [
        command
        for command in app.registered_commands
        if name == (command.name or getattr(command.callback, "__name__", ""))
    ]
    return single if single.registered_commands else app


def _listing() -> typer.Typer:
    """The app with its commands' names and summaries alone. Building all their options is a third of `--help`."""
    listing = copy.copy(app)
    listing.registered_commands, listing.registered_groups = [], []
    for command in app.registered_commands:
        assert command.callback
        listing.command(command.name or command.callback.__name__, help=command.callback.__doc__)(lambda: None)
    for group in app.registered_groups:
        assert group.typer_instance
        bare = copy.copy(group)
        bare.typer_instance = copy.copy(group.typer_instance)
        bare.typer_instance.registered_commands = []
        listing.registered_groups.append(bare)
    return listing


def _cause(error: Exception) -> str:
    if (full := as_disk_full(error)) or isinstance(error, OSError):
        return str(full or error)
    return f"unexpected {type(error).__name__}: {error} (KFC_DEBUG=1 shows where)"
