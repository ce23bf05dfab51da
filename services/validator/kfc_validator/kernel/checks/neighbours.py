"""Whether programs that are nearly the reproducer still have the bug, or have lost something that they had."""

import asyncio
import itertools
import re
import time
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from functools import partial
from typing import Any

from kfc_schemas.values import Claim
from kfc_schemas.wording import counted
from kfc_text.showing import listed
from kfc_validator.findings import Finding, Flag, Refuted
from kfc_validator.kernel import leaks
from kfc_validator.kernel.build.make import cores
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.kernel.checks.calls import REFUSALS
from kfc_validator.kernel.checks.neighbourhood import LEAD_SECONDS, MAX_PLAN, CannotVary, Lead, Neighbourhood
from kfc_validator.kernel.neighbours import kin, plans
from kfc_validator.kernel.neighbours.differences import Difference, differences
from kfc_validator.kernel.neighbours.plans import Result, Results, Step, Variant
from kfc_validator.kernel.neighbours.search import Search
from kfc_validator.kernel.own_tests.subject import leading_to
from kfc_validator.kernel.tasks import all_of, scope
from kfc_validator.kernel.trial import Check, Stage, Trial
from kfc_validator.kernel.watched import Watched, sources_of, watched
from kfc_workspace.threads import in_thread

_LEAST_SECONDS, _FIRST_SECONDS, _ROUND_SECONDS = 2, 6, 16
_CLOSING_SECONDS = 12
"""For a last guest's end, and a second look at what differs."""
_MAX_LANES = 8
_MAX_SCREENED = 40
_MAX_TRIES = 3
_MAX_KIN = 16
_IDS_PER_LINE = 12
_OOPS = re.compile(r"\[#1\]|null-ptr-deref")

_Kept = dict[str, list[tuple[Step, Result]]]


class Neighbours(Check):
    name = "neighbours"
    stage = Stage.FURTHER
    share = 0.62

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        try:
            rounds = await _prepared(patched)
        except CannotVary as problem:
            yield Claim(self.name, False, f"how neighbours of the reproducer fare, since {problem}")
            return
        await rounds.run()
        patched.shared[Search] = rounds.search
        is_flagged = False
        async for finding in rounds.near.follow(self.name, rounds.new_leads()):
            yield finding
            is_flagged |= isinstance(finding, Flag)
            if isinstance(finding, Refuted):
                return
        yield Claim(self.name, bool(rounds.search.runs), rounds.account)
        refused = {site: works for site, works in rounds.search.failures().items() if site.number in patched.refused}
        if refused and all(refused.values()) and {site.number for site in refused} == set(patched.refused):
            names = listed(list(map(str, refused)))
            yield Claim(
                REFUSALS, True, f"the patch refuses {names} to the reproducer, but not to all of its neighbours"
            )
        if losses := await rounds.losses():
            for finding in losses:
                yield finding
            return
        if rounds.compared:
            text = f"of {rounds.compared} that ran on both kernels, none shows a loss away from the bug"
            yield Claim(self.name, True, text)
        else:
            yield Claim(self.name, False, "whether they get the same results as without the patch, for lack of time")
        if not is_flagged:
            patched.shared[_Rounds] = rounds


class MoreNeighbours(Check):
    """A search that has found nothing goes on for as long as the other checks have left."""

    name = "more neighbours"
    stage = Stage.FURTHER

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        if not isinstance(rounds := patched.shared.get(_Rounds), _Rounds):
            return
        ran, compared = len(rounds.search.runs), rounds.compared
        await rounds.run()
        async for finding in rounds.near.follow(Neighbours.name, leads := rounds.new_leads()):
            yield finding
            if isinstance(finding, Refuted):
                return
        for finding in (losses := await rounds.losses() if rounds.compared > compared else []):
            yield finding
        if not (losses or leads) and (more := len(rounds.search.runs) - ran):
            further = f"{counted(more, 'more neighbour')} and {counted(rounds.compared - compared, 'more comparison')}"
            yield Claim(Neighbours.name, True, f"in the time that was left, {further} found no fault")


async def _prepared(trial: Trial) -> "_Rounds":
    assert trial.unpatched
    async with scope() as tasks:
        building = tasks.start(watched(trial))
        near = await Neighbourhood.of(trial)
        await trial.unpatched.guests()
        reach = await trial.reach()
        names, prototypes = await in_thread(partial(_kin, trial, [caller for _, caller in reach.callers]))
        return _Rounds(near, await building, Search(near.survey, reach.constants, names, prototypes))


def _kin(trial: Trial, callers: Sequence[str]) -> tuple[list[str], kin.Prototypes]:
    """The system calls that call a changed function, and those of the files in question."""
    sources = Sources(trial.build.base.tree.path)
    defined = {name: each for path in sources_of(trial) for name, each in kin.defined_in(sources.read(path)).items()}
    prototypes = kin.declared_in(sources.read("include/linux/syscalls.h")) | defined
    leading = [name for file in trial.files for name in leading_to(file) if name in defined]
    names = dict.fromkeys(name for name in (*leading, *callers, *defined) if name in prototypes)
    return list(names)[:_MAX_KIN], prototypes


class _Rounds:
    """In each, some guests search on, and others run what has been found on the unpatched kernel."""

    def __init__(self, near: Neighbourhood, kernel: Watched | None, search: Search) -> None:
        self.near = near
        self.search = search
        self._leads: list[Lead] = []
        self._followed: set[str | None] = set()
        self._kernel = kernel
        self._number = 0
        self._screened: set[Difference] = set()
        assert near.trial.unpatched
        self._unpatched = near.trial.unpatched
        self._question = (Neighbours.name, plans.varied(near.reproducer).data, near.survey.setting)
        self._kept = self._unpatched.recall(self._question, _Kept) or {}

    @property
    def before(self) -> dict[str, Results]:
        return {key: dict(results) for key, results in self._kept.items() if results}

    @property
    def compared(self) -> int:
        return sum(bool(self._kept.get(key)) for key in self.search.runs)

    @property
    def account(self) -> str:
        ran = f"{counted(len(self.search.runs), 'neighbour')} of the reproducer ran without the bug"
        count, ways = self.search.through_patch
        return f"{ran}, {count} of them through the changed code, by {counted(ways, 'way')}" if count else ran

    async def run(self) -> None:
        trial, lanes = self.near.trial, min(max(2, cores()), _MAX_LANES)
        for number in itertools.count(self._number):
            self._number = number
            left = trial.seconds_left - _CLOSING_SECONDS
            if left < _FIRST_SECONDS:
                return
            seconds = _FIRST_SECONDS if not number else left if left < 1.5 * _ROUND_SECONDS else _ROUND_SECONDS
            coming, uncompared = await in_thread(self.search.upcoming, MAX_PLAN), self._uncompared()
            comparing = 0 if not uncompared else lanes if not coming else lanes // 2 if number > 1 else 0
            works: list[Coroutine[Any, Any, int]] = [
                *(self._compare(hand, comparing, seconds) for hand in range(comparing)),
                *(self._explore(part, seconds) for part in _dealt(coming, lanes - comparing)),
            ]
            made = 0
            async with scope() as tasks:
                for work in asyncio.as_completed(list(map(tasks.start, works))):
                    made += await work
                    if any(self.near.is_the_bug(lead.seen) for lead in self._leads):
                        return
            if number and not made:
                return

    def new_leads(self) -> list[Lead]:
        leads, self._leads = [each for each in self._leads if each.seen.title not in self._followed], []
        self._followed |= {each.seen.title for each in leads}
        return leads

    async def losses(self) -> list[Finding]:
        """The first change of behaviour that is confirmed."""
        near, now = self.near, {key: run.results for key, run in self.search.runs.items()}
        found = differences(near.survey, self._variants, self.before, now, self.search.ways)
        fresh = [each for each in found if each not in self._screened][:_MAX_SCREENED]
        self._screened.update(fresh)
        near.trial.allow(_CLOSING_SECONDS)
        for difference in (await _screened(near, fresh))[:_MAX_TRIES]:
            near.trial.allow(LEAD_SECONDS)
            if await _is_confirmed(near, difference):
                text, plan = (
                    f"{difference.variant} never had the bug, but {difference}",
                    near.alone([difference.variant]),
                )
                claim = await near.claim(Neighbours.name, text, plan, doubted="all else is as before")
                return [Flag(f"changed-behaviour: {text}"), claim]
        return []

    @property
    def _variants(self) -> list[Variant]:
        return list(self.search.variants.values())

    async def _explore(self, variants: Sequence[Variant], seconds: float) -> int:
        met, kernel = sorted(self.search.met), self._kernel
        known = [plans.line("e", *met[at : at + _IDS_PER_LINE]) for at in range(0, len(met), _IDS_PER_LINE)]
        orders = (*known, *kernel.orders) if kernel else ()
        batch = await self.near.batch(variants, seconds, *orders, on=kernel.guests if kernel else None)
        self.search.note(variants, batch.runs, batch.fatal)
        self._leads += batch.leads
        return len(batch.runs) + len(batch.fatal)

    async def _compare(self, hand: int, hands: int, seconds: float) -> int:
        crash = self.near.trial.crash
        # An oops that is not the bug itself mostly leaves a lock held, and a guest that hangs costs the most.
        orders = [plans.TOLERANT, *([] if crash and _OOPS.search(crash.text) else [plans.FRAGILE])]
        end, known = time.monotonic() + seconds, len(self._kept)
        while (left := end - time.monotonic()) > _LEAST_SECONDS and (variants := self._uncompared()[hand::hands]):
            batch = await self.near.batch(variants, left, *orders, unpatched=True)
            self._kept |= {key: list(run.results.items()) for key, run in batch.runs.items()}
            self._kept |= {key: [] for key in batch.fatal}
            self._unpatched.keep(self._question, self._kept)
            if not batch.fatal:
                break
        return len(self._kept) - known

    def _uncompared(self) -> list[Variant]:
        return self.search.to_compare({key: bool(results) for key, results in self._kept.items()})


def _dealt(variants: Sequence[Variant], hands: int) -> Iterator[Sequence[Variant]]:
    return filter(None, (variants[hand::hands] for hand in range(hands)))


async def _screened(near: Neighbourhood, found: Sequence[Difference]) -> list[Difference]:
    """Those that come again, and without a report. Most do not, and many share a guest."""
    variants = list({each.key: each for difference in found for each in difference.programs}.values())
    seconds = near.trial.seconds_left / 2
    old, new = await all_of(
        near.batch(variants, min(seconds, _ROUND_SECONDS), unpatched=side) for side in (True, False)
    )
    return [
        each
        for each in found
        if all(program.key in old.runs for program in each.programs)
        and each.variant.key in new.runs
        and each.holds(*([side.runs[each.variant.key].results] for side in (old, new)))
    ]


async def _is_confirmed(near: Neighbourhood, difference: Difference) -> bool:
    """By itself in fresh guests, where the unpatched kernel gets to report the bug."""
    plan, trial = near.alone([difference.variant]), near.trial
    unpatched = partial(near.run, unpatched=True, scan=trial.baseline.needs_scans)
    for _ in range(2):
        old, new = await all_of([unpatched(plan), near.run(plan)])
        if leaks.as_crash(old, trial.titles).outcome != "clean":
            return False
        if not difference.holds(*([run.results for run in plans.runs_in(each.console)] for each in (old, new))):
            return False
    if difference.beyond:
        return near.is_the_bug(leaks.as_crash(await unpatched(near.alone([difference.beyond])), trial.titles))
    if not difference.witness:
        return True
    return leaks.as_crash(await unpatched(near.alone([difference.witness])), trial.titles).outcome == "clean"
