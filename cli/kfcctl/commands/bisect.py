"""`bisect`."""

from typing import Annotated

import typer

from kfcctl import groups
from kfcctl.commands import options as opt
from kfcctl.results import Delivery
from kfcctl.targets import KernelOptions, ProjectOptions, target_of

_FOR_A_PATCH = ("--output", "--apply", "--apply-flagged", "--quick", "--thorough", "--regression", "--runs")
_UNUSED = ("--vmcore", "--vmlinux", "--clone", "--failure-output", "--baseline/--no-baseline")


def register(app: typer.Typer) -> None:
    groups.add(app, bisect, without=(*_FOR_A_PATCH, *_UNUSED))


async def bisect(
    good: Annotated[str, typer.Option(metavar="REV", help="A revision that does not have the failure.")],
    kernel: KernelOptions,
    project: ProjectOptions,
    delivery: Delivery,
    tree: Annotated[str, typer.Argument(metavar="[TREE]", help="A folder in git, or a git URL with --commit.")] = ".",
    commit: opt.Commit = None,
    max_builds: Annotated[int | None, typer.Option(metavar="N", help="The most commits to try. [default: 40]")] = None,
    own_tests: Annotated[
        bool, typer.Option("--own-tests", help="Run each commit's own version of a project's tests, not the tree's.")
    ] = False,
) -> int:
    """Find the commit that brought a crash or a failing test in. No model is needed.

    A kernel takes --config and --repro. Where the runs cannot tell, the answer is a range, with exit status 1.
    """
    from kfc import Bisect
    from kfcctl import following

    task = Bisect(good, max_builds, own_tests)
    return await following.start(tree, target_of(tree, kernel, project), task, delivery, commit)
