"""How likely each point of a line is to have brought the bug in, and which probe would tell most.

Positions count from 0, the line's base. A hypothesis names the first position to have the bug. The bug's rate is not
known, so each is weighed over all the rates that its runs and the baseline's allow.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from kfc_schemas.bisection import FAILURES_NEEDED, Amendment, Line, Probe

SURE = 0.998

_MISS = 0.002
"""A probe gets enough runs to miss the bug this seldom."""
_BASE_IS_BAD = 0.05
_STRAY_FAILURE = 0.002
"""Of one run on a commit without the bug."""
_REVERT_FAILS = 0.05
"""That the bug outlives the revert of its commit."""
_NEXT_TO_SKIPPED = 0.3
"""That a commit can be judged when its neighbour cannot."""
_MOST_SKIPPED = 4
"""In a row. What lies between them is given up."""
_AMENDMENT_WORKS = 0.8
_EDGE_WORTH = 0.4
"""Of a probe within a stretch, for a step towards the commit that starts or ends it."""


class Option(NamedTuple):
    gain: float
    """In bits, which is about the builds that it saves."""
    position: int
    amendment: Amendment | None = None


class _Seen(NamedTuple):
    position: int
    amended: int | None
    """The position that was reverted or picked."""
    probe: Probe


class Belief:
    def __init__(
        self,
        line: Line,
        probes: Sequence[Probe],
        max_runs: int,
        inherited: Amendment | None,
        outside: tuple[float, float],
    ) -> None:
        """`inherited` is of a commit outside the line, and has let the commits around the line be judged.

        `outside` has the chances that the bug came before the line and after it, which its two ends stand for.
        """
        self.line = line
        self.commits = [line.base.id, *(point.commit for point in line.points)]
        self.last = len(line.points)
        self._inherited, self._outside = inherited, outside
        self._positions = {commit: position for position, commit in enumerate(self.commits)}
        seen = list(self._placed(probes))
        self._probes: dict[int, list[Probe]] = {}
        for each in seen:
            if each.probe.purpose != "revert":
                self._probes.setdefault(each.position, []).append(each.probe)
        self.runs, self._miss = _runs_needed(line, probes, max_runs)
        self.chances = self._posterior([each for each in seen if each.probe.outcome != "skipped"])
        self._up_to = list(accumulate(self.chances))
        self.likeliest = max(range(self.last + 1), key=self.chances.__getitem__)

    def count_at(self, position: int) -> int:
        return self.line.points[position - 1].count if position else 0

    def probes_at(self, position: int) -> list[Probe]:
        return self._probes.get(position, [])

    def fails(self, position: int) -> bool:
        is_baseline = position == self.last and self.line.is_tip
        return is_baseline or sum(probe.failures for probe in self.probes_at(position)) >= FAILURES_NEEDED

    def is_clean(self, position: int) -> bool:
        return not self.fails(position) and any(probe.outcome == "good" for probe in self.probes_at(position))

    def likely(self) -> range:
        """All positions but a tail on each side that is too light to matter."""
        tail = (1 - SURE) / 2
        return range(bisect_left(self._up_to, tail), min(bisect_left(self._up_to, 1 - tail), self.last) + 1)

    def bounds(self) -> tuple[int, int]:
        """The bug came after the first and by the second. Both have been run, unless they end the line."""
        likely = self.likely()
        return (
            next(filter(self.is_clean, range(likely.start - 1, 0, -1)), 0),
            next(filter(self.fails, range(likely.stop - 1, self.last)), self.last),
        )

    def best(self) -> Option:
        everywhere, problems = range(self.last + 1), self._problems(None)
        options = list(self._options(None, everywhere, _NEXT_TO_SKIPPED if self._inherited else 1))
        if self._inherited:
            options += self._options(self._inherited, everywhere, 1)
        else:
            for stretch in _stretches(problems, self.last):
                options += self._within(*stretch)
        return max(options, key=lambda option: option.gain)

    def _placed(self, probes: Iterable[Probe]) -> Iterator[_Seen]:
        for probe in probes:
            position = self.last if probe.purpose == "revert" else self._positions.get(probe.commit.id)
            amended = self._position_of(probe.amendment)
            if position is not None and (amended or probe.amendment in (None, self._inherited)):
                yield _Seen(position, amended, probe)

    def _position_of(self, amendment: Amendment | None) -> int | None:
        position = amendment and self._positions.get(amendment.commit)
        if not (amendment and position):
            return None
        is_whole = amendment.since == self.commits[position - 1] if amendment.since else self.count_at(position) == 1
        return position if is_whole else None

    def _posterior(self, seen: Sequence[_Seen]) -> list[float]:
        before, after = self._outside
        within = max(1 - before - after, 1 - SURE)
        priors = [max(before, _BASE_IS_BAD * within), *(within * point.weight for point in self.line.points)]
        priors[-1] += after
        # Between the positions that probes name, all hypotheses explain the runs alike.
        amended = {each.amended for each in seen if each.amended}
        changes = {0, *amended, *(each + 1 for each in amended), *(each.position + 1 for each in seen)}
        scores: list[float] = []
        for first in range(self.last + 1):
            scores.append(self._log_likelihood(first, seen) if first in changes else scores[-1])
        best = max(scores)
        weights = [prior * math.exp(score - best) for prior, score in zip(priors, scores, strict=True)]
        total = sum(weights)
        return [weight / total for weight in weights]

    def _log_likelihood(self, first: int, seen: Sequence[_Seen]) -> float:
        failures, clean, score = self.line.failures, self.line.clean, 0.0
        for position, amended, probe in seen:
            is_reverted = first == amended and first <= position
            if first > position and first != amended:
                score += probe.failures * math.log(_STRAY_FAILURE)
            elif probe.failures or not is_reverted:
                failures, clean = failures + probe.failures, clean + probe.clean
                score += is_reverted * math.log(_REVERT_FAILS)
        return score + _log_beta(failures + 1, clean + 1)

    def _problems(self, amendment: Amendment | None) -> dict[int, str]:
        """Of each position that was tried in this way. Empty for one that was judged."""
        tried = ((at, probe) for at, probes in self._probes.items() for probe in probes if probe.amendment == amendment)
        return ({self.last: ""} if self.line.is_tip and not amendment else {}) | {at: p.problem for at, p in tried}

    def _within(self, before: int, first: int, last: int, after: int) -> Iterator[Option]:
        """A stretch may be judged without the commit that starts it, or with the one that ends it."""
        worth = _EDGE_WORTH * max(self._information(self._up_to[at]) for at in range(first, last + 1))
        if before + 1 < first:
            yield Option(worth, (before + first) // 2)
        elif first:
            revert = Amendment(self.commits[first], self.commits[before])
            yield from self._options(revert, range(first + 1, min(after, self.last) + 1), _AMENDMENT_WORKS)
        if last + 1 < after:
            yield Option(worth, (last + after) // 2)
        elif last < self.last:
            pick = Amendment(self.commits[after], self.commits[last], reverts=False)
            yield from self._options(pick, range(first, after), _AMENDMENT_WORKS)

    def _options(self, amendment: Amendment | None, positions: range, works: float) -> Iterator[Option]:
        amended = self._position_of(amendment)
        if amendment and amended:
            # A conflict only grows with the distance from the amended commit.
            tried = ((at, probe) for at in positions for probe in self.probes_at(at) if probe.amendment == amendment)
            reach = min((abs(at - amended) for at, probe in tried if not probe.was_built), default=self.last + 1)
            positions = range(max(positions.start, amended - reach + 1), min(positions.stop, amended + reach))
        chances = _chances_to_judge(self._problems(amendment), positions)
        for position, chance in zip(positions, chances, strict=True):
            moved = self.chances[amended] * (1 if position < amended else -1) if amended else 0
            gain = self._information(self._up_to[position] + moved)
            if not (self.fails(position) or self.is_clean(position)):
                # The answer and its parent must be built in any case.
                gain += sum(
                    self.chances[at] for at in range(position, min(position + 1, self.last) + 1) if at != amended
                )
            yield Option(works * chance * gain, position, amendment)

    def _information(self, has_bug: float) -> float:
        return _entropy(has_bug * (1 - self._miss)) - has_bug * _entropy(self._miss)


def _runs_needed(line: Line, probes: Sequence[Probe], most: int) -> tuple[int, float]:
    """And the chance that as many runs of a commit with the bug are all clean."""
    failing = [probe for probe in probes if probe.failures >= FAILURES_NEEDED]
    failures = 1 + line.failures + sum(probe.failures for probe in failing)
    clean = 1 + line.clean + sum(probe.clean for probe in failing)
    runs, miss = 0, 1.0
    while runs < most and (miss > _MISS or runs <= FAILURES_NEEDED):
        miss *= (clean + runs) / (failures + clean + runs)
        runs += 1
    return runs, miss


def _stretches(problems: Mapping[int, str], last: int) -> Iterator[tuple[int, int, int, int]]:
    """Each run of positions with one problem: the tried one before it, its first and last, and the tried one after."""
    tried = [-1, *sorted(problems), last + 1]
    for problem, run in groupby(range(1, len(tried) - 1), lambda index: problems[tried[index]]):
        if problem and (indices := list(run)):
            yield tried[indices[0] - 1], tried[indices[0]], tried[indices[-1]], tried[indices[-1] + 1]


def _chances_to_judge(problems: Mapping[int, str], positions: range) -> list[float]:
    """What breaks one commit mostly breaks its neighbours."""
    chances = dict.fromkeys(positions, 1.0)
    for before, first, last, after in _stretches(problems, positions.stop - 1):
        skipped = sum(first <= at <= last for at in problems)
        for at in range(max(before + 1, positions.start), min(after, positions.stop)):
            if first <= at <= last:
                chances[at] = _NEXT_TO_SKIPPED / skipped if skipped < _MOST_SKIPPED and at not in problems else 0
            else:
                way = (first - at) / (first - before) if at < first else (at - last) / (after - last)
                chances[at] *= _NEXT_TO_SKIPPED + (1 - _NEXT_TO_SKIPPED) * way
    return list(chances.values())


def _entropy(chance: float) -> float:
    return -chance * math.log2(chance) - (1 - chance) * math.log2(1 - chance) if 0 < chance < 1 else 0


def _log_beta(a: int, b: int) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
