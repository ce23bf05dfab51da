"""Choosing the lessons that a job is given."""

from collections.abc import Awaitable, Callable
from math import ceil, log1p, sqrt

from kfc_llm.replies import BYTES_PER_TOKEN
from kfc_memory.tiers import Held, Memory, Tier
from kfc_schemas.lessons import Lesson, Situation

MOST = 3
LEAST_LIKENESS = 0.6
"""`benchmarks.lessons` measures how often bugs that are this much alike were fixed in the same file."""


def tokens(text: str) -> int:
    return ceil(len(text.encode(errors="backslashreplace")) / BYTES_PER_TOKEN)


async def recall(
    memory: Memory, situation: Situation, budget: int, allowed: Callable[[Held], Awaitable[bool]]
) -> tuple[Lesson, ...]:
    """The best first. `allowed` may be slow, so it is asked only about a lesson that would be taken."""
    chosen: list[Lesson] = []
    for held in _ranked(memory, situation):
        cost = tokens(f"{held.lesson.told}\n")
        repeats = any(held.lesson.remedy == other.remedy != "" for other in chosen)
        if cost <= budget and len(chosen) < MOST and not repeats and await allowed(held):
            chosen.append(held.lesson)
            budget -= cost
    return tuple(chosen)


def likeness(one: Situation, other: Situation) -> float:
    """The share of their places that two failures of one kind have in common."""
    if (one.target, one.topic) != (other.target, other.topic):
        return 0
    shared = len(set(one.keywords) & set(other.keywords))
    return shared and shared / sqrt(len(one.keywords) * len(other.keywords))


def _ranked(memory: Memory, situation: Situation) -> list[Held]:
    """Of equals, the newest."""
    worth = [
        (alike * held.score.rate * (1 + log1p(held.heat(memory.now)) / 4), held)
        for held in reversed(memory.held.values())
        if held.lesson.is_sound
        and held.tier is not Tier.RETIRED
        and (alike := likeness(held.lesson.situation, situation)) >= LEAST_LIKENESS
    ]
    return [held for _, held in sorted(worth, key=lambda pair: -pair[0])]
