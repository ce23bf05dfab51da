"""The way into KFC, for programs and for `kfcctl` alike."""

import asyncio
import contextlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

import msgspec

from kfc.handle import JobHandle
from kfc.progress import Listener, listener, reporting_to
from kfc.result import Result
from kfc.session import JOB_ID, Session, open_session
from kfc_bus.catalog import JobFilter
from kfc_runtime.disk import as_disk_full
from kfc_runtime.settings_file import assignments, in_force
from kfc_schemas.address import SUBMISSION, Entry, start_of
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.events import CrashSubmitted, JobResumed
from kfc_schemas.spec import bisect_in
from kfc_schemas.summary import JobSummary
from kfc_schemas.values import Verdict

if TYPE_CHECKING:
    from kfc.arguments import Kernel, Project, Repair, Reproduce, Task
    from kfc.backporting import Table
    from kfc.inputs import File

Tree = Path | str
"""A folder, or a git URL with `commit`."""


class Client:
    """Use it with `async with`. Leaving the block stops embedded jobs, which can be resumed; served jobs go on.

    The settings are those of `kfcctl` when the client is made, but for `settings`, such as `{"KFC_MODEL": "..."}`, and
    for `home` and `nats_url`. An empty value restores the default. `on_progress` gets lines for a person, maybe from
    another thread: a `Notice` is worth keeping, and any other is replaced by the next.
    """

    def __init__(
        self,
        *,
        home: Path | str | None = None,
        nats_url: str | None = None,
        settings: Mapping[str, object] | None = None,
        on_progress: Listener | None = None,
    ) -> None:
        given = {"KFC_HOME": home and Path(home).expanduser().absolute(), "KFC_NATS_URL": nats_url}
        self._settings = assignments({**(settings or {}), **{k: v for k, v in given.items() if v is not None}})
        self._on_progress = on_progress
        self._stack: contextlib.AsyncExitStack | None = None
        self._opening = asyncio.Lock()
        self._session: Session | None = None
        self._handles: WeakValueDictionary[str, JobHandle] = WeakValueDictionary()
        """A handle that has no work and no holder goes, with its job's state."""
        self._untidied: set[JobHandle] = set()
        """The jobs that were taken up here, and whose files may still be pinned."""

    async def __aenter__(self) -> Self:
        self._stack = contextlib.AsyncExitStack()
        return self

    async def __aexit__(self, *failure: Any) -> None:
        assert self._stack
        with self.scope():
            try:
                await asyncio.gather(*(handle.stop() for handle in self._handles.values()), return_exceptions=True)
                if self._untidied and failure[0] is None:
                    await self._tidy()
            finally:
                stack, self._stack, self._session = self._stack, None, None
                self._handles.clear()
                await stack.__aexit__(*failure)

    async def validate(
        self,
        tree: Tree,
        patch: "File",
        *,
        test_ids: Sequence[str] = (),
        kernel: "Kernel | None" = None,
        project: "Project | None" = None,
        commit: str | None = None,
    ) -> Result:
        """Judge a patch. A bad one gets a verdict, and raises nothing."""
        from kfc.arguments import Validate

        job = await self.submit(tree, _target(kernel, project, test_ids), Validate(patch), commit=commit)
        return await job.result()

    async def check(
        self,
        tree: Tree = ".",
        *,
        base: str | None = None,
        test_ids: Sequence[str] = (),
        kernel: "Kernel | None" = None,
        project: "Project | None" = None,
    ) -> Result:
        """Judge the tree's uncommitted change, or with `base` its branch since it forked from that revision."""
        from kfc.arguments import Check

        return await (await self.submit(tree, _target(kernel, project, test_ids), Check(base))).result()

    async def bisect(
        self,
        tree: Tree,
        good: str,
        *,
        test_ids: Sequence[str] = (),
        kernel: "Kernel | None" = None,
        project: "Project | None" = None,
        commit: str | None = None,
    ) -> Result:
        """Find the commit since `good` that brought the failure in. The result's `guilty` is None unless it is sure."""
        from kfc.arguments import Bisect

        job = await self.submit(tree, _target(kernel, project, test_ids), Bisect(good), commit=commit)
        return await job.result()

    async def repair(
        self,
        tree: Tree,
        *,
        test_ids: Sequence[str] = (),
        project: "Project | None" = None,
        task: "Repair | None" = None,
        commit: str | None = None,
    ) -> Result:
        """Find a patch that makes a project's failing tests pass, and breaks no others."""
        return await (await self.submit(tree, _target(None, project, test_ids), task, commit=commit)).result()

    async def fix(
        self,
        tree: Tree | bytes,
        kernel: "Kernel | None" = None,
        task: "Repair | None" = None,
        *,
        commit: str | None = None,
    ) -> Result:
        """Reproduce a crash, find a patch and prove it. `tree` may also be a syzbot bug's URL or mail."""
        from kfc.arguments import Kernel

        return await (await self.submit(tree, kernel or Kernel(), task, commit=commit)).result()

    async def reproduce(
        self,
        tree: Tree | bytes,
        kernel: "Kernel | None" = None,
        task: "Reproduce | None" = None,
        *,
        commit: str | None = None,
    ) -> Result:
        """Find a program that gives a reported crash. `tree` may also be a syzbot bug's URL or mail."""
        from kfc.arguments import Kernel, Reproduce

        return await (await self.submit(tree, kernel or Kernel(), task or Reproduce(), commit=commit)).result()

    async def backport(
        self,
        fix: "str | File",
        trees: Sequence[Tree] = (),
        target: "Kernel | Project | None" = None,
        task: "Repair | None" = None,
        *,
        repository: Tree | None = None,
        upstream: str | None = None,
    ) -> "Table":
        """Carry a job's patch, or a file's, to folders or to branches of `repository`. A row tells of any failure.

        A job brings its target, of which `target` replaces what it sets. With no trees, a backport's job goes on.
        """
        from kfc import backporting

        with self.scope():
            jobs = await backporting.submit(self, fix, trees, target, task, repository, upstream)
            async for job in backporting.turns(self, jobs):
                await job.wait()
            return await backporting.table_of(await self.session(), jobs)

    async def revise(
        self,
        job: str,
        *review: "File",
        target: "Kernel | Project | None" = None,
        task: "Repair | None" = None,
        in_reply_to: str | None = None,
    ) -> Result:
        """Make and judge the next version of a job's patch, from reviewers' mails or plain comments."""
        from kfc import revising

        with self.scope():
            return await (await revising.submit(self, job, review, target, task, in_reply_to)).result()

    async def submit(
        self,
        tree: Tree | bytes,
        target: "Kernel | Project",
        task: "Task | None" = None,
        *,
        commit: str | None = None,
    ) -> JobHandle:
        """Check all that is quick to check, take a snapshot of the tree, and start the job."""
        from kfc import bisecting, launch
        from kfc.arguments import Repair

        with self.scope():
            submitted, contents = await launch.prepare(tree, commit, target, task or Repair())
            blobs = (await self.session()).bus.blobs
            for data in contents:
                await blobs.put(data)
            if not bisect_in(submitted.task):
                blame = await bisecting.recalled(await self.session(), submitted)
                submitted = msgspec.structs.replace(submitted, blame=blame)
        return await self.start(submitted)

    async def start(self, submitted: CrashSubmitted, job_id: str | None = None, *, held: bool = False) -> JobHandle:
        """Start a job whose snapshot is taken and whose files are stored. One that has this id already goes on.

        An embedded job that is `held` is only logged, and waits for `resume`.
        """
        from kfc import travel
        from kfc.upkeep import pins, reserves

        job_id = job_id or secrets.token_hex(5)
        if not JOB_ID.fullmatch(job_id):
            raise BadInput(f"a job's id must match {JOB_ID.pattern}")
        with self.scope():
            session = await self.session()
            source = await travel.sent(session, submitted.source, listener(), bisect_in(submitted.task))
            submitted = msgspec.structs.replace(submitted, source=source)
            handle = await self._handle(job_id)
            async with contextlib.nullcontext() if held else handle.taken_up():
                if not travel.must_travel():
                    await pins.pin(session.home.cache, job_id, source)
                    if not session.embedded:
                        await reserves.keep(session.home, job_id, source)
                await session.bus.log.append(job_id, Entry(SUBMISSION, submitted))
                await self._go_on(handle)
            return handle

    async def resume(self, job: str) -> JobHandle:
        """Continue an interrupted, failed or cancelled job. No logged work is done again."""
        with self.scope():
            session = await self.session()
            found = await session.find(job)
            handle = await self._handle(found.id)
            if found.status != "finished" or (session.embedded and found.learning):
                from kfc import launch
                from kfc.upkeep import reserves

                async with handle.taken_up():
                    await launch.preflight(found.spec.task, found.spec.target, again=True)
                    await reserves.recover(session.home, found.spec.source)
                    await self._go_on(handle)
            return handle

    async def job(self, job: str) -> JobHandle:
        """By its id, the start of one, or `last`. This only looks, and starts no work."""
        with self.scope():
            session = await self.session()
            job_id = (await session.find(job)).id
        return self._handles.setdefault(job_id, JobHandle(session, job_id))

    async def jobs(
        self,
        *,
        status: str | None = None,
        verdict: Verdict | str | None = None,
        target: str | None = None,
        title: str = "",
        limit: int | None = None,
    ) -> list[JobSummary]:
        """Oldest first. `limit` keeps the newest of those that match."""
        wanted = JobFilter(status=status, verdict=verdict, target=target, text=title)
        with self.scope():
            return [summary async for summary in (await self.session()).listed(wanted, limit)]

    async def session(self) -> Session:
        """The log and its objects. It is opened late, so that a refusal starts no server."""
        with self.scope():
            async with self._opening:
                assert self._stack
                if self._session is None:
                    self._session = replace(await self._stack.enter_async_context(open_session()), scope=self.scope)
                return self._session

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Within this, all of KFC obeys the client's settings and reports to its listener."""
        if self._stack is None:
            raise RuntimeError("a Client, its jobs and its results work only within its `async with` block")
        try:
            with in_force(self._settings), reporting_to(self._on_progress or listener()):
                yield
        except OSError as error:
            raise as_disk_full(error) or InfrastructureError(str(error) or type(error).__name__) from error

    async def _handle(self, job_id: str) -> JobHandle:
        """For a job that is about to be taken up. Work on an epoch that has ended must be out of the way."""
        session = await self.session()
        if (known := self._handles.get(job_id)) and (job := await session.bus.log.job(job_id)) and job.end:
            await known.stop()
        return self._handles.setdefault(job_id, JobHandle(session, job_id))

    async def _go_on(self, handle: JobHandle) -> None:
        job = await handle.state()
        if job.status in ("failed", "cancelled"):
            await (await self.session()).bus.log.append(job.id, Entry(start_of(job.epoch + 1), JobResumed()))
            await handle.state()
        if any(each.end_seen for each in self._untidied):
            await self._tidy()
        self._untidied.add(handle)

    async def _tidy(self) -> None:
        """A finished job's files stay until the next job or the client's end, as its result may yet be applied."""
        from kfc.upkeep import gc, pins

        session = await self.session()
        for handle in list(self._untidied):
            if job := handle.end_seen:
                self._untidied.remove(handle)
                if job.status == "finished":
                    pins.release(session.home.cache, job.id, job.spec.source)
        await gc.after_job(session)


def _target(kernel: "Kernel | None", project: "Project | None", test_ids: Sequence[str]) -> "Kernel | Project":
    from kfc.arguments import Project

    if kernel and (project or test_ids):
        raise BadInput("give either a kernel, or a project and its test ids")
    project = project or Project()
    return kernel or replace(project, test_ids=test_ids or project.test_ids)
