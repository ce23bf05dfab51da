"""What the history, if there is one, adds to `kfcctl triage`. A history that fails costs only its matches."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kfc_crash.report import Report
from kfc_history.presence import may_exist
from kfc_schemas.errors import KfcError
from kfcctl.render import matches
from kfcctl.render.terminal import note

if TYPE_CHECKING:
    from kfc_history.search import Match
    from kfc_history.store import Store

_SHOWN = 3


class Precedents:
    def __init__(self) -> None:
        self._known: dict[object, list[Match]] = {}
        self._store: Store | None = None

    def fields(self, report: Report) -> dict[str, Any]:
        found = self._leads(report)
        return {"matches": list(map(matches.as_json, found))} if self._store else {}

    def lines(self, reports: Iterable[Report]) -> Iterator[str]:
        for report in reports:
            if found := self._leads(report):
                yield f"Past bugs like {report.title}"
                yield from matches.lines(found)

    def close(self) -> None:
        if self._store:
            self._store.close()
        self._store = None

    @cached_property
    def _exists(self) -> bool:
        if may_exist():
            from kfc_history.store import existing_store
            from kfc_runtime.home import Home

            self._store = existing_store(Home.from_settings())
        return self._store is not None

    def _leads(self, report: Report) -> list["Match"]:
        """A log may repeat one crash thousands of times."""
        key = report.title, hash(tuple(frame.function for stack in report.stacks for frame in stack.frames))
        try:
            if self._exists and self._store and key not in self._known:
                from kfc_history.search import find_leads
                from kfc_history.signatures import Query

                self._known[key] = find_leads(self._store, Query.of_reports([report]))[:_SHOWN]
        except KfcError as error:
            note(f"kfcctl: going on without the history: {error}")
            self._exists = False
            self.close()
        return self._known.get(key, [])
