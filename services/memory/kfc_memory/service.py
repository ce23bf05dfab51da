"""The memory service: what earlier jobs teach the next."""

import asyncio
import hashlib
from functools import partial

from pydantic import Field

from kfc_bus.service import Service, Work, Worker
from kfc_memory import secrecy, tiers
from kfc_memory.facts import from_facts, outcome
from kfc_memory.recall import recall
from kfc_memory.reflection import Reflection, reflect
from kfc_memory.situation import situation_of
from kfc_runtime.home import Home
from kfc_runtime.settings import Settings
from kfc_schemas import events as ev
from kfc_schemas.address import Queue
from kfc_schemas.errors import BadInput
from kfc_schemas.lessons import Lesson, LessonKind, Situation
from kfc_schemas.spec import Cutoff, Repair
from kfc_text.showing import one_line, readable

CONCURRENCY = 16
"""A recall must not wait behind lessons that a model is writing."""
LESSON_CHARS = 500


class MemorySettings(Settings):
    memory_tokens: int = Field(default=800, ge=0)


def create(home: Home) -> Service:
    return Service("memory", [Worker(Queue.MEMORY, partial(handle, home), CONCURRENCY)])


async def handle(home: Home, request: ev.Request, work: Work) -> ev.Reply:
    match request, work.job.spec.task, work.job.end:
        case ev.MemoryRequested(), Repair() as task, _:
            return await _recall(home, task, work)
        case ev.LessonRequested(), Repair() as task, ev.JobFinished() as end:
            return await _learn(task, end, work)
        case _:
            raise BadInput(f"the memory queue does not serve {type(request).__name__} for this job")


async def _recall(home: Home, task: Repair, work: Work) -> ev.MemoryRecalled:
    job = work.job
    trusted: dict[str, bool] = {}

    async def allowed(held: tiers.Held) -> bool:
        if job.spec.cutoff == Cutoff():
            return True
        # A benchmark takes old bugs in their order, so the day on which it learns a lesson says nothing.
        if not task.aids.memory_scope and secrecy.too_late(held.learned_at, job.spec.cutoff):
            return False
        if held.job not in trusted:
            teacher = await work.log.job(held.job)
            trusted[held.job] = teacher is not None and not secrecy.may_know_the_answer(teacher, job)
        return trusted[held.job]

    memory = await tiers.current(work.log, home, task.aids.memory_scope)
    if not memory.held:
        return ev.MemoryRecalled()
    # The opening of a conversation is never compacted.
    budget = min(MemorySettings.load().memory_tokens, task.limits.context_tokens // 10)
    situation = await asyncio.to_thread(situation_of, job)
    return ev.MemoryRecalled(lessons=await recall(memory, situation, budget, allowed))


async def _learn(task: Repair, end: ev.JobFinished, work: Work) -> ev.LessonLearned:
    job = work.job
    diffs = {each.patch.diff: readable(await work.blobs.get(each.patch.diff)) for each in job.submissions}
    situation = await asyncio.to_thread(situation_of, job)
    facts = from_facts(job, end, diffs)
    reflection = await reflect(job, task, end, diffs) if task.traits.asks_model else Reflection()
    lessons = tuple(
        Lesson(
            id=_identity(situation, kind, text),
            text=one_line(text, LESSON_CHARS),
            kind=kind,
            situation=situation,
            outcome=outcome(end.verdict, end.flags),
            author="model" if kind in reflection.texts else "log",
        )
        for kind, text in (facts | reflection.texts).items()
    )
    notes = (f"{reflection.problem}, so the lessons are the log's facts",) if reflection.problem else ()
    return ev.LessonLearned(lessons=lessons, notes=notes, usage=reflection.usage)


def _identity(situation: Situation, kind: LessonKind, text: str) -> str:
    """The same words about the same kind of failure are one lesson, however many jobs teach it."""
    words = "\0".join((situation.target, situation.topic, kind, one_line(text, LESSON_CHARS).casefold()))
    return hashlib.sha256(words.encode(errors="backslashreplace")).hexdigest()[:12]
