"""Deadlines. A `DeadlineSet` shares its reply's address with the request that it bounds, so one of the two wins."""

import time

from kfc_bus.log import EventLog
from kfc_schemas.address import Address, Entry, Record
from kfc_schemas.events import DeadlineSet, WorkFailed
from kfc_schemas.job import Job


class NotYet(Exception):
    """The record should come again after this long. Waiting in the server holds no worker."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


async def keep_deadline(log: EventLog, record: Record, deliveries: int) -> None:
    deadline = record.event
    if not isinstance(deadline, DeadlineSet) or await log.at(record.job, record.address.reply):
        return
    # The wait starts at the first delivery, so time during which nothing ran is not held against a service.
    left = deadline.seconds if deliveries == 1 else record.at + deadline.seconds - time.time()
    if left > 0:
        raise NotYet(min(left, deadline.seconds))
    job = await log.job_with(record)
    if job and _is_yet_to_ask(job, record.address):
        # An agent died between the deadline and its request. A reply that came before that would never count.
        raise NotYet(deadline.seconds)
    late = WorkFailed(kind="infrastructure", message=f"no answer within {deadline.seconds:g} s")
    await log.append(record.job, Entry(record.address.reply, late))


def _is_yet_to_ask(job: Job, deadline: Address) -> bool:
    return job.is_current(deadline) and (job.end is None or job.learning) and deadline.reply not in job.pending
