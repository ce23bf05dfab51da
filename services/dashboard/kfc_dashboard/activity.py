"""What a running job is doing now, from its unanswered requests and their workers' progress lines. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

from kfc_bus.progress import Doing
from kfc_dashboard.timeline import name_of
from kfc_schemas.address import Queue, Record
from kfc_schemas.events import Request
from kfc_schemas.job import Job


@dataclass(frozen=True)
class Activity:
    stage: str
    seconds: float
    doing: Doing | None


def activities(job: Job, records: Sequence[Record], doings: Sequence[Doing], now: float) -> list[Activity]:
    """An inline call only waits for the validation that it starts."""
    by_request = {doing.request: doing for doing in doings}
    return [
        Activity(name_of(record), now - record.at, by_request.get(record.seq))
        for record in records
        if isinstance(record.event, Request) and record.address.queue != Queue.INLINE and job.awaits(record.address)
    ]
