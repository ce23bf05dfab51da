"""What a few described runs of the reproducer tell about how to vary it. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from kfc_validator.kernel.neighbours.plans import Call, Change, Results, Run, Site, Variant, line
from kfc_validator.kernel.neighbours.signatures import PLAIN, arguments_of, call_numbers

_OWN_NETWORK_AND_IPC = 0x48000000
_MAX_CALLS = 24
"""The last ones: a fuzzer's program begins with hundreds that only set the stage."""
_SLOW_SET_UP_MS = 300
_FUTEX_COMMAND, _FUTEX_WAKE = 0x7F, 1


def plan(seconds: float, fork: int | None = None) -> list[str]:
    """Twice as it is, and twice in namespaces of its own, for a program that trips over what it has left behind."""
    most = round(1000 * seconds)
    start = [line("k", fork)] if fork else []
    return [*start, line("w", most // 2, most), "r 0", "r 1", line("n", _OWN_NETWORK_AND_IPC), "r 2", "r 3"]


def loop_of(run: Run) -> int | None:
    """The fork with which an endless program starts each round, if it takes long to get there."""
    if run.has_exited or not run.loops or not (fork := run.calls.get(Site(call_numbers()["fork"], run.loops[-1]))):
        return None
    return fork.site.rank if fork.at_ms - next(iter(run.calls.values())).at_ms > _SLOW_SET_UP_MS else None


@dataclass(frozen=True)
class Survey:
    calls: tuple[Call, ...]
    """Those to vary, in the program's order."""
    again: Run
    """Another run's. What differs in it is an address or an id."""
    results: Results
    quiet_ms: int
    most_ms: int
    setting: tuple[str, ...]
    """How each plan begins."""

    @property
    def plain(self) -> Variant:
        return Variant("", (Change("z", self.calls[0].site),))

    def plan(self, lines: Sequence[str], *orders: str, patience: int = 1) -> list[str]:
        return [*orders, *self.setting, line("w", patience * self.quiet_ms, patience * self.most_ms), *lines]


def survey_of(runs: Sequence[Run], fork: int | None = None) -> Survey | None:
    """None if no call can be varied."""
    if not (runs := [run for run in runs if run.is_over]):
        return None
    setting = [line("k", fork)] if fork else []
    first, again = runs[0], runs[:2][-1]
    if len(runs) == 4 and _successes(again) < _successes(first) <= _successes(runs[3]):
        first, again = runs[2:]
        setting.append(line("n", _OWN_NETWORK_AND_IPC))
    calls = [call for call in first.calls.values() if is_worth_varying(call.site.name)]
    if not (calls := [call for call in calls if not _only_waits(call)] or calls):
        return None
    wait = max(first.longest_wait_ms, again.longest_wait_ms)
    most = 4 * wait + 500 if first.has_exited else 2 * wait + 50
    return Survey(tuple(calls[-_MAX_CALLS:]), again, first.results, 3 * wait // 2 + 30, most, tuple(setting))


def _successes(run: Run) -> int:
    return sum(not result.error for result in run.results.values())


def is_worth_varying(name: str) -> bool:
    """Not those that only start, end or name a process."""
    return name in PLAIN or bool(arguments_of(name).strip("-"))


def _only_waits(call: Call) -> bool:
    """As a fuzzer's threads do for one another."""
    return call.site.name == "futex" and call.args[1] & _FUTEX_COMMAND <= _FUTEX_WAKE
