"""What crashed and where to look. It has to answer at once, so it loads only what it needs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from kfc.debug_info import DebugInfo, read_dump
from kfc_crash.dumps.values import Overview
from kfc_crash.parser import parse
from kfc_crash.report import Report
from kfc_crash.sources import Source, only_source
from kfc_history.presence import may_exist
from kfc_schemas.errors import BadInput, KfcError

if TYPE_CHECKING:
    from kfc.suspecting import SourceFolder
    from kfc_history.search import Match
    from kfc_history.store import Store
    from kfc_runtime.home import Home

_BATCH = 200
"""Reports for each search of the tree."""
_LEADS = 3

Finding = tuple[Path, Report | BadInput | Overview | None]
"""A log yields its reports, and then what ended it: an error, the rest of a dump, or nothing."""


@dataclass(frozen=True)
class Crash:
    report: Report
    matches: list["Match"]
    """Up to three past bugs from the history, the most alike first."""


@dataclass(frozen=True)
class Triage:
    crashes: list[Crash]
    """In the log's order."""
    dump: Overview | None
    """The tasks and the log of a memory dump."""
    notes: tuple[str, ...]
    """What a person should know, such as that the history could not be used."""


def triage_log(
    log: Path | bytes, *, tree: Path | None = None, vmlinux: Path | None = None, home: "Home | None" = None
) -> Triage:
    """Read one log, mail or pstore folder, or the path of a memory dump. Raises `BadInput` if that cannot be done."""
    notes: list[str] = []
    crashes, dump = [], None
    with closing(Precedents(notes.append, home)) as precedents:
        for path, finding in findings([only_source(log)], tree, vmlinux, notes.append):
            if isinstance(finding, BadInput):
                raise BadInput(f"{path}: {finding}")
            if isinstance(finding, Report):
                crashes.append(Crash(finding, precedents.leads(finding) or []))
            else:
                dump = finding
    return Triage(crashes, dump, tuple(notes))


def findings(
    logs: list[Source], tree_root: Path | None, vmlinux: Path | None, tell: Callable[[str], None]
) -> Iterator[Finding]:
    """A stream, as logs may hold more reports than fit in memory. One that cannot be read does not stop the others."""
    tree = None
    if tree_root:
        from kfc.suspecting import SourceFolder

        tree = SourceFolder(tree_root)
    debug_info = DebugInfo(vmlinux, tell) if vmlinux else None
    # Of a dump it is more telling that its version differs.
    if debug_info and not any(log.is_dump for log in logs):
        debug_info.vmlinux.require_debug_info()
    found = ((log.path, finding) for log in logs for finding in _read(log, debug_info))
    return _resolved(found, tree) if tree else found


def _read(log: Source, debug_info: DebugInfo | None) -> Iterator[Report | BadInput | Overview | None]:
    try:
        dump = read_dump(log.path, debug_info) if log.is_dump else None
        reports = parse(dump.dmesg) if dump else log.reports()
        yield from _symbolized(reports, debug_info) if debug_info else reports
        yield dump
    except BadInput as error:
        yield error


def _symbolized(reports: Iterable[Report], debug_info: DebugInfo) -> Iterator[Report]:
    """A log may span several kernels. The reports of the others stay raw, and the first of them is the error."""
    mismatch = None
    for report in reports:
        try:
            yield debug_info.symbolize(report)
        except BadInput as error:
            mismatch = mismatch or error
            yield report
    if mismatch:
        raise mismatch


def _resolved(found: Iterator[Finding], tree: "SourceFolder") -> Iterator[Finding]:
    while batch := list(islice(found, _BATCH)):
        reports = iter(tree.resolve([each for _, each in batch if isinstance(each, Report)]))
        yield from ((path, next(reports) if isinstance(each, Report) else each) for path, each in batch)


class Precedents:
    """The history is opened for the first crash. One that fails costs only its matches."""

    def __init__(self, tell: Callable[[str], None], home: "Home | None" = None) -> None:
        self._tell = tell
        self._home = home
        self._is_untried = True
        self._store: Store | None = None
        self._known: dict[object, list[Match]] = {}

    def leads(self, report: Report) -> list["Match"] | None:
        """None if there is no history to ask."""
        try:
            if self._is_untried:
                self._is_untried = False
                self._store = _existing_store(self._home)
            return self._search(self._store, report) if self._store else None
        except KfcError as error:
            self._tell(f"going on without the history: {error}")
            self.close()
            return None

    def close(self) -> None:
        if self._store:
            self._store.close()
        self._store = None

    def _search(self, store: "Store", report: Report) -> list["Match"]:
        from kfc_history.search import find_leads
        from kfc_history.signatures import Query

        # A log may repeat one crash thousands of times.
        key = report.title, hash(tuple(frame.function for frame in report.frames))
        if key not in self._known:
            self._known[key] = find_leads(store, Query.of_reports([report]))[:_LEADS]
        return self._known[key]


def _existing_store(home: "Home | None") -> "Store | None":
    if not (home or may_exist()):
        return None
    from kfc_history.store import existing_store
    from kfc_runtime.home import Home

    return existing_store(home or Home.from_settings())
