"""Made-up histories with a flaky bug, an unrelated crash and a stretch that does not build, in the validator's seat.

The search, the prior, the line of commits and the rule that ends a commit's runs are the product's own.
"""

import math
import random
from collections import Counter
from dataclasses import dataclass

from msgspec.structs import replace

from kfc_agent.bisecting import next_step
from kfc_schemas.bisection import Amendment, Bisection, Commit, Line, Probe
from kfc_schemas.events import BisectionEnded, CommitsRequested, ProbeRequested
from kfc_schemas.spec import Bisect, RunPolicy
from kfc_validator.bisection import lines
from kfc_validator.bisection.probing import Count
from kfc_validator.kernel.statistics import more_baseline_runs

_SCORES = (0.4, 0.2, 0.15, 0.1, 0.05)


@dataclass(frozen=True)
class Shape:
    """Pairs are the bounds of what is drawn, and the other numbers are chances."""

    commits: tuple[int, int] = (200, 2000)
    has_merges: float = 0.5
    rate: tuple[float, float] = (0.1, 0.9)
    was_rarer: float = 0.2
    """The bug had half its rate until some later commit."""
    stretch: tuple[float, float] = (0.02, 0.1)
    """The share of the commits that each of the two stretches spans, wherever they fall."""
    other_rate: tuple[float, float] = (0.3, 1)
    touches: tuple[float, float] = (0.0005, 0.01)
    """The share of the commits that touch each of five suspects' files. A fifth of those touch its function."""
    is_suspected: float = 0.7
    conflicts: float = 0.2
    """Of a revert or a cherry-pick."""


class History:
    """Commits are numbers, from 0 for the good one. A set of them is the bits of a number."""

    def __init__(self, seed: int, shape: Shape) -> None:
        draw = self._draw = random.Random(seed)
        self.tip = round(_between(draw, *shape.commits))
        self.parents = _graph(draw, self.tip, has_merges=draw.random() < shape.has_merges)
        self.has = [1]
        for commit in range(1, self.tip + 1):
            self.has.append(1 << commit | self.has[self.parents[commit][0]] | self.has[self.parents[commit][-1]])
        plain = [commit for commit in range(1, self.tip + 1) if len(self.parents[commit]) == 1]
        self.guilty = draw.choice(plain)
        self._rate, self._other_rate = draw.uniform(*shape.rate), draw.uniform(*shape.other_rate)
        self._worsens = draw.randint(self.guilty, self.tip) if draw.random() < shape.was_rarer else 0
        self._unbuilt, self._crashing = (self._stretch(draw.uniform(*shape.stretch), plain) for _ in range(2))
        self._conflicting = {commit for commit in range(self.tip) if draw.random() < shape.conflicts}
        touched = []
        for _ in _SCORES:
            share = _between(draw, *shape.touches)
            in_file = {str(commit) for commit in plain if draw.random() < share}
            touched.append((in_file, {commit for commit in sorted(in_file) if draw.random() < 0.2}))
        self.is_suspected = draw.random() < shape.is_suspected
        if self.is_suspected:
            ((in_file, in_function),) = draw.choices(touched, _SCORES)
            in_file.add(str(self.guilty))
            in_function.update([str(self.guilty)] * (draw.random() < 0.7))
        self._suspects = [lines.Touches(score, *each) for score, each in zip(_SCORES, touched, strict=True)]
        self._baseline = self._measured()

    def _stretch(self, share: float, plain: list[int]) -> tuple[int, int]:
        """The commit that breaks something, and the one that mends it."""
        start = self._draw.choice([commit for commit in plain if commit < self.tip * (1 - share)])
        later = range(start + math.ceil(share * self.tip), self.tip + 1)
        return start, next((commit for commit in later if self.has[commit] >> start & 1), self.tip)

    def _measured(self) -> Counter[str]:
        """A job whose baseline never crashes has no bisection, and is started again."""
        seen: Counter[str] = Counter()
        while more := more_baseline_runs(seen["bug"], seen.total()):
            seen.update(self.run(self.has[self.tip]) for _ in range(more))
        return seen if seen["bug"] else self._measured()

    def builds(self, held: int) -> bool:
        return not _is_within(held, self._unbuilt)

    def run(self, held: int) -> str:
        if _is_within(held, self._crashing) and self._draw.random() < self._other_rate:
            return "other"
        rate = self._rate if held >> self._worsens & 1 else self._rate / 2
        return "bug" if held >> self.guilty & 1 and self._draw.random() < rate else "clean"

    def bisected(self, task: Bisect = Bisect(good="0")) -> Bisection:  # noqa: B008
        state = Bisection()
        while not isinstance(step := next_step(state, task, str(self.tip), RunPolicy().max_runs), BisectionEnded):
            if isinstance(step, CommitsRequested):
                state = replace(state, lines=(*state.lines, self._line(step)))
            else:
                state = replace(state, probes=(*state.probes, self._probe(step)))
        return replace(state, blame=step.blame)

    def _line(self, request: CommitsRequested) -> Line:
        wanted = self.has[int(request.bad)]
        for good in request.good:
            wanted &= ~self.has[int(good)]
        parents = {str(at): list(map(str, self.parents[at])) for at in range(self.tip + 1) if wanted >> at & 1}
        base, points = lines.points(parents, request.bad, lines.weights(parents, self._suspects))
        return Line(
            good=request.good,
            bad=Commit(id=request.bad),
            base=Commit(id=base or "0"),
            points=points,
            is_tip=int(request.bad) == self.tip,
            failures=self._baseline["bug"],
            clean=self._baseline["clean"],
        )

    def _probe(self, request: ProbeRequested) -> Probe:
        commit = int(request.commit)
        held, count, obstacle, conflicts = self.has[commit], Count(request.runs), None, False
        if (amendment := request.amendment) and amendment.reverts:
            held &= ~self._span(amendment)
            obstacle = self._obstacle(amendment)
            conflicts = bool(obstacle and self.has[commit] >> obstacle & 1)
        elif amendment:
            held |= self._span(amendment)
            conflicts = int(amendment.commit) in self._conflicting
        if conflicts:
            count.odd.append("has a conflict")
        elif not self.builds(held):
            count.odd.append("does not build")
        else:
            while not count.is_enough:
                outcome = self.run(held)
                count.failures += outcome == "bug"
                count.clean += outcome == "clean"
                count.odd += ["has another crash"] * (outcome == "other")
        return Probe(
            commit=Commit(id=request.commit),
            amendment=request.amendment,
            purpose=request.purpose,
            place=request.place,
            failures=count.failures,
            clean=count.clean,
            problem=count.odd[0] if count.odd and not count.failures else "",
            obstacle=str(obstacle) if obstacle else None,
            was_built=not conflicts,
        )

    def _span(self, revert: Amendment) -> int:
        commit = int(revert.commit)
        return self.has[commit] & ~self.has[int(revert.since or self.parents[commit][0])]

    def _obstacle(self, revert: Amendment) -> int | None:
        """The mending of a stretch stands in the way of reverting its start. Other conflicts come anywhere."""
        commit, span = int(revert.commit), self._span(revert)
        found = [end for start, end in (self._unbuilt, self._crashing) if span >> start & 1 and not span >> end & 1]
        if commit in self._conflicting:
            later = [each for each in range(commit + 1, self.tip + 1) if self.has[each] >> commit & 1]
            found.append(random.Random(commit).choice(later))
        return min(found, default=None)


def _is_within(held: int, stretch: tuple[int, int]) -> bool:
    return bool(held >> stretch[0] & 1 and not held >> stretch[1] & 1)


def _between(draw: random.Random, low: float, high: float) -> float:
    return math.exp(draw.uniform(math.log(low), math.log(high)))


def _graph(draw: random.Random, tip: int, *, has_merges: bool) -> list[list[int]]:
    """Topic branches of up to 30 commits fork from one of the main line's last ten."""
    parents: list[list[int]] = [[]]
    main = [0]
    while (left := tip + 1 - len(parents)) > 0:
        length = min(draw.randint(1, 30), left - 1) if has_merges and draw.random() < 0.3 else 0
        for number in range(length):
            parents.append([len(parents) - 1 if number else draw.choice(main[-10:])])
        parents.append([main[-1], len(parents) - 1] if length else [main[-1]])
        main.append(len(parents) - 1)
    return parents
