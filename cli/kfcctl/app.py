"""Every command with its options."""

import copy
import importlib
from typing import Annotated, Any, cast

import typer

from kfcctl import exits, failures
from kfcctl.render.terminal import say

_FOR_JOBS = (
    "submit",
    "reproduce",
    "bisect",
    "sequels",
    "project",
    "triage",
    "trace",
    "history",
    "records",
    "export",
    "memory",
    "bench",
    "control",
)
_FOR_THE_MACHINE = ("upkeep", "machine")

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


def run(words: list[str], as_json: bool) -> int:
    try:
        chosen = _listing() if words in ([], ["-h"], ["--help"]) else _only(words[0])
        return int(chosen(words, prog_name="kfcctl", standalone_mode=False) or exits.DONE)
    except typer.TyperException as misuse:
        # Only the parser raises these, and typer does not export its class.
        cast("Any", misuse).show()
        if as_json:
            failures.print_error(exits.BAD_INPUT, misuse.format_message())
        return exits.BAD_INPUT
    except typer.Abort:
        return exits.INTERRUPTED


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
