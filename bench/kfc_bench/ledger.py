"""A benchmark run as the log holds it. Its own events live under the pseudo-job `bench-NAME`."""

import hashlib
import re
from dataclasses import dataclass, field
from itertools import count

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
    skips: dict[str, list[str]] = field(default_factory=dict)
    """Why a bug that was fetched could not be run."""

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
        tries = len(self.refusals.get(event.id, ()))
        await self.log.append(_pseudo_job(self.name), Entry(self._address("fetch", event.id, tries), event))
        await self._read_fetches(event.id)

    async def skip(self, bug: str, reason: str) -> None:
        earlier = self.skips.setdefault(bug, [])
        if earlier[-1:] != [reason]:
            event = ev.BenchBugUnavailable(id=bug, kind="input", message=reason)
            await self.log.append(_pseudo_job(self.name), Entry(self._address("skip", bug, len(earlier)), event))
            earlier.append(reason)

    async def start(self, wanted: ev.BenchStarted) -> ev.BenchStarted:
        """Returns the settings that the run has, which are those that it was first given."""
        await self.log.append(_pseudo_job(self.name), Entry(_STARTED, wanted))
        await self._read_start()
        assert self.started
        return self.started

    async def read(self) -> None:
        await self._read_start()
        for bug in self.opened.bugs:
            await self._read_fetches(bug)
        for bug in self.fetched:
            await self._read_skips(bug)

    async def _read_start(self) -> None:
        record = await self.log.at(_pseudo_job(self.name), _STARTED)
        self.started = record.event if record and isinstance(record.event, ev.BenchStarted) else None

    async def _read_fetches(self, bug: str) -> None:
        self.refusals[bug] = []
        for tries in count():
            record = await self.log.at(_pseudo_job(self.name), self._address("fetch", bug, tries))
            if record and isinstance(record.event, ev.BenchBugFetched):
                self.fetched[bug] = record.event.bug
            if not (record and isinstance(record.event, ev.BenchBugUnavailable)):
                return
            self.refusals[bug].append(record.event)

    async def _read_skips(self, bug: str) -> None:
        self.skips[bug] = []
        for tries in count():
            record = await self.log.at(_pseudo_job(self.name), self._address("skip", bug, tries))
            if not (record and isinstance(record.event, ev.BenchBugUnavailable)):
                return
            self.skips[bug].append(record.event.message)

    def _address(self, stage: str, bug: str, tries: int) -> Address:
        return Address(_QUEUE, stage, f"b{self.opened.bugs.index(bug)}-t{tries}")


async def open_ledger(log: Log, name: str, wanted: ev.BenchOpened | None = None) -> Ledger:
    """With `wanted`, a run that does not exist is made. One that does stays as it is."""
    if wanted:
        await log.append(_pseudo_job(name), Entry(_OPENED, wanted))
    record = await log.at(_pseudo_job(name), _OPENED)
    if not (record and isinstance(record.event, ev.BenchOpened)):
        raise BadInput(f"there is no benchmark run {name}; `kfcctl bench run` starts one")
    ledger = Ledger(log, name, record.event)
    await ledger.read()
    return ledger


def _pseudo_job(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise BadInput(f"a run's name takes up to 50 letters, digits, - and _, not {name!r}")
    return f"bench-{name}"
