"""Answers what history says about a job's crash. With no history, it answers at once."""

import asyncio
import contextlib

from pydantic import AnyHttpUrl

from kfc_bus.service import Service, Work, Worker
from kfc_bus.tools import Tool, run_tool, specs_of
from kfc_crash.decoding import decode
from kfc_crash.definitions import Tree as SourceFolder
from kfc_crash.parser import parse
from kfc_crash.report import Report
from kfc_history.search import Match, find_leads
from kfc_history.signatures import Query
from kfc_history.store import Store, existing_store
from kfc_planner import known_fixes, plan
from kfc_planner.history_search import HistorySearch
from kfc_planner.web_search import WebSearch
from kfc_runtime.home import Home
from kfc_runtime.settings import Settings
from kfc_schemas import events as ev
from kfc_schemas.address import Queue
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.spec import Cutoff, Repair
from kfc_workspace.trees import TreeStore

_CONCURRENCY = 4
_MAX_LEADS = 10
_LOOKUP_SECONDS = 30
"""For finding the files of frames that name none. The plan can do without them."""


class PlannerSettings(Settings):
    searxng_url: AnyHttpUrl | None = None
    """A SearXNG server. Without one there is no `web_search`."""


def create(home: Home) -> Service:
    planner = Planner(home, PlannerSettings.load())
    return Service("planner", [Worker(Queue.PLANNER, planner.handle, _CONCURRENCY)], close=planner.close)


class Planner:
    def __init__(self, home: Home, settings: PlannerSettings) -> None:
        self._home = home
        self._settings = settings
        self._trees = TreeStore(home.cache)
        self._store: Store | None = None
        self._opening = asyncio.Lock()

    async def handle(self, request: ev.Request, work: Work) -> ev.Reply:
        store, cutoff = await self._history(), work.job.spec.cutoff
        match request, work.job.spec.task:
            case ev.ToolsRequested(), _:
                return ev.ToolsOffered(tools=specs_of(self._tools(store, cutoff)))
            case ev.ToolCall() as call, _:
                return await run_tool(self._tools(store, cutoff), call, work.blobs)
            case ev.KnownFixesRequested(), _:
                return await self._known_fixes(store, work) if store else ev.KnownFixesFound()
            case ev.PlanRequested(), Repair() as task:
                return await self._plan(store, task, work) if store else ev.PlanReady()
            case _:
                raise InfrastructureError(f"the planner cannot serve {type(request).__name__}", retryable=False)

    async def close(self) -> None:
        if self._store:
            await asyncio.to_thread(self._store.close)

    async def _history(self) -> Store | None:
        """Looked for until there is one, since an import may come after the service has started."""
        async with self._opening:
            self._store = self._store or await asyncio.to_thread(existing_store, self._home)
        return self._store

    def _tools(self, store: Store | None, cutoff: Cutoff) -> list[Tool]:
        tools: list[Tool] = [HistorySearch(store, cutoff)] if store else []
        # The web cannot be made to keep to a cut-off.
        if self._settings.searxng_url and cutoff == Cutoff():
            tools.append(WebSearch(str(self._settings.searxng_url)))
        return tools

    async def _known_fixes(self, store: Store, work: Work) -> ev.KnownFixesFound:
        _, found = await _similar(store, await _crash_of(work), work)
        if not found:
            return ev.KnownFixesFound()
        tree = await self._trees.open(work.job.spec.source, work.blobs)
        return await known_fixes.find(found, tree, self._home.cache / "backports", work.blobs)

    async def _plan(self, store: Store, task: Repair, work: Work) -> ev.PlanReady:
        crash = await _crash_of(work)
        reports, found = await _similar(store, crash, work)
        if found and reports and task.traits.makes_attempts:
            tree = await self._trees.open(work.job.spec.source, work.blobs)
            with contextlib.suppress(TimeoutError):
                lookup = asyncio.to_thread(SourceFolder(tree.path).resolve, reports)
                reports = await asyncio.wait_for(lookup, _LOOKUP_SECONDS)
        return await plan.written(plan.outline(reports[0].suspects if reports else (), found), crash, task, work)


async def _crash_of(work: Work) -> str:
    """The crash that occurs on this tree. Only without one does the user's report stand in."""
    job = work.job
    if report := (job.baseline and job.kernel_baseline.report) or job.kernel.report:
        return decode(await work.blobs.get(report))
    return job.baseline.detail if job.baseline else ""


async def _similar(store: Store, crash: str, work: Work) -> tuple[list[Report], list[Match]]:
    def look() -> tuple[list[Report], list[Match]]:
        query = Query.of_text(crash, work.job.title or "")
        return parse(crash)[:1], find_leads(store, query, work.job.spec.cutoff)[:_MAX_LEADS]

    return await asyncio.to_thread(look)
