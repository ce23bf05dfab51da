"""Which neighbours show that a patch changes what it has no business to. Pure.

A right fix often refuses what used to be accepted, near the bug as well as in it. So a call that the patch changes for
the reproducer itself counts only if it is changed for every neighbour that asks for the same feature. Where the kernel
tells what it runs, so does any change for a neighbour that goes through the patch by another way than the reproducer.
So does a bound that refuses exactly one value too many.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kfc_validator.kernel.neighbours.plans import BEFORE, NO_RETURN, Change, Result, Results, Step, Variant, Way
from kfc_validator.kernel.neighbours.signatures import MATTERS_OF_TIMING, error_name
from kfc_validator.kernel.neighbours.survey import Survey

_ENOUGH = 3
"""Neighbours, to speak of all."""
_LEAST_ADDRESS = 1 << 32

Ways = Callable[[Variant], Mapping[Step, Way]]


@dataclass(frozen=True)
class Difference:
    variant: Variant
    step: Step
    before: Result
    after: Result
    witness: Variant | None = None
    """The reproducer with only the changes before the step. If that has the bug, the step may have seen its traces."""
    beyond: Variant | None = None
    """With the next value. If that has the bug, the patch's bound is off by one."""

    def __str__(self) -> str:
        call = f"the added {self.variant.adding(self.step).called}" if self.step[1] else str(self.step[0])
        if self.before.error or self.after.error:
            old = "did not return" if self.before.error == NO_RETURN else f"failed with {error_name(self.before.error)}"
            new = "does not return" if self.after.error == NO_RETURN else f"fails with {error_name(self.after.error)}"
            return (
                f"{call} {old if self.before.error else 'succeeded'} and now {new if self.after.error else 'succeeds'}"
            )
        if self.after.value != self.before.value:
            return f"{call} returned {self.before.value} and now returns {self.after.value}"
        return f"{call} now gives other data"

    @property
    def programs(self) -> list[Variant]:
        """None of them may have the bug."""
        return [self.variant, *([self.witness] if self.witness else [])]

    def holds(self, before: Sequence[Results], after: Sequence[Results]) -> bool:
        """Whether each of these further runs has it, and with the same values."""
        seen = [{self._essence(run.get(self.step)) for run in side} for side in (before, after)]
        return seen == [{self._essence(self.before)}, {self._essence(self.after)}]

    def _essence(self, result: Result | None) -> object:
        if result and (self.before.error or self.after.error):
            return result.error
        return result and (result.value if self.after.value != self.before.value else result)


def differences(
    survey: Survey,
    variants: Sequence[Variant],
    before: Mapping[str, Results],
    after: Mapping[str, Results],
    ways: Ways = lambda variant: {},
) -> list[Difference]:
    """The results are by a variant's key. The unpatched kernel's may come from runs that had the bug."""
    plain, old_plain = survey.results, before.get(survey.plain.key, {})
    altered = {step for step, result in plain.items() if old_plain.get(step) != result}
    refusals = {plain[step].error for step in altered} - {0}
    found: defaultdict[Step, list[Difference]] = defaultdict(list)
    agreed, accepted = set[Step](), set[Step]()
    for variant in variants:
        old, new = before.get(variant.key, {}), after.get(variant.key, {})
        if not variant.goes_elsewhere:
            accepted |= {step for step, result in new.items() if not result.error}
            agreed |= {step for step in accepted & new.keys() & old.keys() if new[step].value == old[step].value}
        if variant != survey.plain and (first := next(_between(survey, variant, old, new), None)):
            found[first.step].append(first)

    def is_plain_loss(each: Difference) -> bool:
        own = plain.get(each.step)
        if each.before.error or each.after.error in MATTERS_OF_TIMING:
            return False
        if each.after.error and (each.after.error in refusals or (own and own.error)):
            is_own = bool(own and own.error) and not each.variant.goes_elsewhere
            return is_own and each.step not in accepted
        if each.after.error:
            return True
        # Ids and times differ by themselves, and another feature's data may be of that kind.
        if not own or own != survey.again.results.get(each.step) or each.variant.goes_elsewhere:
            return False
        is_for_all = each.step not in agreed and len(found[each.step]) >= _ENOUGH
        return each.step not in altered or (each.after.value != each.before.value and is_for_all)

    detour = _Detours(survey, ways, altered, refusals)

    def counted(group: Sequence[Difference]) -> Iterator[Difference]:
        for each in group:
            if aside := detour.of(each, after[each.variant.key]):
                yield aside
            elif is_plain_loss(each):
                yield each
            elif each.after.error in refusals and (beyond := _beyond(each, after)):
                yield replace(each, beyond=beyond)

    # One of each call before a second of any, and a failure before other values.
    ranked = [
        (rank, not each.after.error, each) for group in found.values() for rank, each in enumerate(counted(group))
    ]
    return [each for *_, each in sorted(ranked, key=lambda row: row[:2])]


def _beyond(difference: Difference, after: Mapping[str, Results]) -> Variant | None:
    """If the neighbour has the first value that the patch refuses."""
    change, *others = difference.variant.changes
    for step in (1, -1) if change.letter in "sm" and not others else ():
        within, beyond = (Variant("", (change.giving(change.value + way),)) for way in (-step, step))
        if (result := after.get(within.key, {}).get(difference.step)) and not result.error:
            return beyond
    return None


def _between(survey: Survey, variant: Variant, old: Results, new: Results) -> Iterator[Difference]:
    """In the order of the calls. What follows a call that fails in another way may be anything."""
    if variant.races:
        return
    sites = {call.site for call in survey.calls}
    for step, after in new.items():
        before = old.get(step)
        if not before or step[0] not in sites or before == after or min(before.value, after.value) >= _LEAST_ADDRESS:
            continue
        if before.error and after.error:
            return
        own, again = survey.results.get(step), survey.again.results.get(step)
        if before.error or after.error or own == again:
            yield Difference(variant, step, before, after)


class _Detours:
    """Tells a neighbour for which the patch does something else than what it does for the reproducer."""

    def __init__(self, survey: Survey, ways: Ways, altered: set[Step], refusals: set[int]) -> None:
        self._ways = ways
        self._refusals = refusals
        self._places = {call.site: at for at, call in enumerate(survey.calls)}
        own = {step: way for step, way in ways(survey.plain).items() if way.in_patch}
        last = [step for step, way in own.items() if way.new][-1:] or list(own)[-1:]
        self._bugs = [way for step, way in own.items() if step in altered or step in last]

    def of(self, difference: Difference, results: Results) -> Difference | None:
        variant, step = difference.variant, difference.step
        later = list(results)[list(results).index(step) + 1 :]
        taken = {each: way for each, way in self._ways(variant).items() if way.in_patch and each not in later}
        if not (self._bugs and taken) or {way.in_patch for way in self._bugs} & {
            way.in_patch for way in taken.values()
        }:
            return None
        earlier = tuple(change for change in variant.changes if self._precedes(change, difference))
        decisions = {way.new for way in self._bugs}
        # The fix's own check refuses a bad argument, whatever has led up to it.
        is_refused = step in taken and difference.after.error in self._refusals
        if is_refused and (taken[step].new in decisions or earlier != variant.changes):
            return None
        # A refusal may also come as data, as netlink's does.
        if not difference.after.error and any(way.new and way.new in decisions for way in taken.values()):
            return None
        if taken.keys() == {step} or earlier == variant.changes:
            return difference
        return replace(difference, witness=Variant("", earlier)) if earlier else None

    def _precedes(self, change: Change, difference: Difference) -> bool:
        site, extra = difference.step
        if change.site != site:
            return self._places[change.site] < self._places[site]
        if extra:
            own = [each for each in difference.variant.changes if each.site == site]
            is_made_first = own[extra - 1].letter == "i" and own[extra - 1].fields[0] == BEFORE
            return not is_made_first and change.letter in "smod"
        return change.letter == "i" and change.fields[0] == BEFORE
