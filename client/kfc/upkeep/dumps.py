"""Crashed guests' dumps: the only stored objects that are ever removed. A finished job has no use for its dump."""

import hashlib

import msgspec

from kfc.session import Session
from kfc.upkeep.policy import Entry, Outcome, Policy, total
from kfc_bus.projection import Projection, caught_up
from kfc_schemas.address import Record
from kfc_schemas.events import BaselineDone, JobFinished
from kfc_schemas.evidence import KernelBaseline
from kfc_schemas.values import Blob


class _Dumps(Projection):
    pieces: dict[str, tuple[Blob, ...]] = msgspec.field(default_factory=dict)
    finished_at: dict[str, float] = msgspec.field(default_factory=dict)


async def collect(session: Session, policy: Policy) -> Outcome:
    name = hashlib.sha256((session.server or "private").encode()).hexdigest()[:16]
    known = await caught_up(session.bus.log, session.home.state / f"projections/dumps-{name}.json", _Dumps, _apply)

    def dump_of(job: str) -> Entry:
        return Entry("dump", job, sum(piece.size for piece in known.pieces[job]), known.finished_at.get(job, 0))

    needed = [dump_of(job) for job in known.pieces if job not in known.finished_at]
    stored = []
    # They go oldest first, so before one that is gone there is none.
    for job in reversed(known.finished_at):
        if not await session.bus.blobs.has(known.pieces[job][0]):
            break
        stored.append(dump_of(job))
    everything = [*reversed(stored), *needed]
    chosen = policy.choose(everything, set(needed))
    kept = set(everything) - set(chosen)
    shared = {piece for dump in kept for piece in known.pieces[dump.name]}
    for dump in () if policy.dry_run else chosen:
        for piece in reversed(known.pieces[dump.name]):
            if piece not in shared:
                await session.bus.blobs.remove(piece.digest)
    return Outcome(chosen, total(kept), total(needed))


def _apply(dumps: _Dumps, record: Record) -> None:
    match record.event:
        case BaselineDone(evidence=KernelBaseline(dump=pieces)) if pieces:
            dumps.pieces[record.job] = dumps.pieces.get(record.job, ()) + pieces
        case JobFinished() if record.job in dumps.pieces:
            dumps.finished_at[record.job] = record.at
