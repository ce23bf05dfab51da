"""Submitting, resuming and following jobs."""

import asyncio
import contextlib
import secrets

from msgspec.structs import replace

from kfc import health, starting, travel
from kfc.inputs import Inputs
from kfc.session import Session, is_embedded, open_session
from kfc.tasks import alongside
from kfc.upkeep import gc, pins, reserves
from kfc.upkeep.policy import Caps
from kfc.wiring import owning, work_on
from kfc_bus import presence
from kfc_runtime.home import Home
from kfc_runtime.settings import unread_settings
from kfc_schemas.address import SUBMISSION, Entry, cancellation_of, start_of
from kfc_schemas.errors import BadInput
from kfc_schemas.events import CrashSubmitted, JobCancelled, JobResumed
from kfc_schemas.fold import evolve
from kfc_schemas.job import Job
from kfc_schemas.spec import KernelTarget, Repair, Target, Task, Validate
from kfc_schemas.values import Source
from kfc_text.showing import one_line
from kfc_workspace import links
from kfc_workspace.trees import TreeStore
from kfcctl import exits
from kfcctl.render.live import LiveView
from kfcctl.render.terminal import note, say, say_json
from kfcctl.results import Delivery, deliver


async def start(
    tree: str,
    commit: str | None,
    files: Inputs,
    task: Task,
    delivery: Delivery,
    *,
    detach: bool = False,
    taken: Source | None = None,
) -> int:
    """Check all that is quick to check, take a snapshot of the tree unless one is `taken`, and run the job."""
    if detach and is_embedded():
        raise BadInput("--detach needs KFC_NATS_URL: without a server, this process is what does the work")
    if detach and (delivery.output or delivery.results or delivery.applies):
        raise BadInput("--detach does not wait for a patch; give --output or --apply to `kfcctl resume` instead")
    delivery.check(tree, files.target)
    travel.check(files.target)
    Caps.load()
    if unread := unread_settings():
        note(f"Note: {unread}")
    task = await preflight(task, files.target)
    store = TreeStore(Home.from_settings().cache)
    patch = files.contents.get(task.patch, b"") if isinstance(task, Validate) else b""
    with LiveView() as view:
        source = taken or await store.snapshot(tree, commit, view.progress, patch=patch)
    note_withheld(store)
    if isinstance(task, Repair) and (history := (await store.open(source)).history) and history.is_partial:
        note(
            f"Note: {tree} is a partial clone, so the model can read its log, but not blame lines or show old changes."
        )
    snapshot = store.find(source.tree_id) if isinstance(files.target, KernelTarget) else None
    if snapshot and (broken := await asyncio.to_thread(links.out_of_reach, snapshot.path)):
        note(f"Note: {broken}")
    async with open_session() as session:
        for data in files.contents.values():
            await session.bus.blobs.put(data)
        with LiveView() as view:
            source = await travel.sent(session, source, view.progress)
        submitted = CrashSubmitted(
            source=source,
            target=files.target,
            task=task,
            title=files.title,
            cutoff=files.cutoff,
            reporter=files.reporter,
        )
        return await submit(session, submitted, delivery, detach=detach)


def note_withheld(store: TreeStore) -> None:
    if store.withheld:
        names = one_line(", ".join(store.withheld), 500)
        note(f"Note: left out as credentials: {names}. If the tests need one, `git add` it.")


async def preflight(task: Task, target: Target | None = None) -> Task:
    """With a server, the services run elsewhere, and make these checks themselves."""
    if not is_embedded():
        return task
    health.require(health.local_requirements(target))
    if not isinstance(task, Repair) or task.driver not in ("model", "codex") or task.endpoint_checked:
        return task
    from kfc_llm.settings import ModelSettings

    settings = ModelSettings.of(task)
    task = replace(task, reasoning_effort=settings.reasoning_effort)
    if task.driver == "codex":
        from kfc_sandbox.codex.rounds import check

        return replace(task, model=await check(task.model), endpoint_checked=True)
    from kfc_llm.client import check_endpoint

    if not (settings.model or "").strip() and task.aids.planner and await asyncio.to_thread(_has_history):
        note("No model is configured, so only the history's known fixes are tried. Set KFC_MODEL for more.")
        return replace(task, driver="history")
    wire = await check_endpoint(settings, task.tool_mode)
    return replace(task, model=wire.model, protocol=wire.protocol, endpoint_checked=True)


def _has_history() -> bool:
    from kfc_history.store import existing_store

    if store := existing_store(Home.from_settings()):
        store.close()
    return store is not None


async def submit(session: Session, submitted: CrashSubmitted, delivery: Delivery, *, detach: bool = False) -> int:
    job_id = secrets.token_hex(5)
    async with owning(session, job_id):
        if not travel.must_travel():
            await pins.pin(session.home.cache, job_id, submitted.source)
            if not session.embedded:
                await reserves.keep(session.home, job_id, submitted.source)
        await session.bus.log.append(job_id, Entry(SUBMISSION, submitted))
        starting.end()
        if not detach:
            return await _see_through(session, job_id, delivery, shown=0)
    if delivery.json:
        say_json({"job": job_id, "status": "running", "verdict": None, "flags": []})
    else:
        say(job_id)
    await gc.after_job(session)
    return exits.DONE


async def resume(job_text: str, delivery: Delivery) -> int:
    async with open_session() as session:
        job = await session.find(job_text)
        delivery.check(job.spec.source.origin, job.spec.target, job.id)
        if job.status == "finished" and not (session.embedded and job.learning):
            return await deliver(session, job, delivery)
        async with owning(session, job.id):
            task = job.spec.task
            await preflight(
                replace(task, endpoint_checked=False) if isinstance(task, Repair) else task, job.spec.target
            )
            job = await session.current(job.id)
            await reserves.recover(session.home, job.spec.source)
            if job.status in ("failed", "cancelled"):
                await session.bus.log.append(job.id, Entry(start_of(job.epoch + 1), JobResumed()))
            note(f"resuming job {job.id}")
            return await _see_through(session, job.id, delivery, shown=job.last_seq)


async def cancel(job_text: str, as_json: bool) -> None:
    from kfc_runtime import exporters

    async with open_session() as session:
        job = await session.find(job_text)
        # Whoever ends a job reports its root span, and counts it.
        exporters.start("kfcctl")
        sent = not job.end and await session.bus.log.append(job.id, Entry(cancellation_of(job.epoch), JobCancelled()))
        status = (await session.current(job.id)).status
    if as_json:
        say_json({"job": job.id, "status": status})
    else:
        cancelled = sent and status == "cancelled"
        say(f"Cancelled job {job.id}" if cancelled else f"Job {job.id} has already ended: {status}")


async def watch(job_text: str, delivery: Delivery) -> int:
    async with open_session() as session:
        job = await session.find(job_text)
        following = asyncio.ensure_future(_follow(session, job.id, shown=0))
        await alongside(_stop_when_abandoned(session, job.id, following), asyncio.wait([following]))
        if not following.cancelled():
            following.result()
        return await deliver(session, await session.current(job.id), delivery)


async def _stop_when_abandoned(session: Session, job_id: str, following: asyncio.Future[None]) -> None:
    try:
        while True:
            await asyncio.sleep(1)
            if session.status(job_id, (await session.current(job_id)).status) == "interrupted":
                return
    finally:
        following.cancel()


async def _see_through(session: Session, job_id: str, delivery: Delivery, shown: int) -> int:
    following = alongside(session.bus.progress.until_alarm(job_id), _follow(session, job_id, shown))
    try:
        await (alongside(work_on(session, job_id), following) if session.embedded else following)
    except asyncio.CancelledError:
        if session.embedded:
            note(f"Stopped. Nothing is lost; continue with: kfcctl resume {job_id}")
        else:
            note(f"The job goes on. Follow it with: kfcctl resume {job_id}; stop it with: kfcctl cancel {job_id}")
        raise
    job = await session.current(job_id)
    status = await deliver(session, job, delivery)
    if job.status == "finished":
        pins.release(session.home.cache, job_id, job.spec.source)
    await gc.after_job(session)
    return status


async def _follow(session: Session, job_id: str, shown: int) -> None:
    """Show the events after `shown` as they come, until the job ends."""
    job: Job | None = None
    known = (await session.current(job_id)).last_seq
    with LiveView() as view:
        async with (
            session.bus.progress.listening(job_id, view.progress),
            contextlib.nullcontext() if session.embedded else presence.watching(session.bus, job_id, view.progress),
            contextlib.aclosing(session.bus.log.follow(job_id)) as records,
        ):
            async for record in records:
                job = evolve(job, record)
                assert job
                if record.seq > shown:
                    view.event(job, record)
                if job.end and record.seq >= known and not (session.embedded and job.learning):
                    return
