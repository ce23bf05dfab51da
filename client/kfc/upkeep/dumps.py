"""Crashed guests' dumps: the only stored objects that are ever removed. A finished job has no use for its dump."""

import hashlib
from dataclasses import dataclass

import msgspec

from kfc.session import Session
from kfc.upkeep.policy import Entry, Outcome, Policy
from kfc_bus.projection import Projection, caught_up
from kfc_bus.shelf import Shelf
from kfc_schemas.address import Record
from kfc_schemas.events import BaselineDone, JobFinished
from kfc_schemas.evidence import KernelBaseline
from kfc_schemas.values import Blob


class _Dumps(Projection):
    pieces: dict[str, tuple[Blob, ...]] = msgspec.field(default_factory=dict)
    finished_at: dict[str, float] = msgspec.field(default_factory=dict)


@dataclass(frozen=True)
class _Dump:
    job: str
    pieces: tuple[Blob, ...]
    used_at: float

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


async def collect(session: Session, policy: Policy) -> Outcome:
    name = hashlib.sha256((session.server or "private").encode()).hexdigest()[:16]
    known = await caught_up(session.bus.log, session.home.state / f"projections/dumps-{name}.json", _Dumps, _apply)
    shelf = Shelf(session.bus.client)
    needed = [_Dump(job, pieces, 0) for job, pieces in known.pieces.items() if job not in known.finished_at]
    stored: list[_Dump] = []
    # They go oldest first, so before one that is gone there is none.
    for job, finished_at in reversed(known.finished_at.items()):
        if not await session.bus.blobs.has(known.pieces[job][0]):
            break
        stored.append(_Dump(job, known.pieces[job], finished_at))
    everything = [*reversed(stored), *needed]
    chosen = policy.choose(everything, set(needed))
    kept = set(everything) - set(chosen)
    shared = {piece for dump in kept for piece in dump.pieces}
    for dump in () if policy.dry_run else chosen:
        for piece in reversed(dump.pieces):
            if piece not in shared:
                await shelf.remove(piece)
    removed = [Entry("dump", dump.job, dump.size) for dump in chosen]
    return Outcome(removed, sum(dump.size for dump in kept), sum(dump.size for dump in needed))


def _apply(dumps: _Dumps, record: Record) -> None:
    match record.event:
        case BaselineDone(evidence=KernelBaseline(dump=pieces)) if pieces:
            dumps.pieces[record.job] = dumps.pieces.get(record.job, ()) + pieces
        case JobFinished() if record.job in dumps.pieces:
            dumps.finished_at[record.job] = record.at
