"""The memory service: what earlier jobs teach the next."""

import asyncio
import hashlib
from functools import partial

from pydantic import Field

from kfc_bus.service import Service, Work, Worker
from kfc_memory import secrecy, tiers
from kfc_memory.facts import sound_fix, summary
from kfc_memory.recall import recall
from kfc_memory.reflection import Reflection, reflect
from kfc_memory.situation import situation_of
from kfc_runtime.home import Home
from kfc_runtime.settings import Settings
from kfc_schemas import events as ev
from kfc_schemas.address import Queue
from kfc_schemas.errors import BadInput
from kfc_schemas.lessons import Lesson, Situation
from kfc_schemas.spec import Cutoff, Repair
from kfc_text.showing import one_line, readable

CONCURRENCY = 16
"""A recall must not wait behind lessons that a model is writing."""
_TEXT_CHARS = 2000
_REMEDY_CHARS = 3000


class MemorySettings(Settings):
    memory_tokens: int = Field(default=2000, ge=0)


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
    if not (fix := sound_fix(job, end)):
        return ev.LessonLearned(notes=("only a patch that has passed every check is learned from",))
    diffs = {each.patch.diff: readable(await work.blobs.get(each.patch.diff)) for each in job.submissions}
    situation = await asyncio.to_thread(situation_of, job)
    reflection = await reflect(job, task, end, diffs) if task.traits.asks_model else Reflection()
    diff = diffs[fix.patch.diff]
    text = f"{summary(fix, diff)} {reflection.text or fix.patch.explanation}"
    lesson = lesson_of(situation, text, diff, end.verdict, by_model=bool(reflection.text))
    notes = (f"{reflection.problem}, so the lesson is the patch's own explanation",) if reflection.problem else ()
    return ev.LessonLearned(lessons=(lesson,), notes=notes, usage=reflection.usage)


def lesson_of(situation: Situation, text: str, diff: str, outcome: str, *, by_model: bool = False) -> Lesson:
    """The same patch for the same kind of failure is one lesson, however many jobs teach it."""
    words = "\0".join((situation.target, situation.topic, diff))
    return Lesson(
        id=hashlib.sha256(words.encode(errors="backslashreplace")).hexdigest()[:12],
        text=one_line(text, _TEXT_CHARS),
        situation=situation,
        outcome=str(outcome),
        author="model" if by_model else "log",
        remedy=diff if len(diff) <= _REMEDY_CHARS else "",
    )
