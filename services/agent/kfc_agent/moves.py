"""What the decisions are made of: slots, and the state of one line of work."""

from dataclasses import dataclass

from kfc_schemas.address import Address, Entry
from kfc_schemas.events import Event, Request, WorkFailed
from kfc_schemas.job import Job


@dataclass(frozen=True)
class Move:
    """A line of work has events to append, awaits a reply, is stalled by a failure, or is done."""

    entries: tuple[Entry, ...] = ()
    waiting: bool = False
    failure: WorkFailed | None = None

    @property
    def active(self) -> bool:
        return self.waiting or bool(self.entries)


DONE = Move()


def address(job: Job, queue: str, stage: str, *cause: str) -> Address:
    return Address(queue, stage, "-".join((f"e{job.epoch}", *cause)))


def append(where: Address, event: Event) -> Move:
    return Move((Entry(where, event),))


def ask(job: Job, where: Address, request: Request) -> Move:
    """Make a request, unless this epoch has already made it."""
    return outstanding(job, where) or append(where, request)


def outstanding(job: Job, where: Address) -> Move | None:
    """The state of a request that was made and has no result."""
    if where.reply in job.pending:
        return Move(waiting=True)
    return next((Move(failure=failure) for asked, failure in job.failures if asked.address == where), None)
