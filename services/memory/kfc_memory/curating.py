"""Lessons as a person finds, reads and forgets them."""

from typing import Any

import msgspec

from kfc_bus.service import Log
from kfc_memory.tiers import Held, Memory
from kfc_schemas.address import Address, Entry, Queue
from kfc_schemas.errors import BadInput
from kfc_schemas.events import LessonForgotten
from kfc_schemas.wording import iso_time


def find(memory: Memory, text: str) -> Held:
    matches = [each for each in memory.held if text and each.startswith(text)]
    if not matches:
        raise BadInput(f"there is no lesson {text}; `kfcctl memory list` lists them")
    if len(matches) > 1:
        raise BadInput(f"{text} could be any of the lessons {', '.join(matches[:5])}")
    return memory.held[matches[0]]


async def forget(log: Log, held: Held) -> None:
    lesson = held.lesson.id
    await log.append(held.job, Entry(Address(Queue.MEMORY, "forget", lesson), LessonForgotten(lesson=lesson)))


def as_json(held: Held, memory: Memory) -> dict[str, Any]:
    return {
        **msgspec.to_builtins(held.lesson),
        "tier": held.tier,
        "heat": round(held.heat(memory.now), 3),
        "job": held.job,
        "learned_at": iso_time(held.learned_at),
        "given": held.score.jobs,
        "succeeded": held.score.succeeded,
    }
