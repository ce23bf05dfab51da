"""What kmemleak's findings mean for a run. Pure."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from kfc_crash.parser import parse
from kfc_crash.report import Report
from kfc_schemas.evidence import KernelBaseline
from kfc_validator.kernel.observation import Observation

_PREFIX = re.compile(r"^(?:(?:\[[^]\n]*\])+ ?)?(?:kmemleak: )?", re.MULTILINE)
_OTHER_LINES = r"(?:(?!Object ).*\n)*?"
# `dump=` describes whatever lies at an address in any address space. An object that needs no pointer is no leak.
_DESCRIPTION = re.compile(
    rf"^Object ((?:\(percpu\) )?0x.*\n){_OTHER_LINES}(  comm .*\n){_OTHER_LINES}  min_count = [1-9].*\n"
    rf"{_OTHER_LINES}(  backtrace:\n(?: +\S+\+0x.*\n)*)",
    re.MULTILINE,
)


def is_leak(report: Report | None) -> bool:
    return report is not None and report.kind == "memory-leak"


def leaks_in(*texts: str) -> tuple[Report, ...]:
    """The first of each title."""
    found: dict[str, Report] = {}
    for text in texts:
        for report in filter(is_leak, parse(text)):
            found.setdefault(report.title, report)
    return tuple(found.values())


def as_listed(console: str) -> str:
    """The objects that kmemleak has described on the console, in the form of its list of leaks."""
    plain = _PREFIX.sub("", console.replace("\r", ""))
    return "".join(f"unreferenced object {''.join(parts)}" for parts in _DESCRIPTION.findall(plain))


def titles(runs: Iterable[Observation]) -> Counter[str]:
    """In how many of the runs each leak was seen."""
    return Counter(leak.title for run in runs for leak in run.leaks or ())


def unusual(runs: Iterable[Observation], baseline: KernelBaseline) -> set[str]:
    return titles(runs).keys() - set(baseline.usual_leaks or ())


def as_crash(run: Observation, wanted: Collection[str], first: Collection[str] = ()) -> Observation:
    """A clean run becomes a crash if it has one of the `wanted` leaks. One of `first` gives the title, if it can."""
    found = [leak for leak in run.leaks or () if leak.title in wanted]
    if run.outcome != "clean" or not found:
        return run
    leak = next((leak for leak in found if leak.title in first), found[0])
    return replace(run, outcome="crash", title=leak.title, report=leak, by_scan=True)


def of_the_bug(runs: Sequence[Observation], idle: Collection[str], reported: Report | None) -> set[str]:
    """The leaks of an unpatched kernel's runs that a patch must cure. `idle` are those that need no reproducer.

    A crash outranks a leak that nobody has reported, and a leak that only one guest has may be kmemleak's mistake.
    """
    seen = titles(runs)
    named = seen.keys() & set(reported.titles if reported else ())
    if not named and any(run.crashed for run in runs):
        return set()
    return named | {title for title, count in seen.items() if count >= min(2, len(runs)) and title not in idle}
