"""Commands that read and prune what jobs have taught."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kfc_text.showing import one_line
from kfcctl import groups
from kfcctl.commands import options as opt
from kfcctl.render.terminal import answer, note, say, say_json

if TYPE_CHECKING:
    from kfc_memory.tiers import Memory

_LESSON = "A lesson's id, or the start of one."


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="List, read and forget the lessons of earlier jobs.", no_args_is_help=True)
    groups.add(group, list_lessons, name="list")
    groups.add(group, show)
    groups.add(group, forget)
    app.add_typer(group, name="memory")


async def list_lessons(
    tier: Annotated[Literal["short", "mid", "long", "retired"] | None, typer.Option(help="Only this tier.")] = None,
    json: opt.Json = False,
) -> None:
    """List lessons, hottest first."""
    from kfc_memory import curating

    memory = await _memory()
    listed = [held for held in memory.held.values() if tier in (None, held.tier)]
    listed.sort(key=lambda held: -held.heat(memory.now))
    if json:
        for held in listed:
            say_json(curating.as_json(held, memory))
    elif not listed:
        note(
            "No lessons in that tier."
            if memory.held
            else "No lessons yet. Each patch that passes every check leaves one."
        )
    else:
        row = "{:<12}  {:<7}  {:>5}  {:>6}  {:<10}  {}".format
        say(row("LESSON", "TIER", "HEAT", "WINS", "KIND", "TEXT"))
        for held in listed:
            lesson, record = held.lesson, f"{held.score.succeeded}/{held.score.jobs}"
            text = one_line(f"[{lesson.situation.topic}] {lesson.text}", 100)
            say(row(lesson.id, held.tier, f"{held.heat(memory.now):.1f}", record, lesson.kind, text))


async def show(text: Annotated[str, typer.Argument(metavar="LESSON", help=_LESSON)], json: opt.Json = False) -> None:
    """Print a lesson, its origin, and how the jobs that were given it did."""
    from kfc_memory import curating
    from kfc_schemas.wording import counted, local_time

    memory = await _memory()
    held = curating.find(memory, text)
    lesson = held.lesson
    fields = {
        "Lesson": f"{lesson.id} ({lesson.kind}, from the {lesson.author})",
        "Tier": f"{held.tier}, heat {held.heat(memory.now):.2f}",
        "Learned": f"{local_time(held.learned_at)} in job {held.job} ({lesson.outcome})",
        "Failure": lesson.situation.title,
        "Keywords": ", ".join(lesson.situation.keywords) or "-",
        "Given to": f"{counted(held.score.jobs, 'finished job')}, of which {held.score.succeeded} succeeded",
    }
    rows = (f"{name:<9} {value}" for name, value in fields.items())
    answer(json, curating.as_json(held, memory), *rows, "", lesson.text, *lesson.remedy.splitlines())


async def forget(
    texts: Annotated[list[str], typer.Argument(metavar="LESSON...", help=_LESSON)], json: opt.Json = False
) -> None:
    """Never give these lessons to a job again."""
    from kfc.session import open_session
    from kfc_memory import curating, tiers

    async with open_session() as session:
        memory = await tiers.current(session.bus.log, session.home)
        named = [curating.find(memory, text) for text in texts]
        for lesson, held in {held.lesson.id: held for held in named}.items():
            await curating.forget(session.bus.log, held)
            answer(json, {"id": lesson, "forgotten": True}, f"Forgot lesson {lesson}")


async def _memory() -> "Memory":
    from kfc.session import open_session
    from kfc_memory.tiers import current

    async with open_session() as session:
        return await current(session.bus.log, session.home)
