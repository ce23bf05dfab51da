"""Whether programs that are nearly the reproducer still have the bug, or have lost something that they had."""

import errno
import time
from collections.abc import AsyncIterator, Mapping, Sequence

from kfc_schemas.values import Claim
from kfc_schemas.wording import counted
from kfc_text.showing import listed
from kfc_validator.findings import Finding, Flag, Refuted
from kfc_validator.kernel import leaks
from kfc_validator.kernel.checks.neighbourhood import LEAD_SECONDS, Batch, CannotVary, Neighbourhood
from kfc_validator.kernel.neighbours import plans
from kfc_validator.kernel.neighbours.differences import Difference, differences
from kfc_validator.kernel.neighbours.plans import Result, Results, Step, Variant
from kfc_validator.kernel.neighbours.variants import neighbours
from kfc_validator.kernel.tasks import scope
from kfc_validator.kernel.trial import Check, Stage, Trial
from kfc_validator.kernel.vm.probes import Probes

_SEARCH = 0.38
"""Of the check's time, for each of two turns. In the second, the unpatched kernel runs what the first has."""
_MAX_TRIES = 4

_Kept = dict[str, list[tuple[Step, Result]]]


class Neighbours(Check):
    name = "neighbours"
    stage = Stage.FURTHER
    share = 0.5

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        try:
            near = await Neighbourhood.of(patched)
        except CannotVary as problem:
            yield Claim(self.name, False, f"how neighbours of the reproducer fare, since {problem}")
            return
        reach = await patched.reach()
        variants = [near.survey.plain, *neighbours(near.survey, reach.constants)]
        unused = {name: probe for name, probe in reach.ways.items() if probe in patched.unreached}
        probes = Probes(unused.values()) if unused else None
        assert patched.unpatched
        seconds = _SEARCH * patched.seconds_left
        async with scope() as tasks:
            tasks.start(patched.unpatched.guests())
            batch = await near.batch(variants, seconds, probes=probes)
            now = {key: run.results for key, run in batch.runs.items()}
            comparing = tasks.start(_unpatched_results(near, variants, now, seconds))
            if not batch.leads:
                rest = await near.batch([each for each in variants if each.key not in now], seconds, probes=probes)
                batch = Batch(batch.runs | rest.runs, rest.leads)
            async for finding in near.follow(self.name, batch.leads):
                yield finding
                if isinstance(finding, Refuted):
                    return
            ran = f"{counted(len(batch.runs), 'neighbour')} of the reproducer ran"
            new = [name for name, probe in unused.items() if probes and probe in probes.hit]
            through = f", also through {listed(new)}" if new else ""
            yield Claim(self.name, bool(batch.runs), f"{ran} without the bug{through}")
            old = await comparing
        now = {key: run.results for key, run in batch.runs.items()}
        found = differences(near.survey, variants, old, now)
        for difference in found[:_MAX_TRIES]:
            patched.allow(LEAD_SECONDS)
            if await _is_confirmed(near, difference):
                text = f"{difference.variant} never had the bug, but {difference}"
                yield Flag(f"changed-behaviour: {text}")
                yield await near.claim(
                    self.name, text, near.alone([difference.variant]), doubted="all else is as before"
                )
                return
        compared = len(old.keys() & now.keys())
        if compared:
            yield Claim(self.name, True, f"of {compared} that ran on both kernels, none shows a loss away from the bug")
        else:
            yield Claim(self.name, False, "whether they get the same results as without the patch, for lack of time")


async def _unpatched_results(
    near: Neighbourhood, variants: Sequence[Variant], now: Mapping[str, Results], seconds: float
) -> dict[str, Results]:
    """Each is measured once. Those that go as the reproducer does come last, as the bug may cost a guest for each."""
    unpatched, plain, end = near.trial.unpatched, near.survey.results, time.monotonic() + seconds
    assert unpatched

    def rank(variant: Variant) -> int:
        changed = [new for step, new in now[variant.key].items() if step in plain and plain[step].value != new.value]
        if changed and changed[0].error not in (0, errno.EBADF):
            return 0
        return 1 if variant == near.survey.plain else 2 if changed else 3

    question = (Neighbours.name, plans.varied(near.reproducer).data, near.survey.setting)
    kept = unpatched.recall(question, _Kept) or {}
    if wanted := sorted((each for each in variants if each.key in now and each.key not in kept), key=rank):
        await unpatched.guests()
        batch = await near.batch(wanted, end - time.monotonic(), plans.TOLERANT)
        kept |= {key: list(run.results.items()) for key, run in batch.runs.items()} | {key: [] for key in batch.fatal}
        unpatched.keep(question, kept)
    return {key: dict(results) for key, results in kept.items() if results}


async def _is_confirmed(near: Neighbourhood, difference: Difference) -> bool:
    """By itself in fresh guests, where the unpatched kernel gets to report the bug."""
    plan, trial = near.alone([difference.variant]), near.trial
    for _ in range(2):
        old = await near.run(plan, unpatched=True, scan=trial.baseline.needs_scans)
        if leaks.as_crash(old, trial.titles).outcome != "clean":
            return False
        new = await near.run(plan)
        if not difference.holds(*([run.results for run in plans.runs_in(each.console)] for each in (old, new))):
            return False
    return True
