"""Commands that read and prune what jobs have taught."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from kfc_schemas.errors import BadInput
from kfc_text.showing import one_line
from kfcctl import groups
from kfcctl.commands import options as opt
from kfcctl.render.terminal import note, say, say_json

if TYPE_CHECKING:
    from kfc_memory.tiers import Held, Memory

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
    memory = await _memory()
    listed = [held for held in memory.held.values() if tier in (None, held.tier)]
    listed.sort(key=lambda held: -held.heat(memory.now))
    if json:
        for held in listed:
            say_json(_as_json(held, memory))
    elif not listed:
        note("No lessons in that tier." if memory.held else "No lessons yet. Each `kfcctl fix` leaves some.")
    else:
        row = "{:<12}  {:<7}  {:>5}  {:>6}  {:<10}  {}".format
        say(row("LESSON", "TIER", "HEAT", "WINS", "KIND", "TEXT"))
        for held in listed:
            lesson, record = held.lesson, f"{held.score.succeeded}/{held.score.jobs}"
            text = one_line(f"[{lesson.situation.topic}] {lesson.text}", 100)
            say(row(lesson.id, held.tier, f"{held.heat(memory.now):.1f}", record, lesson.kind, text))


async def show(text: Annotated[str, typer.Argument(metavar="LESSON", help=_LESSON)], json: opt.Json = False) -> None:
    """Print a lesson, its origin, and how the jobs that were given it did."""
    from kfc_schemas.wording import counted, local_time

    memory = await _memory()
    held = _find(memory, text)
    if json:
        say_json(_as_json(held, memory))
        return
    lesson = held.lesson
    fields = {
        "Lesson": f"{lesson.id} ({lesson.kind}, from the {lesson.author})",
        "Tier": f"{held.tier}, heat {held.heat(memory.now):.2f}",
        "Learned": f"{local_time(held.learned_at)} in job {held.job} ({lesson.outcome})",
        "Failure": lesson.situation.title,
        "Keywords": ", ".join(lesson.situation.keywords) or "-",
        "Given to": f"{counted(held.score.jobs, 'finished job')}, of which {held.score.succeeded} succeeded",
    }
    say("\n".join([*(f"{name:<9} {value}" for name, value in fields.items()), "", lesson.text]))


async def forget(
    texts: Annotated[list[str], typer.Argument(metavar="LESSON...", help=_LESSON)], json: opt.Json = False
) -> None:
    """Never give these lessons to a job again."""
    from kfc.session import open_session
    from kfc_memory.tiers import current
    from kfc_schemas.address import Address, Entry, Queue
    from kfc_schemas.events import LessonForgotten

    async with open_session() as session:
        memory = await current(session.bus.log, session.home)
        teachers = {held.lesson.id: held.job for held in [_find(memory, text) for text in texts]}
        for lesson, job in teachers.items():
            forgetting = Entry(Address(Queue.MEMORY, "forget", lesson), LessonForgotten(lesson=lesson))
            await session.bus.log.append(job, forgetting)
            if json:
                say_json({"id": lesson, "forgotten": True})
            else:
                say(f"Forgot lesson {lesson}")


async def _memory() -> "Memory":
    from kfc.session import open_session
    from kfc_memory.tiers import current

    async with open_session() as session:
        return await current(session.bus.log, session.home)


def _find(memory: "Memory", text: str) -> "Held":
    matches = [each for each in memory.held if text and each.startswith(text)]
    if not matches:
        raise BadInput(f"there is no lesson {text}; `kfcctl memory list` lists them")
    if len(matches) > 1:
        raise BadInput(f"{text} could be any of the lessons {', '.join(matches[:5])}")
    return memory.held[matches[0]]


def _as_json(held: "Held", memory: "Memory") -> dict[str, Any]:
    import msgspec

    from kfc_schemas.wording import iso_time

    return {
        **msgspec.to_builtins(held.lesson),
        "tier": held.tier,
        "heat": round(held.heat(memory.now), 3),
        "job": held.job,
        "learned_at": iso_time(held.learned_at),
        "given": held.score.jobs,
        "succeeded": held.score.succeeded,
    }
