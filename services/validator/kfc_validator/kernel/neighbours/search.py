"""Which neighbours of a reproducer to run next, by what those before them have come to. Pure."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from kfc_validator.kernel.neighbours.hints import hinted, reworked, undone
from kfc_validator.kernel.neighbours.kin import Prototypes, kin_of
from kfc_validator.kernel.neighbours.plans import Run, Site, Step, Variant, Way
from kfc_validator.kernel.neighbours.survey import Survey
from kfc_validator.kernel.neighbours.variants import as_another, in_turn, kinds_for, nudges

_MAX_CHANGES = 8
_PARTNERS = 40
_BLIND_PAIRS = 4000
_IN_IT, _BEFORE_IT, _AFTER_IT = 1, 2, 4
"""How long a call's changes wait, by where it stands to the calls that run the patch or the crash's functions."""
_PATCH, _CRASH, _NEARBY = 1, 2, 6
"""The same for a neighbour's offspring, by where it has found something new."""

_Stream = tuple[float, Sequence[Variant]]


class Search:
    """A neighbour that takes a new way through the kernel gets neighbours of its own."""

    def __init__(
        self,
        survey: Survey,
        constants: Collection[int] = (),
        kin: Sequence[str] = (),
        prototypes: Prototypes | None = None,
    ) -> None:
        self.survey = survey
        self.variants: dict[str, Variant] = {}
        self.runs: dict[str, Run] = {}
        self.met: set[int] = set()
        self._kinds = {
            call.site: [
                list(kind)
                for kind in (*kinds_for(call, survey, constants), kin_of(call, survey, kin, prototypes or {}))
            ]
            for call in survey.calls[::-1]
        }
        self._as_others = [each for call in survey.calls[::-1] for each in as_another(call)]
        self._nudges = {call.site: list(nudges(call, survey)) for call in survey.calls}
        self._spent: set[str] = set()
        self._seen: set[object] = set()
        self._parents: list[tuple[int, Variant]] = []
        self._hints: list[_Stream] = []

    def note(self, tried: Iterable[Variant], runs: Mapping[str, Run], fatal: Collection[str] = ()) -> None:
        self._spent.update(runs, fatal)
        for variant in (each for each in tried if each.key in runs):
            self.variants[variant.key], self.runs[variant.key] = variant, (run := runs[variant.key])
            # The further from the reproducer, the longer.
            wait = self._novelty(variant, run) * len({change.site for change in variant.changes})
            if wait and variant != self.survey.plain:
                self._parents.append((wait, variant))
            if run.compared:
                self._hints.append((wait or _NEARBY, list(hinted(self.survey, variant, run.compared))))

    def ways(self, variant: Variant) -> dict[Step, Way]:
        """With those of the calls before its first change, which are the reproducer's."""
        plain, run = self.runs.get(self.survey.plain.key, Run(0)), self.runs[variant.key]
        sites = {site for site, _ in run.results} | {change.site for change in variant.changes}
        before = itertools.takewhile(lambda step: step[0] not in sites, plain.results)
        return {step: plain.ways[step] for step in before if step in plain.ways} | run.ways

    @property
    def through_patch(self) -> tuple[int, int]:
        """How many have run the changed code, and by how many ways."""
        ways = [self._in_patch(each) for each in self.variants.values()]
        return sum(map(bool, ways)), len({way for each in ways for way in each})

    def upcoming(self, most: int) -> list[Variant]:
        waits = self.waits()
        singles = _merged((waits[site], kind) for site, kinds in self._kinds.items() for kind in kinds)
        offspring = _merged((wait, self._offspring(parent, singles)) for wait, parent in self._parents)
        first, hints, later = (iter(self._fresh(each)) for each in (singles, _merged(self._hints), offspring))
        turns = in_turn([hints, first, later, first])
        every = itertools.chain([self.survey.plain], turns, _pairs(singles))
        return list(itertools.islice(self._fresh(every), most))

    def failures(self) -> dict[Site, bool]:
        """The calls that fail for the reproducer, and whether each works for a neighbour that asks for the same."""
        alike = [self.runs[key].results for key, each in self.variants.items() if not each.goes_elsewhere]
        failing = (step for step, result in self.survey.results.items() if result.error)
        return {step[0]: any(not run[step].error for run in alike if step in run) for step in failing}

    def to_compare(self, survived: Mapping[str, bool]) -> list[Variant]:
        """Those that the unpatched kernel has yet to run, one of each outcome before a second of any.

        One that has the bug may cost a guest. So those wait that take a way on which guests have only been lost, and
        those that go as the reproducer does, unless they could show that a call fails which should not.
        """
        plain, counts = self.survey.plain, Counter[object]()
        own = set(self._in_patch(plain)) if plain.key in self.runs else set()
        is_barred = not all(self.failures().values())
        lost, spared = Counter[object](), set[object]()
        for key in survived.keys() & self.variants.keys():
            (spared if survived[key] else lost).update(self._traits(self.variants[key]))

        def rank(variant: Variant) -> tuple[bool, bool, int, int]:
            in_patch, results = self._in_patch(variant), self.runs[variant.key].results
            failures = tuple((_called(variant, step), each.error) for step, each in results.items() if each.error)
            added = tuple(change.called for change in variant.changes if change.letter == "i")
            counts[outcome := (in_patch, failures, added)] += 1
            is_new = any(each.error and not self.survey.results.get(step, each).error for step, each in results.items())
            is_idle = own <= set(in_patch) and not is_new and (variant.goes_elsewhere or not is_barred)
            risk = is_idle + sum(lost[each] for each in self._traits(variant) - spared)
            return variant != plain, bool(own) and not in_patch, risk, counts[outcome]

        ranked = sorted((each for each in self.variants.values() if not each.races), key=rank)
        return [each for each in ranked if each.key not in survived]

    def _traits(self, variant: Variant) -> set[object]:
        ways = self._in_patch(variant)
        return {variant.sort, *ways, *(new for _, new in ways if new)}

    def _in_patch(self, variant: Variant) -> tuple[tuple[int, int], ...]:
        return tuple(way.in_patch for way in self.ways(variant).values() if way.in_patch)

    def _fresh(self, variants: Iterable[Variant]) -> Iterator[Variant]:
        keys = set(self._spent)
        for each in variants:
            if len(each.changes) <= _MAX_CHANGES and each.key not in keys:
                keys.add(each.key)
                yield each

    def _novelty(self, variant: Variant, run: Run) -> int:
        found = {_NEARBY} if run.met - self.met else set()
        self.met |= run.met
        for step, way in run.ways.items():
            for wait, part in ((_PATCH, way.in_patch), (_CRASH, way.crashing)):
                if part and (mark := (_called(variant, step), part, run.results[step].error)) not in self._seen:
                    self._seen.add(mark)
                    found.add(wait)
        return min(found, default=0)

    def waits(self) -> dict[Site, int]:
        sites = [call.site for call in self.survey.calls]
        reaching = {site for site, _ in self.runs.get(self.survey.plain.key, Run(0)).ways}
        last = max((at for at, site in enumerate(sites) if site in reaching), default=len(sites))
        return {
            site: _IN_IT if site in reaching else _BEFORE_IT if at < last else _AFTER_IT
            for at, site in enumerate(sites)
        }

    def _offspring(self, parent: Variant, singles: Sequence[Variant]) -> list[Variant]:
        here = list(itertools.islice(in_turn(self._kinds[parent.changes[-1].site]), _PARTNERS))
        others = [each for _, each in sorted(self._parents, key=lambda each: each[0])[:_PARTNERS]]
        partners = in_turn([others, self._as_others, here, singles[:_PARTNERS]])
        pairs = (parent + each for each in partners if each.sort != parent.sort)
        last = parent.changes[-1]
        # The parts of one request must often agree.
        agreeing = (parent + each for each in self._nudges[last.site] if last.letter == "m")
        return list(in_turn([undone(parent), agreeing, pairs, pairs, reworked(parent)]))


def _called(variant: Variant, step: Step) -> int:
    return (variant.adding(step).called if step[1] else step[0]).number


def _merged(streams: Iterable[_Stream]) -> list[Variant]:
    """Each goes at its own pace, and a long one somewhat faster."""
    timed = [(wait * (at + 1) / math.sqrt(len(kind)), each) for wait, kind in streams for at, each in enumerate(kind)]
    return [each for _, each in sorted(timed, key=lambda pair: pair[0])]


def _pairs(singles: Sequence[Variant]) -> Iterator[Variant]:
    """For a guest that is fast enough to get through the rest."""
    chance = random.Random(0)

    def early() -> Variant:
        return singles[int(len(singles) * chance.random() ** 2)]

    return (early() + early() for _ in range(_BLIND_PAIRS if singles else 0))
