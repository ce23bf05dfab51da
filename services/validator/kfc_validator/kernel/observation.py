"""What was seen of one boot or one run."""

from dataclasses import dataclass
from pathlib import Path

from kfc_bus.service import Blobs
from kfc_crash.report import Report
from kfc_schemas.evidence import Run, RunOutcome


@dataclass(frozen=True)
class Boot:
    console: bytes
    seconds: float
    reports: tuple[Report, ...] = ()
    failure: str | None = None


@dataclass(frozen=True)
class Observation:
    outcome: RunOutcome
    seconds: float = 0.0
    title: str | None = None
    """The crash or hang, or why the program did not run."""
    report: Report | None = None
    exit_status: int | None = None
    console: bytes = b""
    output: bytes = b""
    asleep_in: frozenset[str] = frozenset()
    """The kernel functions in which a program that never exited was sleeping at the end of the watch."""
    dump: Path | None = None
    leaks: tuple[Report, ...] | None = None
    """What kmemleak found afterwards. None if it did not scan."""
    by_scan: bool = False
    """The crash is a leak, or came only while kmemleak scanned."""
    blocks: tuple[int, ...] = ()
    """The kernel's code that ran, if it was recorded."""

    @property
    def crashed(self) -> bool:
        return self.outcome in ("crash", "hang")

    async def stored(self, blobs: Blobs) -> Run:
        return Run(
            outcome=self.outcome,
            seconds=self.seconds,
            title=self.title,
            exit_status=self.exit_status,
            console=await blobs.put(self.console) if self.console else None,
            output=await blobs.put(self.output) if self.output else None,
            leaks=None if self.leaks is None else tuple(leak.title for leak in self.leaks),
        )
