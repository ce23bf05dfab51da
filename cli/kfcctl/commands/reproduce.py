"""The command that finds a reproducer."""

# ruff: noqa: RUF009

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from kfc_schemas.errors import BadInput
from kfcctl import groups
from kfcctl.commands import options as opt
from kfcctl.commands.submit import announced
from kfcctl.commands.task import RepairOptions
from kfcctl.groups import option
from kfcctl.results import Delivery
from kfcctl.targets import KernelOptions

_FOR_PATCHES = (
    "--good",
    *("--repro", "--regression", "--runs", "--max-runs", "--run-seconds", "--apply", "--apply-flagged"),
    *("--attempts", "--all", "--max-rounds", "--max-experiments", "--planner/--no-planner", "--memory/--no-memory"),
    *(
        "--review/--no-review",
        "--challenge/--no-challenge",
        "--reproduce/--no-reproduce",
        "--head-start/--no-head-start",
    ),
)


def register(app: typer.Typer) -> None:
    groups.add(app, reproduce, without=_FOR_PATCHES)


@dataclass(frozen=True, kw_only=True)
class _Crash(KernelOptions):
    quick: bool = option("--quick", "Shrink the reproducer for up to 45 s, not 3 minutes.", False)
    thorough: bool = option("--thorough", "Shrink it for up to 15 minutes.", False)


@dataclass(frozen=True, kw_only=True)
class _Delivery(Delivery):
    output: Path | None = option("--output -o FILE", "Write the reproducer here.")


def reproduce(
    tree: Annotated[
        str,
        typer.Argument(metavar="TREE", help="A kernel's folder, a git URL with --commit, or a syzbot URL or mail."),
    ],
    kernel: _Crash,
    how: RepairOptions,
    delivery: _Delivery,
    commit: opt.Commit = None,
) -> None:
    """Find a program that gives a reported crash, shrink it, and measure how often it fires.

    It takes --config, and --report or --vmcore. Exits 0 with a reproducer, and 1 without.
    """
    with announced(how):
        from kfc import Reproduce
        from kfc.inputs import is_syzbot_bug
        from kfcctl import following, running

        if not (kernel.report or kernel.vmcore or tree == "-" or is_syzbot_bug(tree)):
            raise BadInput("there is no crash to reproduce: give --report or --vmcore")
        running.run(following.start(tree, kernel.target(), Reproduce(**vars(how.task())), delivery, commit))
