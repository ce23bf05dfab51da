"""Fetching a run's bugs, running its jobs, and reporting on them. What the log has is not done again."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from kfc import arguments, launch
from kfc.client import Client
from kfc.inputs import Inputs
from kfc.progress import note
from kfc.session import Session, is_embedded
from kfc.upkeep import pins
from kfc_bench import arms, machine
from kfc_bench.jobs import Runner
from kfc_bench.ledger import Ledger, Slot, open_ledger
from kfc_bench.report import figures
from kfc_bench.report.outcomes import outcome_of
from kfc_bench.selecting import listed, project_target
from kfc_bench.sets.common import Listing, Selection
from kfc_llm.client import ModelClient, check_endpoint
from kfc_llm.settings import ModelSettings, is_hosted
from kfc_schemas import events as ev
from kfc_schemas.errors import BadInput, InfrastructureError, KfcError
from kfc_schemas.spec import Repair
from kfc_text.showing import one_line

_OUTAGES_IN_A_ROW = 3


@dataclass(frozen=True, kw_only=True)
class Method:
    task: arguments.Repair = arguments.Repair()  # noqa: RUF009 (it is frozen)
    compare: Sequence[str] = ()
    samples: int = 1
    grade: bool = True
    judge: str | None = None
    learn_from_fix: bool = False
    real_model: bool | None = None


async def fetch(client: Client, name: str, selection: Selection) -> Ledger:
    """A machine may fetch what another is to build, so its tools do not count."""
    with client.scope():
        async with listed(selection) as listing:
            session = await client.session()
            ledger = await _opened(session, name, selection, listing)
            with _saying_how_to_go_on():
                await _fetch_all(session, ledger, listing)
    return ledger


async def run(client: Client, name: str, selection: Selection, method: Method, parallel: int = 1) -> figures.Report:
    with client.scope():
        async with listed(selection) as listing:
            settings = await _settled(method, selection)
            session = await client.session()
            ledger = await _opened(session, name, selection, listing)
            started = await ledger.start(settings)
            # The protocol is the endpoint's choice, not one of the run's options.
            _require_same(name, replace(started, task=replace(started.task, protocol=settings.task.protocol)), settings)
            with _saying_how_to_go_on():
                await _fetch_all(session, ledger, await _without_obstacles(ledger, listing))
                fit = await _fit_to_run(session, ledger)
                judging = ModelClient(_judge_settings(settings.judge, settings.task)) if settings.judge else None
                async with judging or contextlib.nullcontext():
                    await Runner(client, session, ledger, settings, judging).run_all(fit, parallel)
    return await report(client, name)


async def report(client: Client, name: str) -> figures.Report:
    """Of a run that is finished or not, from the log alone."""
    bus = (await client.session()).bus
    ledger = await open_ledger(bus.log, name)
    if ledger.started is None:
        raise BadInput(f"the run {name} has only been fetched; run it without --fetch-only")
    outcomes = [await outcome_of(ledger, slot, bus.blobs) for slot in ledger.slots()]
    return figures.report(name, ledger.opened.data_set, ledger.started, outcomes)


async def _opened(session: Session, name: str, selection: Selection, listing: Listing) -> Ledger:
    # Another place may hold the same trees and programs, but another image is another experiment.
    fixed = {"build_image": selection.build_image} if selection.build_image else {}
    wanted = ev.BenchOpened(data_set=selection.data_set, bugs=tuple(listing), options=fixed)
    ledger = await open_ledger(session.bus.log, name, wanted)
    _require_same(name, ledger.opened, wanted)
    return ledger


async def _settled(method: Method, selection: Selection) -> ev.BenchStarted:
    """Checks the tools and the models before anything slow starts."""
    # What the model knows at each step would depend on the speed of the machine.
    task = replace(method.task.stored(Inputs(), "kernel"), head_start=bool(method.task.head_start))
    if target := project_target(selection):
        task = replace(task, aids=replace(task.aids, trace=False, planner=False))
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
            await _set_apart(ledger, bug, reason)
            del left[bug]
    return left


async def _fit_to_run(session: Session, ledger: Ledger) -> set[str]:
    """Asked at every start, since a tool may have been installed or removed."""
    fit = set()
    for bug, fetched in ledger.fetched.items():
        if reason := await machine.obstacle_to(fetched, session.bus.blobs):
            await _set_apart(ledger, bug, reason)
        else:
            fit.add(bug)
    return fit


async def _fetch_all(session: Session, ledger: Ledger, listing: Listing) -> None:
    """Before any job, so that a run does not stall for a site halfway through."""
    outages = 0
    for number, (bug, entry) in enumerate(listing.items(), 1):
        if bug in ledger.fetched:
            continue
        note(f"[{number}/{len(listing)}] fetching {bug}")
        try:
            fetched = await entry.fetch(session.bus.blobs)
            await pins.pin(session.home.cache, Slot(ledger.name, bug, "full", 1).job, fetched.source)
            await ledger.note(ev.BenchBugFetched(id=bug, bug=fetched))
            outages = 0
        except KfcError as error:
            kind: ev.FailureKind = "input" if isinstance(error, BadInput) else "infrastructure"
            await _set_apart(ledger, bug, str(error), kind)
            outages = outages + 1 if kind == "infrastructure" else 0
            if outages == _OUTAGES_IN_A_ROW:
                raise InfrastructureError(f"{outages} bugs in a row could not be fetched: {error}") from None


async def _set_apart(ledger: Ledger, bug: str, reason: str, kind: ev.FailureKind = "input") -> None:
    note(f"{bug} is set apart: {reason}")
    await ledger.note(ev.BenchBugUnavailable(id=bug, kind=kind, message=one_line(reason)))


@contextlib.contextmanager
def _saying_how_to_go_on() -> Iterator[None]:
    try:
        yield
    except (asyncio.CancelledError, KfcError):
        note("The run has stopped. Nothing is lost; the same command continues it.")
        raise
