"""Searching the history for past bugs that are like a crash or a description."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

from kfc_crash.decoding import decode
from kfc_crash.sources import Source, naming_read_errors, only_source
from kfc_history.cutoff import parse_cutoff
from kfc_history.search import Found, search
from kfc_history.signatures import MAX_REPORTS, Query
from kfc_history.store import Store, existing_store
from kfc_runtime.home import Home
from kfc_schemas.defaults import MATCHES
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import Cutoff

_READ_WHOLE = 4 << 20
"""A larger log is only scanned for its first crashes."""


def search_history(
    log: Path | bytes,
    *,
    count: int = MATCHES,
    before: str | None = None,
    exclude_fixes: Sequence[str] | str = (),
    home: Home | None = None,
) -> Found:
    """The best `count` matches for a log's first crash. A text that holds no crash is taken for a description."""
    if count < 1:
        raise BadInput(f"count must be at least 1, not {count}")
    cutoff = parse_cutoff(before, [exclude_fixes] if isinstance(exclude_fixes, str) else list(exclude_fixes))
    ((path, found),) = searches([only_source(log)], count, cutoff, home)
    if isinstance(found, BadInput):
        raise BadInput(f"{path}: {found}")
    return found


def searches(
    logs: Iterable[Source], count: int, cutoff: Cutoff, home: Home | None = None
) -> Iterator[tuple[Path, Found | BadInput]]:
    """A log that cannot be read does not stop the others."""
    store = existing_store(home or Home.from_settings())
    with store or nullcontext():
        notes = _shortcomings(store)
        for log in logs:
            try:
                query = _query(log)
            except BadInput as error:
                yield log.path, error
            else:
                found = search(store, query, count, cutoff) if store else Found([])
                yield log.path, Found(found.matches, (*notes, *found.notes))


def _shortcomings(store: Store | None) -> list[str]:
    if store is None:
        return ["the history is empty; fill it with `kfcctl history import` or `kfcctl history sync`"]
    if store.embedder and store.unembedded(store.embedder.name, 1):
        return [
            f"some cases have no vector from the embedding model {store.embedder.name}, so they are found by keywords "
            "only; the next import or sync that can load it adds them"
        ]
    return []


def _query(log: Source) -> Query:
    with naming_read_errors():
        if not log.stream and (log.path.is_dir() or log.path.stat().st_size > _READ_WHOLE):
            if reports := list(islice(log.reports(), MAX_REPORTS)):
                return Query.of_reports(reports)
            raise BadInput("it holds no crash")
        text = decode(log.stream.read() if log.stream else log.path.read_bytes())
    if not text.strip():
        raise BadInput("it is empty")
    return Query.of_text(text)
