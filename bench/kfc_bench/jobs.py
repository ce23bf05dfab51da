"""Seeing each of a run's jobs through: its end, its grade and its lesson. What the log has is not done again."""

import asyncio
import contextlib
from collections.abc import Collection
from dataclasses import dataclass

from msgspec.structs import replace

from kfc import launch, travel
from kfc.session import Session
from kfc.tasks import alongside
from kfc.upkeep import gc, pins
from kfc.wiring import owning, work_on
from kfc_bench import arms, grading
from kfc_bench.ledger import GRADE, LESSON, Ledger, Slot
from kfc_llm.client import ModelClient
from kfc_schemas import events as ev
from kfc_schemas.address import SUBMISSION, Entry, start_of
from kfc_schemas.errors import KfcError
from kfc_schemas.job import Job
from kfc_text.showing import one_line
from kfcctl.render.live import LiveView
from kfcctl.render.terminal import note


@dataclass(frozen=True)
class Runner:
    session: Session
    ledger: Ledger
    settings: ev.BenchStarted
    judge: ModelClient | None
    view: LiveView

    async def run_all(self, bugs: Collection[str], parallel: int) -> None:
        slots = [slot for slot in self.ledger.slots() if slot.bug in bugs]
        # A bug's snapshot and base build stay in the cache until its last job has finished.
        for bug, last in {slot.bug: slot for slot in slots}.items():
            if await self.session.bus.log.at(last.job, SUBMISSION) is None:
                await pins.pin(self.session.home.cache, last.job, self.ledger.fetched[bug].source)
        waiting = enumerate(slots, 1)

        async def take_turns() -> None:
            for number, slot in waiting:
                await self._see_through(slot, f"[{number}/{len(slots)}] {slot.bug} ({slot.arm}, sample {slot.sample})")

        lanes = [asyncio.create_task(take_turns()) for _ in range(parallel)]
        try:
            await asyncio.gather(*lanes)
        finally:
            for lane in lanes:
                if not lane.cancelling():
                    lane.cancel()
            await asyncio.wait(lanes)

    async def _see_through(self, slot: Slot, label: str) -> None:
        job = await self.session.bus.log.job(slot.job)
        if job is None or job.status == "failed" or not _is_over(job):
            note(f"{label}: {'resuming' if job else 'starting'} job {slot.job}")
            job = await self._work(slot)
            note(f"{label}: {_ending(job)}")
        if job.status == "failed":
            # If the model has gone, every later job would fail too.
            await launch.preflight(replace(self.settings.task, endpoint_checked=False), job.spec.target)
        elif job.status == "finished" and job.baseline and job.baseline.verdict is None:
            try:
                await self._teach(slot, job, await self._grade(slot, job))
            except KfcError as error:
                note(f"{label}: not graded: {error}")

    async def _work(self, slot: Slot) -> Job:
        session, bug = self.session, self.ledger.fetched[slot.bug]
        task = arms.task_for(slot, self.settings.task)
        source = await travel.sent(session, bug.source, self.view.progress)
        spec = ev.CrashSubmitted(source=source, target=bug.target, task=task, title=bug.title, cutoff=bug.cutoff)
        async with owning(session, slot.job):
            await pins.pin(session.home.cache, slot.job, bug.source)
            await session.bus.log.append(slot.job, Entry(SUBMISSION, spec))
            job = await session.current(slot.job)
            if job.status == "failed":
                await session.bus.log.append(job.id, Entry(start_of(job.epoch + 1), ev.JobResumed()))
            over = alongside(session.bus.progress.until_alarm(job.id), self._until_over(slot, job))
            job = await (alongside(work_on(session, job.id), over) if session.embedded else over)
        if job.status == "finished":
            pins.release(session.home.cache, job.id, bug.source)
        await gc.after_job(session)
        return job

    async def _until_over(self, slot: Slot, job: Job) -> Job:
        bus = self.session.bus
        async with (
            bus.progress.listening(job.id, lambda line: self.view.progress(f"{slot.bug}: {line}")),
            contextlib.aclosing(bus.log.follow(job.id, job.last_seq)) as records,
        ):
            while not _is_over(job := await self.session.current(job.id)):
                await anext(records)
        return job

    async def _grade(self, slot: Slot, job: Job) -> ev.PatchGraded | None:
        bus, task = self.session.bus, self.settings.task
        if not (self.judge and isinstance(job.end, ev.JobFinished) and job.end.patch):
            return None
        if record := await bus.log.at(job.id, GRADE):
            return record.event if isinstance(record.event, ev.PatchGraded) else None
        price = task.price if self.judge.model == task.model else None
        graded = await grading.grade(self.judge, price, job, self.ledger.fetched[slot.bug].fix, bus.blobs)
        await bus.log.append(job.id, Entry(GRADE, graded))
        return graded

    async def _teach(self, slot: Slot, job: Job, graded: ev.PatchGraded | None) -> None:
        bus, fix = self.session.bus, self.ledger.fetched[slot.bug].fix
        wanted = self.settings.learn_from_fix and arms.task_for(slot, self.settings.task).aids.memory
        if wanted and not await bus.log.at(job.id, LESSON):
            lesson = grading.lesson_from(job, fix, await bus.blobs.get(fix.diff), graded)
            await bus.log.append(job.id, Entry(LESSON, lesson))


def _is_over(job: Job) -> bool:
    """The next job should find this one's lessons."""
    return job.end is not None and not job.learning


def _ending(job: Job) -> str:
    match job.end:
        case ev.JobFinished(verdict=verdict, flags=flags):
            return f"{verdict}{' (flagged)' if flags else ''}"
        case ev.JobFailed(kind=kind, message=message):
            return f"{kind} failure: {one_line(message)}"
        case _:
            return job.status
