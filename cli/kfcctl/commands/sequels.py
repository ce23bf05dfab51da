"""Commands that start from a patch that exists."""

# ruff: noqa: RUF009

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from kfc_schemas.errors import BadInput
from kfcctl import groups
from kfcctl.commands import options as opt
from kfcctl.commands.task import RepairOptions
from kfcctl.targets import EffortOptions, KernelOptions, ProjectOptions

_FOR_A_FIRST_PATCH = (
    "--planner/--no-planner",
    "--memory/--no-memory",
    "--before",
    "--good",
    "--trace/--no-trace",
    "--exclude-fix",
    "--head-start/--no-head-start",
    "--reproduce/--no-reproduce",
)
_FOR_ONE_TREE = ("--vmcore", "--vmlinux", "--clone", "--failure-output", "--baseline/--no-baseline")


@dataclass(frozen=True, kw_only=True)
class Mails:
    folder: Path | None = groups.option("--output -o DIR", "Write the mails to this folder. [default: kfc-JOB]")
    json: bool = groups.option("--json", "Print only JSON on standard output.", False)


def register(app: typer.Typer) -> None:
    groups.add(app, backport, without=[*_FOR_A_FIRST_PATCH, *_FOR_ONE_TREE])
    groups.add(app, revise, without=[*_FOR_A_FIRST_PATCH, "--review/--no-review"])


async def backport(
    fix: Annotated[str, typer.Argument(metavar="FIX", help="A job, or a diff or patch mail; - is standard input.")],
    mails: Mails,
    kernel: KernelOptions,
    project: ProjectOptions,
    how: RepairOptions,
    trees: Annotated[
        list[str] | None, typer.Argument(metavar="[TREE]...", help="Folders, or branches or tags of the repository.")
    ] = None,
    repository: Annotated[
        str | None, typer.Option(metavar="DIR|URL", help="Where the branches are. [default: the job's tree, else .]")
    ] = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="REV", help="The fix's commit in mainline. [default: what its mail says]")
    ] = None,
) -> int:
    """Carry a fix to other branches or trees, and prove it on each that has the bug.

    A job brings its config and reproducer, or its tests. With no TREE, FIX is a job of an earlier backport, which goes
    on. Nothing is sent.
    """
    from kfcctl import sequels

    if not trees:
        _refuse_new_options("TREE", kernel, project, how)
    task = replace(how, command_seconds=project.command_seconds).task()
    return await sequels.backport(
        fix, trees or [], kernel, project, task, repository, upstream, mails.folder, mails.json
    )


async def revise(
    job: opt.JobId,
    mails: Mails,
    how: RepairOptions,
    effort: EffortOptions,
    review: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A thread, a mail or plain comments; - is standard input. Repeats."),
    ] = None,
    in_reply_to: Annotated[
        str | None, typer.Option(metavar="ID", help="The last version's Message-ID. [default: from the review]")
    ] = None,
    unreviewed: Annotated[
        bool, typer.Option("--no-review", help="Leave out the model's own review of the new version.")
    ] = False,
) -> int:
    """Make and prove the next version of a job's patch from its review, and draft the replies.

    With no --review, JOB is an earlier revision, which goes on. Nothing is sent.
    """
    from kfcctl import sequels

    if not review:
        _refuse_new_options("--review", how, effort)
    task = replace(how, review=False if unreviewed else None).task()
    return await sequels.revise(job, review or [], effort, task, in_reply_to, mails.folder, mails.json)


def _refuse_new_options(missing: str, *options: object) -> None:
    if flag := next((flag for group in options for flag in groups.given(group)), None):
        raise BadInput(f"{missing} is missing; without it a job goes on as it was started, and takes no {flag}")
