"""What `bench run` does."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from kfc import launch
from kfc.session import is_embedded, open_session
from kfc.upkeep import pins
from kfc_bench import arms, machine, reporting
from kfc_bench.jobs import Runner
from kfc_bench.ledger import Ledger, Slot, open_ledger
from kfc_bench.selecting import Selection, listed
from kfc_bench.sets.common import Listing, Supplies
from kfc_llm.client import ModelClient, check_endpoint
from kfc_llm.settings import ModelSettings, is_hosted
from kfc_schemas import events as ev
from kfc_schemas.errors import BadInput, InfrastructureError, KfcError
from kfc_schemas.project import ProjectTarget
from kfc_schemas.spec import Repair
from kfc_text.showing import one_line
from kfcctl import exits
from kfcctl.render.live import LiveView
from kfcctl.render.terminal import note, say, say_json
from kfcctl.results import check_writable

_OUTAGES_IN_A_ROW = 3


@dataclass(frozen=True, kw_only=True)
class Method:
    task: Repair
    compare: Sequence[str]
    samples: int
    grade: bool
    judge: str | None
    learn_from_fix: bool
    real_model: bool | None


async def run(name: str, selection: Selection, method: Method | None, parallel: int, page: Path, as_json: bool) -> int:
    """Without a `method`, only fetch."""
    check_writable(page)
    async with listed(selection) as listing:
        settings = await _settled(method, selection.data_set) if method else None
        async with open_session() as session:
            # Another place may hold the same trees and programs, but another image is another experiment.
            fixed = {key: value for key, value in selection.options.items() if key == "build_image"}
            wanted = ev.BenchOpened(data_set=selection.data_set, bugs=tuple(listing), options=fixed)
            ledger = await open_ledger(session.bus.log, name, wanted)
            _require_same(name, ledger.opened, wanted)
            if settings:
                started = await ledger.start(settings)
                # The protocol is the endpoint's choice, not one of the run's options.
                task = replace(started.task, protocol=settings.task.protocol)
                _require_same(name, replace(started, task=task), settings)
            with LiveView() as view, _saying_how_to_go_on():
                supplies = Supplies(session.home, session.bus.blobs, view.progress)
                # A machine may fetch what another is to build.
                await _fetch_all(ledger, await _without_obstacles(ledger, listing) if settings else listing, supplies)
                if settings is None:
                    return _say_fetched(ledger, as_json)
                fit = await _fit_to_run(ledger, supplies)
                async with _judge(settings) as judge:
                    await Runner(session, ledger, settings, judge, view).run_all(fit, parallel)
            report = await reporting.publish(session, ledger, page, as_json)
    if report.retryable:
        note("kfcctl: some of the work failed for infrastructure; the same command tries it again")
    if not any(job.state == "scored" for job in report.jobs) and not report.retryable:
        raise BadInput(f"no job could be scored: {report.jobs[0].reason}")
    return exits.INFRASTRUCTURE if report.retryable else exits.DONE


async def _settled(method: Method, data_set: str) -> ev.BenchStarted:
    """Checks the tools and the models before anything slow starts."""
    task, target = method.task, None
    if data_set == "defects4c":
        task, target = replace(task, aids=replace(task.aids, trace=False, planner=False)), ProjectTarget()
    chosen = arms.chosen(method.compare, task)
    if method.learn_from_fix and not task.aids.memory:
        raise BadInput("--learn-from-fix does not go with --no-memory")
    if method.judge and not method.grade:
        raise BadInput("--judge does not go with --no-grade")
    endpoint = ModelSettings.load(model=task.model)
    if is_embedded():
        endpoint.require_model()
    checked = await launch.preflight(task, target)
    assert isinstance(checked, Repair)
    judge = (await check_endpoint(_judge_settings(method.judge, checked), "text")).model if method.grade else None
    # Nothing tells a script from a model that runs nearby, so only a public address is taken for a model.
    # With a server, the endpoint that counts is the agent's, which is not known here.
    hosted = is_embedded() and is_hosted(endpoint.url)
    return ev.BenchStarted(
        task=checked,
        arms=chosen,
        samples=method.samples,
        judge=judge,
        learn_from_fix=method.learn_from_fix,
        real_model=hosted if method.real_model is None else method.real_model,
    )


def _judge_settings(judge: str | None, task: Repair) -> ModelSettings:
    """Another model than the one that repairs may know no reasoning effort."""
    settings = ModelSettings.of(task)
    if judge in (None, settings.model):
        return settings
    return settings.model_copy(update={"model": judge, "reasoning_effort": None})


def _require_same(name: str, had: ev.Event, wanted: ev.Event) -> None:
    if difference := next(_differences("", msgspec.to_builtins(had), msgspec.to_builtins(wanted)), None):
        raise BadInput(f"the run {name} was started with {difference}; repeat its options, or give another --name")


def _differences(name: str, had: Any, wanted: Any) -> Iterator[str]:
    if isinstance(had, dict) and isinstance(wanted, dict):
        for key in had | wanted:
            yield from _differences(key, had.get(key), wanted.get(key))
    elif had != wanted:
        then, now = (one_line(msgspec.json.encode(value).decode(), 80) for value in (had, wanted))
        yield f"{name.replace('_', ' ')} {then}, not {now}"


async def _without_obstacles(ledger: Ledger, listing: Listing) -> Listing:
    """Says at once what is not worth fetching."""
    left = dict(listing)
    for bug, entry in listing.items():
        if bug not in ledger.fetched and (reason := entry.obstacle()):
            note(f"{bug} is set apart: {reason}")
            await ledger.note(ev.BenchBugUnavailable(id=bug, kind="input", message=one_line(reason)))
            del left[bug]
    return left


async def _fit_to_run(ledger: Ledger, supplies: Supplies) -> set[str]:
    """Asked at every start, since a tool may have been installed or removed."""
    fit = set()
    for bug, fetched in ledger.fetched.items():
        if reason := await machine.obstacle_to(fetched, supplies.blobs, supplies.home.cache):
            note(f"{bug} is set apart: {reason}")
            await ledger.note(ev.BenchBugUnavailable(id=bug, kind="input", message=one_line(reason)))
        else:
            fit.add(bug)
    return fit


async def _fetch_all(ledger: Ledger, listing: Listing, supplies: Supplies) -> None:
    """Before any job, so that a run does not stall for a site halfway through."""
    outages = 0
    for number, (bug, entry) in enumerate(listing.items(), 1):
        if bug in ledger.fetched:
            continue
        note(f"[{number}/{len(listing)}] fetching {bug}")
        try:
            fetched = await entry.fetch(supplies)
            await pins.pin(supplies.home.cache, Slot(ledger.name, bug, "full", 1).job, fetched.source)
            await ledger.note(ev.BenchBugFetched(id=bug, bug=fetched))
            outages = 0
        except KfcError as error:
            kind: ev.FailureKind = "input" if isinstance(error, BadInput) else "infrastructure"
            note(f"{bug} is set apart: {error}")
            await ledger.note(ev.BenchBugUnavailable(id=bug, kind=kind, message=one_line(str(error))))
            outages = outages + 1 if kind == "infrastructure" else 0
            if outages == _OUTAGES_IN_A_ROW:
                raise InfrastructureError(f"{outages} bugs in a row could not be fetched: {error}") from None


def _say_fetched(ledger: Ledger, as_json: bool) -> int:
    missing = {bug: ledger.refusals[bug][-1] for bug in ledger.opened.bugs if bug not in ledger.fetched}
    if as_json:
        unavailable = {bug: refusal.message for bug, refusal in missing.items()}
        say_json({"run": ledger.name, "fetched": list(ledger.fetched), "unavailable": unavailable})
    else:
        say(f"Fetched {len(ledger.fetched)} of {len(ledger.opened.bugs)} bugs for the run {ledger.name}")
    if any(refusal.kind == "infrastructure" for refusal in missing.values()):
        return exits.INFRASTRUCTURE
    return exits.DONE if ledger.fetched else exits.BAD_INPUT


@contextlib.asynccontextmanager
async def _judge(settings: ev.BenchStarted) -> AsyncIterator[ModelClient | None]:
    client = ModelClient(_judge_settings(settings.judge, settings.task)) if settings.judge else None
    try:
        yield client
    finally:
        if client:
            await client.close()


@contextlib.contextmanager
def _saying_how_to_go_on() -> Iterator[None]:
    try:
        yield
    except (asyncio.CancelledError, KfcError):
        note("The run has stopped. Nothing is lost; the same command continues it.")
        raise
