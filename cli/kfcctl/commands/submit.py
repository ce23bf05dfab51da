"""Commands that start a job."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from kfc_schemas.drivers import DRIVERS
from kfcctl import groups
from kfcctl.commands import options as opt
from kfcctl.commands.project import Defects4cOptions
from kfcctl.commands.task import FOR_A_KERNEL, RepairOptions
from kfcctl.results import Delivery
from kfcctl.targets import KernelOptions, ProjectOptions, target_of

_FOR_A_REPAIR = ("--vmcore", "--vmlinux", "--clone", "--output")


def register(app: typer.Typer) -> None:
    groups.add(app, fix, without=["--results-dir"])
    groups.add(app, validate, without=_FOR_A_REPAIR)
    groups.add(app, check, without=[*_FOR_A_REPAIR, "--apply", "--apply-flagged"])
    groups.add(app, repair, without=FOR_A_KERNEL)


def fix(
    tree: Annotated[
        str,
        typer.Argument(metavar="TREE", help="A kernel's folder, a git URL with --commit, or a syzbot URL or mail."),
    ],
    kernel: KernelOptions,
    how: RepairOptions,
    delivery: Delivery,
    commit: opt.Commit = None,
) -> None:
    """Reproduce a crash, find a patch and prove it.

    Without --repro the model first searches for a reproducer; if it finds none, a patch is only compiled.
    A syzbot bug brings its own config and reproducer.
    """
    with announced(how):
        from kfcctl import following, running

        running.run(following.start(tree, kernel.target(), how.task(), delivery, commit))


async def validate(
    tree: Annotated[str, typer.Argument(metavar="TREE", help="A kernel or a project, or a git URL with --commit.")],
    patch: Annotated[Path, typer.Argument(metavar="PATCH", help="A diff or a patch mail; - is standard input.")],
    kernel: KernelOptions,
    project: ProjectOptions,
    delivery: Delivery,
    commit: opt.Commit = None,
) -> int:
    """Judge a patch of your own. No model is needed.

    A kernel takes --config and --repro. In a project, the targets are the failing tests and those that the patch adds.
    """
    from kfc import Validate
    from kfcctl import following

    return await following.start(tree, target_of(tree, kernel, project), Validate(patch), delivery, commit)


async def check(
    kernel: KernelOptions,
    project: ProjectOptions,
    delivery: Delivery,
    tree: Annotated[str, typer.Argument(metavar="[TREE]", help="A project or a kernel, in git.")] = ".",
    base: Annotated[
        str | None, typer.Option("--base", metavar="REV", help="Judge the whole branch, since it forked from REV.")
    ] = None,
) -> int:
    """Judge your uncommitted change, or with --base your branch, as `validate` judges a patch.

    New tests must fail without the other changes, and nothing may regress. A kernel takes --config and --repro.
    """
    from kfc import Check
    from kfcctl import following

    return await following.start(tree, target_of(tree, kernel, project), Check(base), delivery)


def repair(
    project: ProjectOptions,
    how: RepairOptions,
    delivery: Delivery,
    bug: Defects4cOptions,
    tree: Annotated[str, typer.Argument(metavar="[TREE]", help="The project, or a git URL with --commit.")] = ".",
    commit: opt.Commit = None,
) -> None:
    """Find a patch that makes a project's failing tests pass, and breaks no others.

    Without --test-id, every test that fails is a target.
    """
    with announced(how):
        from kfcctl import following, running

        if groups.given(bug):
            has_tree = bool(tree != "." or commit or delivery.applies)
            tree, project = running.wait_for(bug.filled_in(project, has_tree=has_tree, runs=True))
        task = replace(how, command_seconds=project.command_seconds).task()
        running.run(following.start(tree, project.target(), task, delivery, commit))


@contextlib.contextmanager
def announced(how: RepairOptions) -> Iterator[None]:
    """Makes `kfcctl tool last` wait for this command's job."""
    from kfc import starting

    if DRIVERS[how.driver].awaits_caller:
        starting.begin()
    try:
        yield
    finally:
        starting.end()
