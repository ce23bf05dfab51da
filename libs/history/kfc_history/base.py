"""What every store of cases does. Calls block, so async code makes them in a thread; any thread will do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING, Self, TypeVar

from kfc_history.cases import Case, merge
from kfc_history.embedding import Embedder, NoEmbeddings, Vector, gist
from kfc_history.signatures import Signature, signature_of
from kfc_schemas.errors import InfrastructureError

if TYPE_CHECKING:
    from concurrent.futures import Executor

T = TypeVar("T")

FORMAT = 1
"""Of stored cases, signatures and cursors. A store in a later format is refused, never rewritten."""

_BATCH = 200
_CHUNK = 10


@dataclass(frozen=True)
class Added:
    """How many of the given cases met each fate."""

    new: int = 0
    changed: int = 0
    unchanged: int = 0

    def __add__(self, other: "Added") -> "Added":
        return Added(self.new + other.new, self.changed + other.changed, self.unchanged + other.unchanged)


@dataclass(frozen=True)
class Candidate:
    id: str
    signature: Signature
    vector: Vector | None = None


class Store(ABC):
    """A store that cannot be reached, read or written raises `InfrastructureError`."""

    def __init__(self, embedder: Embedder | None) -> None:
        self.embedder = embedder
        self.notes: list[str] = []
        """For the user, after adding: why cases were left without vectors."""

    def add(self, cases: Iterable[Case], pool: "Executor | None" = None) -> Added:
        """Merge each case into the one with its id. Batches are saved as they fill, so a stream of any length fits.

        Vectors come last: cases can be searched meanwhile, and the next call makes any that this one did not.
        With a `pool`, the next batch's reports are parsed there while this one is written.
        """
        added, stream = Added(), iter(cases)
        batches = (self._begun(batch, pool) for batch in iter(lambda: list(islice(stream, _BATCH)), []))
        for batch, signed in _one_ahead(batches) if pool else batches:
            ready = dict(signed)
            with self._alone():
                written, fates = _changes(self.get([case.id for case in batch]), batch)
                if written:
                    self.put([(case, ready.get(case) or signature_of(case)) for case in written])
            added += fates
        try:
            while self.embedder and (waiting := self.unembedded(self.embedder.name, _BATCH)):
                vectors = self.embedder.embed([gist(case) for case in waiting])
                self._set_vectors(self.embedder.name, list(zip(waiting, vectors, strict=True)))
        except NoEmbeddings as problem:
            self.notes = [str(problem)]
        return added

    @abstractmethod
    def get(self, ids: Sequence[str]) -> dict[str, Case]:
        """Those of the cases that are stored, by id."""

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def cursor(self, name: str) -> str | None:
        """How far a source has been read, in the reader's own notation."""

    @abstractmethod
    def set_cursor(self, name: str, value: str) -> None: ...

    @abstractmethod
    def candidates(
        self, keywords: Mapping[str, float], vector: Vector | None, before: int | None, limit: int
    ) -> list[Candidate]:
        """The best cases by keywords and by the embedder's vector, in any order, with their vectors if given one.

        Keywords come with their weights, heaviest first. Only cases whose `known_since` is less than `before` count.
        """

    @abstractmethod
    def put(self, entries: Sequence[tuple[Case, Signature]]) -> None:
        """Replace the cases with these ids, and drop their vectors."""

    @abstractmethod
    def unembedded(self, model: str, limit: int) -> list[Case]:
        """Some of the cases that have no vector from this model."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _set_vectors(self, model: str, vectors: Sequence[tuple[Case, Vector]]) -> None: ...

    def _begun(self, batch: list[Case], pool: "Executor | None") -> tuple[list[Case], Iterable[tuple[Case, Signature]]]:
        """With the signatures that it will need, unless the store changes meanwhile."""
        if pool is None:
            return batch, ()
        likely, _ = _changes(self.get([case.id for case in batch]), batch)
        return batch, zip(likely, pool.map(signature_of, likely, chunksize=_CHUNK), strict=True)

    def _alone(self) -> AbstractContextManager[object]:
        """Keeps other writers out between reading a case and writing it, if the store can."""
        return nullcontext()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def check_format(found: int, place: object) -> None:
    if found > FORMAT:
        raise InfrastructureError(
            f"the history in {place} has format {found}, which needs a newer KFC than this one", retryable=False
        )


def _one_ahead(items: Iterable[T]) -> Iterator[T]:
    """Gives each item once the next has been made."""
    return (item for item, _ in pairwise(chain(items, [None])) if item is not None)


def _changes(stored: dict[str, Case], batch: list[Case]) -> tuple[list[Case], Added]:
    """The cases that a store must write in order to take in the batch."""
    written: dict[str, Case] = {}
    new = changed = 0
    for case in batch:
        old = written.get(case.id) or stored.get(case.id)
        if old is None:
            written[case.id] = case
            new += 1
        elif old != case and (merged := merge(old, case)) != old:
            written[case.id] = merged
            changed += 1
    return list(written.values()), Added(new, changed, len(batch) - new - changed)
