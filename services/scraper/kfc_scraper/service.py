"""The scraper service: it answers no request, and submits a job for each open syzbot bug that has a reproducer."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec.structs import replace

from kfc_bus.service import Outlet, Service
from kfc_runtime.home import Home
from kfc_runtime.settings import SharedDisk
from kfc_runtime.telemetry import log as _log
from kfc_schemas.address import SUBMISSION, Address, Entry
from kfc_schemas.errors import BadInput, KfcError
from kfc_schemas.events import BudgetSpent, CrashSubmitted
from kfc_schemas.sizes import MAX_FILE_BYTES, in_units
from kfc_schemas.spec import Aids, KernelTarget, Limits, Repair
from kfc_scraper import background, reproduction, syzbot
from kfc_scraper.settings import ScraperSettings
from kfc_scraper.syzbot_mail import reporter_at
from kfc_scraper.web import Unreadable, Web
from kfc_text.showing import one_line
from kfc_workspace.shipping import shipped
from kfc_workspace.trees import TreeStore

RECHECK_SECONDS = 86_400
"""A bug with no reproducer may get one, and a tree that could not be fetched may come back."""


def create(home: Home) -> Service:
    settings = ScraperSettings.load()
    return Service("scraper", [], watch=lambda outlet: Watcher(settings, home, outlet).watch())


def job_id(bug: syzbot.Bug) -> str:
    """The log takes one submission per job, which makes it one per bug across restarts and replicas."""
    return hashlib.sha256(f"syzbot {bug.id}".encode()).hexdigest()[:10]


class Watcher:
    def __init__(
        self, settings: ScraperSettings, home: Home, outlet: Outlet, clock: Callable[[], float] = time.time
    ) -> None:
        self._settings, self._outlet, self._clock = settings, outlet, clock
        self._cache, self._trees = home.cache, TreeStore(home.cache)
        self._due: dict[str, float] = {}
        """When each listed bug is next worth a request. Only a cache."""

    async def watch(self) -> None:
        async with Web(self._settings, "syzbot", _log.info) as web:
            while True:
                try:
                    await self.poll(web)
                except KfcError as error:
                    _log.error("cannot read syzbot", problem=str(error))
                await asyncio.sleep(self._settings.scraper_poll_seconds)

    async def poll(self, web: Web) -> None:
        wanted = self._settings.scraper_filter
        entries = await syzbot.listed(web, self._settings.syzbot_namespace)
        links = [e.link for e in entries if not e.fix_commits and (wanted is None or wanted.search(e.title))]
        self._due = {link: self._due.get(link, 0) for link in links}
        for link in sorted(self._due, key=self._due.__getitem__):
            if self._due[link] > self._clock():
                break
            if await self._ticket_for(None) is None:
                _log.info("the daily budget is spent", jobs=self._settings.scraper_daily_jobs)
                break
            try:
                self._due[link] = await self._consider(web, link)
            except (BadInput, Unreadable) as error:
                _log.warning("bug left out", bug=link, problem=str(error))
                self._due[link] = self._clock() + RECHECK_SECONDS

    async def _consider(self, web: Web, link: str) -> float:
        """Returns when to consider the bug again."""
        bug = await syzbot.bug_at(web, link)
        job, log = job_id(bug), self._outlet.log
        crashes = [crash for crash in reproduction.reproductions(bug) if crash.repro_link]
        if not crashes or bug.fix_commits:
            return self._clock() + RECHECK_SECONDS
        if await log.at(job, SUBMISSION) is None:
            submitted = replace(await self._submission(web, bug, crashes), reporter=reporter_at(web.resolve(link)))
            if not await self._spend_on(job):
                return 0
            if await log.append(job, Entry(SUBMISSION, submitted)):
                _log.info("submitted", job=job, bug=web.resolve(link), title=bug.title)
        return float("inf")

    async def _submission(self, web: Web, bug: syzbot.Bug, crashes: list[reproduction.Reproduction]) -> CrashSubmitted:
        crash, config = await reproduction.first_runnable(web, crashes)
        repro, report = await web.text(crash.repro_link), await reproduction.report_of(web, crash)
        if not repro.strip():
            raise BadInput("its reproducer is empty")
        if any(len(text.encode()) > MAX_FILE_BYTES for text in (config, repro, report)):
            raise BadInput(f"one of its files is larger than the limit of {in_units(MAX_FILE_BYTES)}")
        tree = self._settings.scraper_clone or await reproduction.git_url(web, crash.repository)
        source = await self._trees.snapshot(tree, reproduction.commit_of(crash))
        if self._settings.scraper_clone and not SharedDisk.load().shared_disk:
            source = await shipped(self._cache, source, self._outlet.blobs, lambda line: None)
        put = self._outlet.blobs.put
        findings = await background.gather(web, bug, (), crash, report, _log.info)
        for data in findings.contents.values():
            await put(data)
        return CrashSubmitted(
            source=source,
            target=KernelTarget(
                config=await put(config.encode()),
                repro=await put(reproduction.marked(repro, crash, report).encode()),
                report=await put(report.encode()) if report.strip() else None,
                background=findings.background,
            ),
            task=Repair(
                limits=Limits(dollars=self._settings.scraper_max_cost),
                aids=Aids(trace=True, planner=True, memory=True),
                review=True,
                challenge=True,
            ),
            title=one_line(crash.title),
        )

    async def _spend_on(self, job: str) -> bool:
        """The log takes one event per ticket, so replicas that race cannot overspend."""
        while ticket := await self._ticket_for(job):
            day, address, is_ours = ticket
            if is_ours or await self._outlet.log.append(day, Entry(address, BudgetSpent(spent_on=job))):
                return True
        return False

    async def _ticket_for(self, job: str | None) -> tuple[str, Address, bool] | None:
        """Today's first ticket that is free, or that the job already holds."""
        day = f"scraper-{datetime.fromtimestamp(self._clock(), UTC):%Y-%m-%d}"
        for number in range(self._settings.scraper_daily_jobs):
            address = Address("scraper", "budget", str(number))
            taken = await self._outlet.log.at(day, address)
            if taken is None or (isinstance(taken.event, BudgetSpent) and taken.event.spent_on == job):
                return day, address, taken is not None
        return None
