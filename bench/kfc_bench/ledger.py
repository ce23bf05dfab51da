"""A benchmark run as the log holds it. Its own events live under the pseudo-job `bench-NAME`."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import TypeVar

from kfc_bus.service import Log
from kfc_schemas import events as ev
from kfc_schemas.address import Address, Entry
from kfc_schemas.bench import Arm, BenchBug
from kfc_schemas.errors import BadInput

_QUEUE = "bench"
"""No worker serves it."""
_OPENED = Address(_QUEUE, "open", "e0")
_STARTED = Address(_QUEUE, "start", "e0")
GRADE = Address(_QUEUE, "grade", "e0")
LESSON = Address(_QUEUE, "teach", "e0")
"""This and `GRADE` are among a job's own events."""

_Event = TypeVar("_Event", bound=ev.Event)
_NAME = re.compile(r"\w[\w-]{0,49}", re.ASCII)


@dataclass(frozen=True)
class Slot:
    """The place of one job in a run."""

    run: str
    bug: str
    arm: Arm
    sample: int

    @property
    def job(self) -> str:
        """The id follows from the slot, so a run that is started again finds its jobs."""
        return hashlib.sha256(repr((self.run, self.bug, self.arm, self.sample)).encode()).hexdigest()[:12]


@dataclass
class Ledger:
    log: Log
    name: str
    opened: ev.BenchOpened
    started: ev.BenchStarted | None = None
    fetched: dict[str, BenchBug] = field(default_factory=dict)
    refusals: dict[str, list[ev.BenchBugUnavailable]] = field(default_factory=dict)
    """Why a bug could not be fetched or, if it is fetched, why it could not be run."""

    @property
    def order(self) -> list[str]:
        """The oldest bug first, so that memory holds nothing from a bug's future."""
        return sorted(self.opened.bugs, key=lambda id: (id in self.fetched and self.fetched[id].cutoff.before) or "")

    def slots(self) -> list[Slot]:
        """Bug by bug, since a bug's jobs share a base build."""
        if self.started is None:
            return []
        arms, samples = self.started.arms, range(1, self.started.samples + 1)
        return [Slot(self.name, bug, arm, sample) for bug in self.order for sample in samples for arm in arms]

    async def note(self, event: ev.BenchBugFetched | ev.BenchBugUnavailable) -> None:
        if self.refusals[event.id][-1:] != [event]:
            await self.log.append(_pseudo_job(self.name), Entry(self._next_address(event.id), event))
            await self.catch_up(event.id)

    async def start(self, wanted: ev.BenchStarted) -> ev.BenchStarted:
        """Returns the settings that the run has, which are those that it was first given."""
        await self.log.append(_pseudo_job(self.name), Entry(_STARTED, wanted))
        self.started = await event_at(self.log, _pseudo_job(self.name), _STARTED, ev.BenchStarted)
        assert self.started
        return self.started

    async def catch_up(self, bug: str) -> None:
        refusals = self.refusals.setdefault(bug, [])
        while True:
            record = await self.log.at(_pseudo_job(self.name), self._next_address(bug))
            match record and record.event:
                case ev.BenchBugUnavailable() as refusal:
                    refusals.append(refusal)
                case ev.BenchBugFetched() as fetched:
                    self.fetched[bug] = fetched.bug
                    refusals.clear()
                case _:
                    return

    def _next_address(self, bug: str) -> Address:
        stage = "skip" if bug in self.fetched else "fetch"
        return Address(_QUEUE, stage, f"b{self.opened.bugs.index(bug)}-t{len(self.refusals[bug])}")


async def open_ledger(log: Log, name: str, wanted: ev.BenchOpened | None = None) -> Ledger:
    """With `wanted`, a run that does not exist is made. One that does stays as it is."""
    if wanted:
        await log.append(_pseudo_job(name), Entry(_OPENED, wanted))
    if not (opened := await event_at(log, _pseudo_job(name), _OPENED, ev.BenchOpened)):
        raise BadInput(f"there is no benchmark run {name}; `kfcctl bench run` starts one")
    ledger = Ledger(log, name, opened, await event_at(log, _pseudo_job(name), _STARTED, ev.BenchStarted))
    for bug in opened.bugs:
        await ledger.catch_up(bug)
    return ledger


async def event_at(log: Log, job: str, address: Address, kind: type[_Event]) -> _Event | None:
    record = await log.at(job, address)
    return record.event if record and isinstance(record.event, kind) else None


def _pseudo_job(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise BadInput(f"a run's name takes up to 50 letters, digits, - and _, not {name!r}")
    return f"bench-{name}"
