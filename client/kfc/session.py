"""A command's connection to the log: the configured server, or the private one."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from kfc.progress import note
from kfc_bus.catalog import Catalog, JobFilter, open_catalog
from kfc_bus.connection import Bus, connect, public_address
from kfc_bus.private_server import private_server
from kfc_runtime.home import Home
from kfc_runtime.locks import try_lock
from kfc_runtime.settings_file import setting
from kfc_schemas.errors import BadInput
from kfc_schemas.events import JobFailed, JobFinished
from kfc_schemas.job import Job
from kfc_schemas.summary import JobSummary

JOB_ID = re.compile(r"[\w-]{1,64}", re.ASCII)


@dataclass(frozen=True)
class Session:
    home: Home
    bus: Bus
    server: str | None
    """The configured server's address; None when embedded."""
    scope: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
    """Puts the settings in force with which the session was opened."""

    @property
    def embedded(self) -> bool:
        return self.server is None

    def catalog(self) -> contextlib.AbstractContextManager[Catalog]:
        return open_catalog(self.bus, self.home, self.server)

    async def summaries(self) -> list[JobSummary]:
        with self.catalog() as catalog:
            return [summary async for summary in catalog.each()]

    async def listed(self, wanted: JobFilter, limit: int | None) -> AsyncIterator[JobSummary]:
        """Oldest first, and with interrupted jobs told from running ones."""
        with self.catalog() as catalog:
            if self.embedded and wanted.status in ("running", "interrupted"):
                unended = [self._as_it_stands(each) async for each in catalog.each(replace(wanted, status="running"))]
                for summary in [each for each in unended if each.status == wanted.status][-limit if limit else 0 :]:
                    yield summary
            else:
                async for summary in catalog.each(wanted, newest=limit):
                    yield self._as_it_stands(summary)

    def _as_it_stands(self, summary: JobSummary) -> JobSummary:
        status = self.status(summary.job, summary.status)
        return summary if status == summary.status else msgspec.structs.replace(summary, status=status)

    async def find(self, text: str) -> Job:
        """By id, by the start of an id, or `last`."""
        if JOB_ID.fullmatch(text) and (job := await self.bus.log.job(text, in_bulk=True)):
            return job
        wanted, limit = (JobFilter(), 1) if text == "last" else (JobFilter(id_prefix=text), 5)
        with self.catalog() as catalog:
            matches = [summary.job async for summary in catalog.each(wanted, newest=limit)] if text else []
        if not matches:
            raise BadInput(f"there is no job {text}; `kfcctl jobs` lists them")
        if len(matches) > 1:
            raise BadInput(f"{text} could be any of the jobs {', '.join(matches)}")
        return await self.current(matches[0], in_bulk=True)

    async def current(self, job_id: str, *, in_bulk: bool = False) -> Job:
        job = await self.bus.log.job(job_id, in_bulk=in_bulk)
        assert job
        return job

    async def patch_of(self, job: Job) -> bytes | None:
        """In the form in which it was applied, but a kernel's patch that needed no mending keeps its message."""
        if not (isinstance(job.end, JobFinished) and job.end.patch):
            return None
        evidence = job.chosen and job.chosen.outcome.evidence
        is_mended = evidence and (evidence.kind == "project" or evidence.normalisations)
        return await self.bus.blobs.get((evidence and is_mended and evidence.diff) or job.end.patch)

    def owner_lock(self, job_id: str) -> Path:
        """Held by the one embedded process that works on the job."""
        return self.home.state / "owners" / f"{job_id}.lock"

    def status(self, job: str, logged: str) -> str:
        """The log cannot tell a running job from one whose process was stopped; the lock can."""
        if logged == "running" and self.embedded and (lock := try_lock(self.owner_lock(job), shared=True)):
            lock.close()
            return "interrupted"
        return logged


def why_unfinished(job: Job, status: str) -> str:
    if isinstance(job.end, JobFailed):
        retry = f" (then: kfcctl resume {job.id})" if job.end.kind == "infrastructure" else ""
        return f"{job.end.message}{retry}"
    if status == "running":
        return f"job {job.id} is still running"
    return f"job {job.id} was {status}; continue with: kfcctl resume {job.id}"


def is_embedded() -> bool:
    return setting("KFC_NATS_URL") is None


@contextlib.asynccontextmanager
async def open_session() -> AsyncIterator[Session]:
    home = Home.from_settings()
    if url := setting("KFC_NATS_URL"):
        from kfc_bus.settings import BusSettings

        settings = BusSettings.load()
        async with connect(url, settings.nats_replicas, settings.access) as bus:
            yield Session(home, bus, public_address(url))
    else:
        async with private_server(home.state, note) as url, connect(url) as bus:
            yield Session(home, bus, None)
