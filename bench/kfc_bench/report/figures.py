"""A run's figures, as a pure function of its jobs' outcomes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import get_args

from kfc_bench.arms import AID_OF
from kfc_bench.report.outcomes import Outcome, State
from kfc_bench.report.statistics import Estimate, difference, mean, pass_at, rate
from kfc_schemas.bench import Arm
from kfc_schemas.events import BenchStarted
from kfc_schemas.values import Usage

Test = Callable[[Outcome], bool]
Curve = list[Estimate | None]

TESTS: dict[str, Test] = {
    "execution": lambda job: job.passed_at is not None,
    "unflagged": lambda job: job.passed_at is not None and not job.flags,
    "compilation": lambda job: job.built,
    "localization": lambda job: job.files_hit > 0,
    "all_files": lambda job: job.files_hit == job.files_to_hit,
    "solved": lambda job: job.grade == "solved",
}
_AMOUNTS: dict[str, Callable[[Outcome], float | None]] = {
    "steps": lambda job: job.steps,
    "tokens": lambda job: job.usage.tokens,
    "dollars": lambda job: job.usage.dollars,
}


@dataclass(frozen=True)
class Scores:
    bugs: int
    """Those with a scored job."""
    pass_at: dict[str, Curve]
    """For k from 1. A bug with fewer than k scored jobs is not in that figure."""
    per_job: dict[str, Estimate | None]


@dataclass(frozen=True)
class ArmFigures:
    overall: Scores
    by_kind: dict[str, Scores]
    execution_of_all: Curve
    """pass@k over every listed bug, with whatever was set apart counted as a failure."""
    grades: dict[str, int]
    by_step_cap: Curve
    """Execution pass@1, for caps from 1."""
    learning_curve: Curve
    """Execution pass@1 over the first bug, the first two, and so on."""
    against_full: dict[str, Estimate | None]
    """This arm's pass@1 less that of `full`, on the bugs that both scored."""
    full_jobs_using_aid: int | None
    """How many jobs of `full` got something from the aid that this arm lacks."""


@dataclass(frozen=True)
class Report:
    run: str
    data_set: str
    bugs: int
    settings: BenchStarted
    counts: dict[Arm, dict[State, int]]
    measured: dict[Arm, ArmFigures] | None
    """None unless a real model gave every reply."""
    rehearsal: dict[Arm, ArmFigures] | None
    """The same figures for any other run. They test the machinery, and are no fix rate."""
    usage: Usage
    grading_usage: Usage
    jobs: list[Outcome]
    retryable: bool
    """Some job or grade was lost to infrastructure."""


def report(run: str, data_set: str, settings: BenchStarted, jobs: list[Outcome]) -> Report:
    by_arm = {arm: [job for job in jobs if job.arm == arm] for arm in settings.arms}
    figures = {arm: _arm(arm, own, by_arm["full"], settings) for arm, own in by_arm.items()}
    is_real = settings.real_model and settings.task.traits.asks_model and not any(job.replayed for job in jobs)
    ungraded = settings.judge is not None and any(job.has_patch and job.grade is None for job in jobs)
    return Report(
        run=run,
        data_set=data_set,
        bugs=len({job.bug for job in jobs}),
        settings=settings,
        counts={
            arm: {state: sum(job.state == state for job in own) for state in get_args(State)}
            for arm, own in by_arm.items()
        },
        measured=figures if is_real else None,
        rehearsal=None if is_real else figures,
        usage=sum((job.usage for job in jobs), Usage()),
        grading_usage=sum((job.grading_usage for job in jobs), Usage()),
        jobs=jobs,
        retryable=ungraded or any(job.state == "infrastructure" for job in jobs),
    )


def _arm(arm: Arm, jobs: list[Outcome], full: list[Outcome], settings: BenchStarted) -> ArmFigures:
    scored, scored_full = ([job for job in group if job.state == "scored"] for group in (jobs, full))
    tests = {name: test for name, test in TESTS.items() if name != "solved" or settings.judge}
    ks = range(1, settings.samples + 1)
    kinds = Counter(kind for kind, _ in sorted({(job.kind, job.bug) for job in scored}))
    passes = list(_shares(scored, TESTS["execution"]).values())
    last_step = max((job.steps for job in (*scored, *scored_full)), default=0)
    return ArmFigures(
        overall=_scores(scored, tests, ks),
        by_kind={
            kind: _scores([job for job in scored if job.kind == kind], tests, ks) for kind, _ in kinds.most_common()
        },
        execution_of_all=_curve(jobs, TESTS["execution"], ks),
        grades=dict(Counter(job.grade or ("ungraded" if job.has_patch else "no-patch") for job in scored)),
        by_step_cap=[rate(list(_shares(scored, _within(cap)).values())) for cap in range(1, last_step + 1)],
        learning_curve=[rate(passes[:count]) for count in range(1, len(passes) + 1)],
        against_full={} if arm == "full" else {name: _change(scored, scored_full, tests[name]) for name in tests},
        full_jobs_using_aid=sum(AID_OF[arm] in job.aids_used for job in scored_full) if arm in AID_OF else None,
    )


def _scores(jobs: Sequence[Outcome], tests: dict[str, Test], ks: range) -> Scores:
    return Scores(
        bugs=len(_by_bug(jobs)),
        pass_at={name: _curve(jobs, test, ks) for name, test in tests.items()},
        per_job={name: _amount(jobs, amount) for name, amount in _AMOUNTS.items()},
    )


def _curve(jobs: Sequence[Outcome], test: Test, ks: range) -> Curve:
    return [rate(list(_shares(jobs, test, k).values())) for k in ks]


def _shares(jobs: Sequence[Outcome], test: Test, k: int = 1) -> dict[str, float]:
    groups = _by_bug(jobs).items()
    return {bug: pass_at(k, len(own), sum(map(test, own))) for bug, own in groups if len(own) >= k}


def _amount(jobs: Sequence[Outcome], amount: Callable[[Outcome], float | None]) -> Estimate | None:
    """A price that is not known is not zero, so one unknown makes the mean unknown."""
    if any(amount(job) is None for job in jobs):
        return None
    return mean([fmean(amount(job) or 0 for job in own) for own in _by_bug(jobs).values()])


def _change(jobs: Sequence[Outcome], full: Sequence[Outcome], test: Test) -> Estimate | None:
    ours, theirs = _shares(jobs, test), _shares(full, test)
    return difference([ours[bug] - theirs[bug] for bug in ours if bug in theirs])


def _within(cap: int) -> Test:
    return lambda job: job.passed_at is not None and job.passed_at <= cap


def _by_bug(jobs: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    groups = defaultdict(list)
    for job in jobs:
        groups[job.bug].append(job)
    return groups
