"""Time as a guest has had it. A busy or suspended host must not shorten a watch, nor make a slow guest look hung."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from kfc_schemas.errors import InfrastructureError

_LONGEST_STEP = 1.0
"""If we were not run for longer than this, the guest may not have been either."""
_TOLERABLE_SLOWDOWN = 4


@dataclass(frozen=True)
class Sample:
    at: float
    cpu_seconds: float
    wants_cpu: bool


def credit(before: Sample, after: Sample) -> float:
    """An idle guest gets the time that passed; one that was waiting to run, only the processor time that it got."""
    passed = min(after.at - before.at, _LONGEST_STEP)
    if before.wants_cpu and after.wants_cpu:
        return min(passed, after.cpu_seconds - before.cpu_seconds)
    return passed


class GuestClock:
    """Counts only while it is read often."""

    def __init__(self, pid: int) -> None:
        self._process = Path(f"/proc/{pid}")
        self._last = self._sample()
        self._began = self._last.at
        self.seconds = 0.0

    @property
    def cpu_seconds(self) -> float:
        return self._last.cpu_seconds

    def require_fair_share(self) -> None:
        """Before a delay is blamed on the kernel: a starved guest spends what time it gets on its timer interrupts."""
        if self._last.at - self._began > _TOLERABLE_SLOWDOWN * self.seconds:
            raise InfrastructureError("this machine is too busy to tell a hung guest from a slow one")

    def advance(self) -> None:
        sample = self._sample()
        self.seconds += max(credit(self._last, sample), 0)
        self._last = sample

    def _sample(self) -> Sample:
        try:
            user, system = _status(self._process)[11:13]
            wants_cpu = any(_status(thread)[0] in b"RDTt" for thread in (self._process / "task").iterdir())
        except OSError:
            return Sample(time.monotonic(), 0, wants_cpu=False)
        return Sample(time.monotonic(), (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), wants_cpu)


def _status(task: Path) -> list[bytes]:
    try:
        return (task / "stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        if task.parent.name != "task":
            raise
        return [b"X"]
