"""Running a service's pure `decide` against the log."""

from collections.abc import Callable, Sequence

from kfc_bus.log import EventLog
from kfc_bus.worker import failure_of
from kfc_runtime import telemetry
from kfc_schemas.address import Entry, Record, end_of
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.events import JobFailed
from kfc_schemas.job import Job


async def advance(log: EventLog, decide: Callable[[Job], Sequence[Entry]], record: Record, _deliveries: int) -> None:
    """The record only says that the job moved. Decisions come from the whole fold, so repeats change nothing."""
    decided_at = 0
    while (job := await log.job_with(record)) and job.last_seq > decided_at:
        decided_at = job.last_seq
        try:
            entries = decide(job)
        except Exception as error:
            await _fail(log, job, error)
            return
        if not entries:
            return
        try:
            for entry in entries:
                await log.append(job.id, entry)
        except InfrastructureError as error:
            if error.retryable:
                raise
            await _fail(log, job, error)


async def _fail(log: EventLog, job: Job, error: Exception) -> None:
    telemetry.log.error("cannot decide", exc_info=error)
    failure = failure_of(error)
    await log.append(job.id, Entry(end_of(job.epoch), JobFailed(kind=failure.kind, message=failure.message)))
