"""Whether each run of the reproducer leaves something in the kernel. kmemleak misses what a list still points to."""

import itertools
import re
from collections.abc import AsyncIterator, Mapping, Sequence

from kfc_crash.report import Report
from kfc_schemas.values import Claim
from kfc_text.showing import listed
from kfc_validator.findings import Finding, Flag
from kfc_validator.kernel import leaks
from kfc_validator.kernel.checks.neighbourhood import LEAD_SECONDS, CannotVary, Neighbourhood
from kfc_validator.kernel.neighbours import plans
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.tasks import scope
from kfc_validator.kernel.trial import Check, Stage, Trial

REPEATS = 16
_STEADY = 0.75
"""Of an object for each repeat."""
_GLANCE_MS, _SETTLED_MS = 300, 6000
"""kfree_rcu() may hold an object for five seconds."""
_BOOKKEEPING = re.compile(r"kmemleak_|debug_objects|buffer_head|radix_tree_node|jbd2_|ext4_(?!inode)|vmap_area")

Growth = dict[str, int]
"""In each round of repeats, at least."""


class Leftovers(Check):
    name = "leftovers"
    stage = Stage.FURTHER
    share = 0.4

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        try:
            near = await Neighbourhood.of(patched)
        except CannotVary as problem:
            yield Claim(self.name, False, f"what stays behind, since {problem}")
            return
        stocks = _stocks(await near.run(_plan(near, 1, _GLANCE_MS)))
        plan, old = _plan(near, 2, _SETTLED_MS), None
        if growth(stocks):
            patched.allow(LEAD_SECONDS)
            async with scope() as tasks:
                unpatched = tasks.start(_unpatched_stocks(near, [plans.TOLERANT, *plan]))
                stocks = _stocks(await near.run(plan))
                old = await unpatched if growth(stocks) else None
        if len(stocks) < 2:
            yield Claim(self.name, False, "what stays behind, since the repeats did not come to an end")
        elif not (grown := growth(stocks)):
            has_slabs = any("/" in name for name in stocks[-1])
            things = f"{'slab object, ' if has_slabs else ''}mount, device, file or task"
            yield Claim(self.name, True, f"{REPEATS} repeats of the reproducer leave no {things} behind")
            if not has_slabs:
                yield Claim(self.name, False, "what stays in slab caches, since the guest has no /sys/kernel/slab")
        elif len(stocks) > 2 and (text := blame(grown, growth(old) if old else None, patched.crash)):
            yield Flag(f"stays-behind: {text}")
            yield await near.claim(self.name, text, plan, doubted="the patch leaks nothing")
        else:
            yield Claim(self.name, False, f"that the patch leaks nothing: {_each_run(grown)}, as it may mean to")


def growth(stocks: Sequence[Mapping[str, int]]) -> Growth:
    """What grows steadily with the repeats."""
    rounds = list(itertools.pairwise(stocks))
    names = [name for name in (stocks[-1] if rounds else ()) if not _BOOKKEEPING.match(name)]
    least = {name: min(new.get(name, 0) - old.get(name, new.get(name, 0)) for old, new in rounds) for name in names}
    return {name: count for name, count in least.items() if count >= _STEADY * REPEATS}


def blame(grown: Growth, unpatched: Growth | None, crash: Report | None) -> str | None:
    """A program may leave things on purpose, and a right fix then keeps alive what belongs to them.

    `unpatched` is None if that kernel does not survive the repeats. Its report may still show an object that it freed.
    """
    if unpatched is None:
        freed = crash and re.search(r"Freed by task(?s:.*?)belongs to the cache (\S+)", crash.text)
        if freed and all(map(_size, grown)) and any(name.startswith(f"{freed[1]}/") for name in grown):
            return f"{_each_run(grown)}, where the unpatched kernel freed its object"
        return None
    if crash and leaks.is_leak(crash):
        size = int(found[1]) if (found := re.search(r"\(size (\d+)\)", crash.text)) else 0
        is_same = all(grown.get(name, 0) > count - _STEADY * REPEATS / 2 for name, count in unpatched.items())
        own = {
            name: count for name, count in grown.items() if name in unpatched and size <= _size(name) < 4 * size + 128
        }
        if own and is_same and all(map(_size, grown)):
            return f"{_each_run(own)}, as it does without the patch, though kmemleak no longer says so"
    return None if unpatched else f"{_each_run(grown)}, and nothing without the patch"


def _size(name: str) -> int:
    """Of a slab cache's objects, and 0 for anything else."""
    return int(name.rpartition("/")[2]) if "/" in name else 0


def _each_run(grown: Growth) -> str:
    things = (
        f"{round(count / REPEATS)} in {name.rpartition('/')[0] or name.replace('_', ' ')}"
        for name, count in grown.items()
    )
    return f"each run of the reproducer leaves {listed(list(things))}"


def _plan(near: Neighbourhood, rounds: int, settle_ms: int) -> list[str]:
    """The first runs fill the kernel's caches."""
    run, count = plans.line("v", 0), plans.line("c", settle_ms)
    return near.survey.plan([run, run, count, *[*[run] * REPEATS, count] * rounds])


def _stocks(seen: Observation) -> list[dict[str, int]]:
    return plans.stocks_in(seen.console) if plans.DONE.encode() in seen.console else []


async def _unpatched_stocks(near: Neighbourhood, plan: Sequence[str]) -> list[dict[str, int]]:
    unpatched = near.trial.unpatched
    assert unpatched
    question = (Leftovers.name, plans.varied(near.reproducer).data, near.survey.setting)
    if (stocks := unpatched.recall(question, list[dict[str, int]])) is None:
        unpatched.keep(question, stocks := _stocks(await near.run(plan, unpatched=True)))
    return stocks
