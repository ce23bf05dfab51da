"""Which neighbours show that a patch changes what it has no business to. Pure.

A right fix often refuses what used to be accepted, near the bug as well as in it. So a call that the patch changes for
the reproducer itself counts only if it is changed for every neighbour that asks for the same feature.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kfc_validator.kernel.neighbours.plans import Result, Results, Step, Variant
from kfc_validator.kernel.neighbours.signatures import MATTERS_OF_TIMING, call_names, error_name
from kfc_validator.kernel.neighbours.survey import Survey

_ENOUGH = 3
"""Neighbours, to speak of all."""


@dataclass(frozen=True)
class Difference:
    variant: Variant
    step: Step
    before: Result
    after: Result

    def __str__(self) -> str:
        site, extra = self.step
        own = [change for change in self.variant.changes if change.site == site]
        call = f"the added {call_names()[own[extra - 1].fields[1]]}()" if extra else str(site)
        if self.after.error:
            return f"{call} succeeded and now fails with {error_name(self.after.error)}"
        if self.after.value != self.before.value:
            return f"{call} returned {self.before.value} and now returns {self.after.value}"
        return f"{call} now gives other data"

    def holds(self, before: Sequence[Results], after: Sequence[Results]) -> bool:
        """Whether each of these further runs has it, and with the same values."""
        seen = [{self._essence(run.get(self.step)) for run in side} for side in (before, after)]
        return seen == [{self._essence(self.before)}, {self._essence(self.after)}]

    def _essence(self, result: Result | None) -> object:
        if result and self.after.error:
            return result.error
        return result and (result.value if self.after.value != self.before.value else result)


def differences(
    survey: Survey, variants: Sequence[Variant], before: Mapping[str, Results], after: Mapping[str, Results]
) -> list[Difference]:
    """The results are by a variant's key. The unpatched kernel's may come from runs that had the bug."""
    plain, old_plain = survey.results, before.get(survey.plain.key, {})
    refusals = {
        result.error for step, result in plain.items() if result.error and old_plain.get(step, (0, 0)) != result
    }
    found: defaultdict[Step, list[Difference]] = defaultdict(list)
    agreed, accepted = set[Step](), set[Step]()
    for variant in variants:
        old, new = before.get(variant.key, {}), after.get(variant.key, {})
        if not variant.goes_elsewhere:
            accepted |= {step for step, result in new.items() if not result.error}
            agreed |= {step for step in accepted & new.keys() & old.keys() if new[step].value == old[step].value}
        if first := next(_between(survey, variant, old, new), None):
            found[first.step].append(first)

    def counts(each: Difference) -> bool:
        own = plain.get(each.step)
        if each.after.error and (each.after.error in refusals or (own and own.error)):
            is_own = bool(own and own.error) and not each.variant.goes_elsewhere
            return is_own and each.step not in accepted
        if each.after.error or (own and own == old_plain.get(each.step)):
            return True
        return each.after.value != each.before.value and each.step not in agreed and len(found[each.step]) >= _ENOUGH

    # One of each call before a second of any, and a failure before other values.
    groups = (filter(counts, group) for group in found.values())
    ranked = [(rank, not each.after.error, each) for group in groups for rank, each in enumerate(group)]
    return [each for *_, each in sorted(ranked, key=lambda row: row[:2])]


def _between(survey: Survey, variant: Variant, old: Results, new: Results) -> Iterator[Difference]:
    """In the order of the calls. What failed before, or follows a call that now works, may be anything."""
    if any(change.letter == "p" for change in variant.changes):
        return
    sites = {call.site for call in survey.calls}
    for step, after in new.items():
        before, own, again = old.get(step), survey.results.get(step), survey.again.results.get(step)
        if not before or step[0] not in sites or before == after:
            continue
        if before.error or after.error in MATTERS_OF_TIMING:
            return
        # Ids, addresses and times differ by themselves, and another feature's data may be of that kind.
        if after.error or (own and own == again and not variant.goes_elsewhere):
            yield Difference(variant, step, before, after)
