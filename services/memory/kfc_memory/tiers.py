"""What memory holds, as a fold over the log. Time is the log's own, so a rebuild gives the same result."""

from enum import StrEnum
from functools import partial
from hashlib import sha256
from math import exp, lgamma, log
from pathlib import Path

import msgspec

from kfc_bus.projection import Projection, caught_up
from kfc_bus.service import Log
from kfc_runtime.home import Home
from kfc_schemas import events as ev
from kfc_schemas.address import Record
from kfc_schemas.lessons import Lesson
from kfc_schemas.spec import Repair
from kfc_schemas.values import Verdict

RULES_VERSION = 1
"""Raise it when a rule here changes, so that checkpoints made under the old rules are not used."""


class Tier(StrEnum):
    SHORT = "short"
    MID = "mid"
    LONG = "long"
    RETIRED = "retired"


CAPACITY = {Tier.SHORT: 30, Tier.LONG: 100, Tier.MID: 2000, Tier.RETIRED: 200}
DAY = 86_400
HALF_LIFE = 14 * DAY
LONG_HALF_LIFE = 90 * DAY
HEAT_OF_LEARNING = 1.0
HEAT_OF_RECALL = 0.5
HEAT_OF_SUCCESS = 1.0
PROMOTION_HEAT = 5.0
PROMOTION_SUCCESSES = 2
"""Being recalled makes a lesson hot, so heat alone would promote whatever came first."""
DEMOTION_HEAT = 1.0
FRUITLESS_TRIALS = 5
SIGNIFICANCE = 0.05
OPEN_TRIALS = 5000
"""Jobs that are cancelled and never resumed would otherwise pile up."""


class Score(msgspec.Struct):
    jobs: int = 0
    succeeded: int = 0

    def count(self, success: bool) -> None:
        self.jobs += 1
        self.succeeded += success

    @property
    def rate(self) -> float:
        """One half until jobs say otherwise, and never 0 or 1."""
        return (self.succeeded + 1) / (self.jobs + 2)


class Held(msgspec.Struct):
    lesson: Lesson
    job: str
    """The first job that taught it."""
    learned_at: float
    heated_at: float
    heat_then: float = 0.0
    tier: Tier = Tier.SHORT
    score: Score = msgspec.field(default_factory=Score)
    """Of the jobs that were given it."""

    def heat(self, now: float) -> float:
        half_life = LONG_HALF_LIFE if self.tier is Tier.LONG else HALF_LIFE
        return self.heat_then * exp(-log(2) * max(now - self.heated_at, 0) / half_life)

    def warm(self, now: float, gain: float) -> None:
        self.heat_then, self.heated_at = self.heat(now) + gain, now

    def move(self, now: float, tier: Tier) -> None:
        self.warm(now, 0)
        self.tier = tier


class Trial(msgspec.Struct):
    """A running job whose outcome will count for or against the lessons that it was given."""

    target: str
    given: tuple[str, ...] | None = None


class Memory(Projection):
    now: float = 0.0
    """The time of the log's latest event."""
    held: dict[str, Held] = msgspec.field(default_factory=dict)
    """By id, oldest first."""
    banned: dict[str, float] = msgspec.field(default_factory=dict)
    """When each lesson was forgotten or retired. Learning it again does not bring it back."""
    trials: dict[str, Trial] = msgspec.field(default_factory=dict)
    scores: dict[str, Score] = msgspec.field(default_factory=dict)
    """Of all jobs that asked memory, by their kind of target."""
    scoped: set[str] = msgspec.field(default_factory=set)
    """The jobs of this memory's scope. For the memory that has none, the jobs of every scope."""

    def tier(self, tier: Tier) -> list[Held]:
        return [held for held in self.held.values() if held.tier is tier]


async def current(log: Log, home: Home, scope: str = "") -> Memory:
    return await caught_up(log, checkpoint_file(home, scope), Memory, partial(_apply_within, scope))


def checkpoint_file(home: Home, scope: str = "") -> Path:
    suffix = f"-{sha256(scope.encode()).hexdigest()[:16]}" if scope else ""
    return home.state / "projections" / f"memory-{RULES_VERSION}{suffix}.json"


def _apply_within(scope: str, memory: Memory, record: Record) -> None:
    match record.event:
        case ev.CrashSubmitted(task=Repair(aids=aids)) if aids.memory_scope and scope in ("", aids.memory_scope):
            memory.scoped.add(record.job)
    if (record.job in memory.scoped) == bool(scope):
        apply(memory, record)


def apply(memory: Memory, record: Record) -> None:
    memory.now = max(memory.now, record.at)
    match event := record.event:
        # Recorded replies are the same whatever the prompt says, so a replay tests no lesson.
        case ev.CrashSubmitted(task=Repair() as task) if task.aids.memory and not task.traits.is_recorded:
            memory.trials[record.job] = Trial(event.target.kind)
            if len(memory.trials) > OPEN_TRIALS:
                del memory.trials[next(iter(memory.trials))]
        case ev.MemoryRecalled() if trial := memory.trials.get(record.job):
            trial.given = tuple(lesson.id for lesson in event.lessons)
            for held in _among(memory, trial.given):
                held.warm(memory.now, HEAT_OF_RECALL)
        case ev.JobFinished() if trial := memory.trials.pop(record.job, None):
            _judge(memory, trial, event)
            _rebalance(memory)
        case ev.LessonLearned():
            for lesson in event.lessons:
                _learn(memory, record.job, lesson)
            _rebalance(memory)
        case ev.LessonForgotten():
            memory.held.pop(event.lesson, None)
            memory.banned[event.lesson] = memory.now


def succeeded(end: ev.JobFinished) -> bool:
    """A lesson that teaches how to hide a symptom must earn nothing by it."""
    return end.verdict.passed and not end.flags


def _among(memory: Memory, ids: tuple[str, ...]) -> list[Held]:
    return [memory.held[each] for each in ids if each in memory.held and each not in memory.banned]


def _learn(memory: Memory, job: str, lesson: Lesson) -> None:
    if lesson.id not in memory.banned:
        held = memory.held.setdefault(lesson.id, Held(lesson, job, memory.now, memory.now))
        held.warm(memory.now, HEAT_OF_LEARNING)


def _judge(memory: Memory, trial: Trial, end: ev.JobFinished) -> None:
    if trial.given is None or end.verdict is Verdict.INCONCLUSIVE:
        return
    success = succeeded(end)
    everyone = memory.scores.setdefault(trial.target, Score())
    everyone.count(success)
    for held in _among(memory, trial.given):
        held.score.count(success)
        if success:
            held.warm(memory.now, HEAT_OF_SUCCESS)
        elif _does_not_help(held.score, everyone):
            held.move(memory.now, Tier.RETIRED)
            memory.banned[held.lesson.id] = memory.now


def _does_not_help(given: Score, everyone: Score) -> bool:
    if given.succeeded == 0 and given.jobs >= FRUITLESS_TRIALS:
        return True
    others = Score(everyone.jobs - given.jobs, everyone.succeeded - given.succeeded)
    return others.jobs >= FRUITLESS_TRIALS and _chance_of_so_few(given, others.rate) < SIGNIFICANCE


def _chance_of_so_few(score: Score, rate: float) -> float:
    """The binomial distribution's lower tail, in logarithms so that long records do not overflow."""
    n = score.jobs
    return sum(
        exp(lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) + k * log(rate) + (n - k) * log(1 - rate))
        for k in range(score.succeeded + 1)
    )


def _rebalance(memory: Memory) -> None:
    """Every lesson is judged by itself, on its heat as of now: none blocks another, and idle ones cool."""
    now = memory.now
    for held in memory.held.values():
        if held.tier is Tier.LONG and held.heat(now) < DEMOTION_HEAT:
            held.move(now, Tier.MID)
        elif held.tier in (Tier.SHORT, Tier.MID) and _deserves_promotion(held, now):
            held.move(now, Tier.LONG)
    for tier, capacity in CAPACITY.items():
        members = memory.tier(tier)
        if tier in (Tier.MID, Tier.LONG):
            members.sort(key=lambda held: held.heat(now))
        for held in members[: max(len(members) - capacity, 0)]:
            if tier in (Tier.SHORT, Tier.LONG):
                held.move(now, Tier.MID)
            else:
                del memory.held[held.lesson.id]


def _deserves_promotion(held: Held, now: float) -> bool:
    return held.score.succeeded >= PROMOTION_SUCCESSES and held.heat(now) >= PROMOTION_HEAT
