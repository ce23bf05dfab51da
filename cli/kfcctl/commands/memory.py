"""Commands that read and prune what jobs have taught."""

from enum import StrEnum
from typing import Annotated

import typer

from kfcctl.commands import options as opt


class Tier(StrEnum):
    short = "short"
    mid = "mid"
    long = "long"
    retired = "retired"


_LESSON = "A lesson's id, or the start of one."


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="List, read and forget the lessons of earlier jobs.", no_args_is_help=True)
    group.command("list")(list_lessons)
    group.command()(show)
    group.command()(forget)
    app.add_typer(group, name="memory")


def list_lessons(
    tier: Annotated[Tier | None, typer.Option(help="Only this tier.")] = None, json: opt.Json = False
) -> None:
    """List lessons, hottest first."""
    from kfcctl import remembering
    from kfcctl.running import run

    run(remembering.list_lessons(tier, json))


def show(lesson: Annotated[str, typer.Argument(metavar="LESSON", help=_LESSON)], json: opt.Json = False) -> None:
    """Print a lesson, its origin, and how the jobs that were given it did."""
    from kfcctl import remembering
    from kfcctl.running import run

    run(remembering.show(lesson, json))


def forget(
    lessons: Annotated[list[str], typer.Argument(metavar="LESSON...", help=_LESSON)], json: opt.Json = False
) -> None:
    """Never give these lessons to a job again."""
    from kfcctl import remembering
    from kfcctl.running import run

    run(remembering.forget(lessons, json))
