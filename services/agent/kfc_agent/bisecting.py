"""The next step of a bisection, from what its probes have shown.

It searches one line at a time, and goes into a point that stands for several commits, such as a merge, once the bug is
known to come with it. Each step starts again from the outermost line, so a later run can undo any earlier choice.
"""

from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

from msgspec.structs import replace

from kfc_agent.belief import SURE, Belief
from kfc_agent.moves import DONE, Move, address, append, ask
from kfc_schemas.address import Queue
from kfc_schemas.bisection import Amendment, Bisection, Blame, Commit, Probe
from kfc_schemas.events import BisectionEnded, CommitsRequested, JobFinished, ProbeRequested
from kfc_schemas.job import Job
from kfc_schemas.spec import Bisect, KernelTarget
from kfc_schemas.values import Verdict
from kfc_schemas.wording import counted

Step = CommitsRequested | ProbeRequested | BisectionEnded

_MAX_TEST_RUNS = 200
_WORTH_A_REVERT = 0.4
_WORTH_A_LOOK_INSIDE = 0.6
_CORNERED = 0.95
_MOST_LOOKS_INSIDE = 3
_LEAST_GAIN = 0.005


def advance(job: Job, task: Bisect | None) -> Move:
    if task is None or job.bisection.blame or _lacks_the_crash(job):
        return DONE
    target = job.spec.target
    max_runs = target.policy.max_runs if isinstance(target, KernelTarget) else _MAX_TEST_RUNS
    match step := next_step(job.bisection, task, job.spec.source.commit or "", max_runs):
        case CommitsRequested():
            span = sha256(repr((step.good, step.bad)).encode()).hexdigest()[:16]
            return ask(job, address(job, Queue.VALIDATOR, "confirm", f"l{span}"), step)
        case ProbeRequested():
            return ask(job, address(job, Queue.VALIDATOR, "confirm", f"b{len(job.bisection.probes) + 1}"), step)
        case BisectionEnded():
            return append(address(job, Queue.AGENT, "blame"), step)


def _lacks_the_crash(job: Job) -> bool:
    return job.spec.target.kind == "kernel" and not (job.kernel.repro and job.kernel_baseline.shows_reported)


def outcome(blame: Blame | None) -> JobFinished:
    if blame is None:
        reason = "the crash that occurs is not the reported one; to bisect it, leave out --report"
        return JobFinished(verdict=Verdict.INCONCLUSIVE, reason=reason)
    return JobFinished(verdict=Verdict.BISECTED if blame.commit else Verdict.INCONCLUSIVE, reason=blame.reason)


def next_step(bisection: Bisection, task: Bisect, tip: str, max_runs: int) -> Step:
    # What failed before a commit that has mended it was an earlier life of the bug.
    later = [probe.commit.id for probe in bisection.probes if probe.purpose == "later" and probe.outcome == "good"]
    failing = {probe.commit.id for probe in bisection.probes if probe.failures}
    good = (task.good, *(commit for commit in later if commit not in failing))
    total = bisection.lines[0].count if bisection.lines else 0
    outermost = _Search(bisection, task, tip, max_runs).on_line(good, tip, _Around(total))
    return outermost.step() if isinstance(outermost, _OnLine) else outermost


class _Around(NamedTuple):
    """What a line takes from the one that it lies within."""

    end: int
    """The place of its last commit."""
    floor: Commit | None = None
    """The point before it, if that is clean."""
    amendment: Amendment | None = None
    """With which that point could be judged."""
    chances: tuple[float, float] = (0, 0)
    """That the bug came before it, and after it."""


@dataclass(frozen=True)
class _Search:
    bisection: Bisection
    task: Bisect
    tip: str
    max_runs: int

    def on_line(self, good: tuple[str, ...], bad: str, around: _Around) -> "_OnLine | CommitsRequested":
        line = next((each for each in self.bisection.lines if (each.good, each.bad.id) == (good, bad)), None)
        if line is None:
            return CommitsRequested(good=good, bad=bad)
        belief = Belief(line, self.bisection.probes, self.max_runs, around.amendment, around.chances)
        return _OnLine(self, belief, around.end, around.floor)

    @property
    def is_spent(self) -> bool:
        return self.bisection.builds >= self.task.max_builds

    def revert(self, commit: str) -> Probe | None:
        reverts = (probe for probe in self.bisection.probes if probe.purpose == "revert")
        return next((probe for probe in reverts if probe.amendment == Amendment(commit)), None)


@dataclass(frozen=True)
class _OnLine:
    search: _Search
    belief: Belief
    end: int
    floor: Commit | None

    def step(self) -> Step:
        belief, top = self.belief, self.belief.likeliest
        chance = belief.chances[top]
        is_pinned = belief.fails(top) and (top == 0 or belief.is_clean(top - 1))
        if belief.count_at(top) > 1 and chance >= _WORTH_A_LOOK_INSIDE:
            is_cornered = is_pinned and chance >= _CORNERED
            if step := self._inside(top) if is_cornered else self._guess_inside(top, _WORTH_A_LOOK_INSIDE):
                return step
        elif is_pinned:
            if check := self._revert(top) or self._second_look(top):
                return self._afforded(check)
            if chance >= SURE:
                return BisectionEnded(blame=self._pinned(top))
        gain, position, amendment = belief.best()
        if gain >= _LEAST_GAIN:
            return self._afforded(self._probe(position, amendment))
        # What a merge has brought can often be judged where the merge cannot.
        for position in sorted(belief.likely(), key=lambda at: -belief.chances[at])[:_MOST_LOOKS_INSIDE]:
            if belief.count_at(position) > 1 and (step := self._guess_inside(position, 0)):
                return step
        return self._afforded(check) if (check := self._revert(top)) else BisectionEnded(blame=self._range())

    def _line_in(self, position: int) -> "_OnLine | CommitsRequested":
        belief, before = self.belief, position - 1
        good = (*belief.line.good, belief.commits[before]) if before else belief.line.good
        ways = [probe.amendment for probe in belief.probes_at(before) if probe.outcome == "good"]
        is_shared = ways and all(each and each.commit != belief.commits[position] for each in ways)
        around = _Around(
            end=self._place(position),
            floor=self._commit(before) if belief.is_clean(before) else None,
            amendment=ways[0] if is_shared else None,
            chances=(sum(belief.chances[:position]), sum(belief.chances[position + 1 :])),
        )
        return self.search.on_line(good, belief.commits[position], around)

    def _inside(self, position: int) -> Step:
        return inner.step() if isinstance(inner := self._line_in(position), _OnLine) else inner

    def _guess_inside(self, position: int, least: float) -> Step | None:
        """A bug from outside the line looks as if it came with one of its ends, so those are no answer."""
        if not isinstance(inner := self._line_in(position), _OnLine):
            return inner
        if sum(inner.belief.chances[1:-1]) < max(least, 1 - SURE):
            return None
        step = inner.step()
        is_in_vain = isinstance(step, BisectionEnded) and step.blame.commit in (None, inner.belief.line.bad)
        return None if is_in_vain else step

    def _revert(self, position: int) -> ProbeRequested | None:
        search, commit = self.search, self.belief.commits[position]
        is_worth_it = self.belief.count_at(position) == 1 and self.belief.chances[position] >= _WORTH_A_REVERT
        if not is_worth_it or search.revert(commit):
            return None
        on_tip = self._probe(position, Amendment(commit))
        return replace(on_tip, commit=search.tip, purpose="revert", place=search.bisection.lines[0].count)

    def _second_look(self, position: int) -> ProbeRequested | None:
        """Where a revert has not borne the answer out, the bug may have been mended since, or been rarer before."""
        belief, search = self.belief, self.search
        revert = search.revert(belief.commits[position])
        if revert is None or revert.outcome == "good":
            return None
        tried = {probe.commit.id for probe in search.bisection.probes if not probe.amendment}
        if (later := revert.obstacle) and later not in (search.tip, *tried):
            place = self._place(belief.commits.index(later)) if later in belief.commits else self.end
            return ProbeRequested(commit=later, purpose="later", place=place, runs=belief.runs)
        parents = {belief.commits[position - 1]: self._place(position - 1)}
        if self.floor and position == belief.last and self.floor.id not in belief.commits:
            parents[self.floor.id] = self._place(0)
        for parent, place in parents.items():
            probes = [probe for probe in search.bisection.probes if probe.commit.id == parent]
            if [probe for probe in probes if probe.outcome == "good"] == probes[-1:]:
                runs = min(2 * belief.runs, search.max_runs)
                return ProbeRequested(commit=parent, amendment=probes[-1].amendment, place=place, runs=runs)
        return None

    def _probe(self, position: int, amendment: Amendment | None) -> ProbeRequested:
        commit, place = self.belief.commits[position], self._place(position)
        return ProbeRequested(commit=commit, amendment=amendment, place=place, runs=self.belief.runs)

    def _afforded(self, probe: ProbeRequested) -> Step:
        return BisectionEnded(blame=self._range()) if self.search.is_spent else probe

    def _place(self, position: int) -> int:
        return max(0, self.end - sum(point.count for point in self.belief.line.points[position:]))

    def _commit(self, position: int) -> Commit:
        line = self.belief.line
        return {0: line.base, self.belief.last: line.bad}.get(position) or self.belief.probes_at(position)[0].commit

    def _good(self, position: int) -> Commit:
        return self.floor if self.floor and position == 0 else self._commit(position)

    def _blame(self, low: int, high: int, reason: str, *, is_sure: bool = False) -> Blame:
        reverts = {commit: self.search.revert(commit) for commit in self.belief.commits[low + 1 : high + 1]}
        return Blame(
            commit=self._commit(high) if is_sure else None,
            good=self._good(low) if high else None,
            bad=self._commit(high),
            count=self._place(high) - self._place(low),
            place=self._place(high),
            cured_by=next((commit for commit, probe in reverts.items() if probe and probe.outcome == "good"), None),
            reason=reason,
        )

    def _pinned(self, position: int) -> Blame:
        commit = self._commit(position)
        if position == 0 and self.floor:
            reason = f"the bug came with the merge {self.belief.line.bad}, whose branch forks from a commit that has it"
            return self._blame(0, self.belief.last, reason)
        if position == 0:
            return self._blame(0, 0, f"{commit} fails too, so the bug is older; give an earlier --good")
        revert = self.search.revert(commit.id)
        assert revert
        clean = [probe.amendment for probe in self.belief.probes_at(position - 1) if probe.outcome == "good"]
        failing = [probe.amendment for probe in self.belief.probes_at(position) if probe.failures]
        if revert.outcome != "good" and set(clean).isdisjoint(failing):
            # The amendment may have made the difference.
            return self._range()
        ways = " and ".join(dict.fromkeys(str(each[0]) for each in (clean, failing) if each and all(each)))
        start = f"{commit} is the first commit that fails, and its parent is clean{f' (tried {ways})' * bool(ways)}"
        if revert.outcome == "bad":
            return self._blame(position - 1, position, f"{start}, but the tree also fails with it reverted")
        end = "as is the tree with it reverted" if revert.outcome == "good" else f"but its revert {revert.problem}"
        return self._blame(position - 1, position, f"{start}, {end}", is_sure=True)

    def _range(self) -> Blame:
        belief, search = self.belief, self.search
        low, high = belief.bounds()
        if high == 0:
            return self._pinned(0)
        blame = self._blame(low, high, "")
        span = f"{self._good(low).id[:12]}..{blame.bad.id[:12]}"
        reason = f"the bug came with {'one of ' * (blame.count > 1)}{counted(blame.count, 'commit')}, {span}"
        reason += "" if belief.is_clean(low) or self.floor else ", or before"
        skipped = [each for at in range(low, high) for each in belief.probes_at(at) if each.outcome == "skipped"]
        if search.is_spent:
            reason += f"; the limit of {counted(search.task.max_builds, 'build')} was reached (--max-builds)"
        elif skipped:
            reason += f"; those tried cannot be judged: {skipped[0].name} {skipped[0].problem}"
        else:
            reason += "; the runs do not settle it"
        if blame.cured_by:
            reason += f"; the tree is clean with {blame.cured_by[:12]} reverted"
        return self._blame(low, high, reason)
