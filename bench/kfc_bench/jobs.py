"""Seeing each of a run's jobs through: its end, its grade and its lesson. What the log has is not done again."""

from collections.abc import Collection
from dataclasses import dataclass

from kfc import launch
from kfc.client import Client
from kfc.progress import listener, note, reporting_to
from kfc.session import Session
from kfc.upkeep import pins
from kfc_bench import arms, grading
from kfc_bench.ledger import GRADE, LESSON, Ledger, Slot, event_at
from kfc_llm.client import ModelClient
from kfc_runtime.tasks import together
from kfc_schemas import events as ev
from kfc_schemas.address import SUBMISSION, Entry
from kfc_schemas.errors import KfcError
from kfc_schemas.job import Job
from kfc_text.showing import one_line


@dataclass(frozen=True)
class Runner:
    client: Client
    session: Session
    ledger: Ledger
    settings: ev.BenchStarted
    judge: ModelClient | None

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

        await together(take_turns() for _ in range(parallel))

    async def _see_through(self, slot: Slot, label: str) -> None:
        job = await self.session.bus.log.job(slot.job)
        if job is None or job.status in ("running", "failed") or job.learning:
            note(f"{label}: {'resuming' if job else 'starting'} job {slot.job}")
            job = await self._work(slot)
            note(f"{label}: {_ending(job)}")
        if job.status == "failed":
            # If the model has gone, every later job would fail too.
            await launch.preflight(self.settings.task, job.spec.target, again=True)
        elif job.status == "finished" and job.baseline and job.baseline.verdict is None:
            try:
                await self._teach(slot, job, await self._grade(slot, job))
            except KfcError as error:
                note(f"{label}: not graded: {error}")

    async def _work(self, slot: Slot) -> Job:
        bug, task, show = self.ledger.fetched[slot.bug], arms.task_for(slot, self.settings.task), listener()
        spec = ev.CrashSubmitted(source=bug.source, target=bug.target, task=task, title=bug.title, cutoff=bug.cutoff)
        # A `Notice` stays one.
        with reporting_to(lambda line: show(type(line)(f"{slot.bug}: {line}"))):
            job = await self.client.start(spec, slot.job)
            # The next job should find this one's lessons.
            return (await job.wait(for_lessons=True)).state

    async def _grade(self, slot: Slot, job: Job) -> ev.PatchGraded | None:
        bus, task = self.session.bus, self.settings.task
        if not (self.judge and isinstance(job.end, ev.JobFinished) and job.end.patch):
            return None
        if graded := await event_at(bus.log, job.id, GRADE, ev.PatchGraded):
            return graded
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


def _ending(job: Job) -> str:
    match job.end:
        case ev.JobFinished(verdict=verdict, flags=flags):
            return f"{verdict}{' (flagged)' if flags else ''}"
        case ev.JobFailed(kind=kind, message=message):
            return f"{kind} failure: {one_line(message)}"
        case _:
            return job.status
