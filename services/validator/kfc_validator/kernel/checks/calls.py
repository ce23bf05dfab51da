"""Comparing what the reproducer's system calls return before and after a patch. `guest/tracer.c` writes the traces."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kfc_crash.parser import parse
from kfc_crash.report import Frame, Report
from kfc_text.showing import readable
from kfc_validator.findings import Finding, Flag
from kfc_validator.kernel.arches import X86_64, Arch
from kfc_validator.kernel.build.kernels import programs_of
from kfc_validator.kernel.leaks import is_leak
from kfc_validator.kernel.neighbours.signatures import MATTERS_OF_TIMING, call_names, error_name
from kfc_validator.kernel.tasks import all_of
from kfc_validator.kernel.trial import Check, Stage, Trial
from kfc_validator.kernel.vm.console import before_report
from kfc_validator.kernel.vm.watch import Errand

REFUSALS = "refusals"
"""Names the claim that the neighbours get through where the reproducer no longer does."""
TRACES = 2
SECONDS = 5
"""Of a trace on the unpatched kernel. A patched one gets twice as long to come as far."""

_LINE = re.compile(r"kfc: call ([0-9a-f]{8}) (\d+) (in|again|ok|\d+)\s*$")
_MAX_FLAGS = 3
_ARM64_ENTRY = "el0_svc"
"""Work on the way out of a call, such as a file's release, has only this on its stack, and no word of which call."""


class Site(NamedTuple):
    """One system call at one place in the program."""

    id: str
    number: int

    def line(self, event: str) -> str:
        return f"kfc: call {self.id} {self.number} {event}"

    def name_on(self, arch: Arch) -> str:
        return f"{name}()" if (name := call_names(arch).get(self.number)) else f"system call {self.number}"


Trace = Mapping[Site, set[str]]


@dataclass(frozen=True)
class Expectation:
    """What the reproducer should still do on a patched kernel."""

    succeeding: tuple[Site, ...] = ()
    crashing: tuple[Site, ...] = ()
    """The crash came in one of these. They may fail, but must be made."""

    @property
    def lines(self) -> list[str]:
        """A trace that holds all of these has nothing more to tell."""
        return [site.line("ok") for site in self.succeeding] + [site.line("in") for site in self.crashing]


class Calls(Check):
    name = "calls"
    stage = Stage.BOOTED

    async def measure(self, base: Trial) -> None:
        program = (await programs_of(base.work)).get("reproducer")
        if program and program.can_be_traced:
            traces = await all_of(base.run(Errand("reproducer", SECONDS, "trace")) for _ in range(TRACES))
            base.evidence["traces"] = tuple([await run.stored(base.work.blobs) for run in traces])

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        consoles = [await patched.work.blobs.get(run.console) for run in patched.baseline.traces if run.console]
        expected = expectation(consoles, patched.crash, patched.arch)
        if not expected.lines:
            return
        errand = Errand("reproducer", 2 * SECONDS, "trace", enough=expected.lines)
        first = await patched.run(errand)
        # A difference must hold in a second guest too.
        if not first.crashed and flags(expected, [first.console], patched.arch):
            consoles = [first.console, (await patched.run(errand)).console]
            patched.refused = {site.number for site in _refusals(expected, _merged(consoles))}
            for text in flags(expected, consoles, patched.arch):
                yield Flag(text, unless=REFUSALS)


def trace_in(console: bytes) -> Trace:
    events: defaultdict[Site, set[str]] = defaultdict(set)
    for line in before_report(console).splitlines():
        if found := _LINE.search(line):
            events[Site(found[1], int(found[2]))].add(found[3])
    return dict(events)


def expectation(consoles: Sequence[bytes], crash: Report | None, arch: Arch = X86_64) -> Expectation:
    """Only what all of the unpatched kernel's traces agree on. `crash` stands in for a trace that has none."""
    each = [_expectation(console, crash, arch) for console in consoles]
    if not each:
        return Expectation()
    return Expectation(
        tuple(site for site in each[0].succeeding if all(site in other.succeeding for other in each)),
        tuple(site for site in each[0].crashing if all(site in other.crashing for other in each)),
    )


def flags(expected: Expectation, consoles: Sequence[bytes], arch: Arch = X86_64) -> tuple[str, ...]:
    if not (events := _merged(consoles)):
        return ()
    found = [
        f"failing-call: the reproducer's {site.name_on(arch)} succeeded before the crash, "
        f"and now fails with {error_name(error)}"
        for site, error in _refusals(expected, events).items()
    ]
    if expected.crashing and not any(events[site] for site in expected.crashing):
        call = expected.crashing[0].name_on(arch)
        found.append(f"unreached-call: the reproducer no longer gets to the {call} that crashed")
    return tuple(dict.fromkeys(found))[:_MAX_FLAGS]


def _merged(consoles: Sequence[bytes]) -> Trace:
    events: defaultdict[Site, set[str]] = defaultdict(set)
    for console in consoles:
        for site, seen in trace_in(console).items():
            events[site] |= seen
    return events


def _refusals(expected: Expectation, events: Trace) -> dict[Site, int]:
    """A single success in any of the patched kernel's traces clears a call."""
    failing = (site for site in expected.succeeding if "ok" not in events[site])
    return {site: min(errors) for site in failing if (errors := _errors(events[site]) - MATTERS_OF_TIMING)}


def _expectation(console: bytes, crash: Report | None, arch: Arch) -> Expectation:
    trace = trace_in(console)
    own = next(iter(parse(readable(console))), None)
    number = _call_in(own or crash, arch)
    # A call that was made once and has returned is not the one that crashed.
    crashing = [
        site
        for site, events in trace.items()
        if site.number == number and (own is None or "again" in events or events == {"in"})
    ]
    if own and number is None and any(frame.function == _ARM64_ENTRY for frame in _own_frames(own)):
        crashing = [site for site, events in trace.items() if events == {"in"}]
    succeeding = [site for site, events in trace.items() if "ok" in events and not _errors(events)]
    # A leak's report names the call that allocated, which has done nothing wrong by succeeding.
    excused = () if is_leak(own or crash) else crashing
    return Expectation(tuple(site for site in succeeding if site not in excused), tuple(crashing))


def _call_in(report: Report | None, arch: Arch) -> int | None:
    """The system call that the crashing task was in."""
    if report is None:
        return None
    if arch.saved_call and (saved := re.search(arch.saved_call, report.text)):
        return int(saved[1], 16)
    handlers = {frame.function.partition("_sys_")[2] for frame in _own_frames(report)}
    return next((number for number, name in call_names(arch).items() if name in handlers), None)


def _own_frames(report: Report) -> Sequence[Frame]:
    return report.stacks[0].frames if report.stacks else ()


def _errors(events: set[str]) -> set[int]:
    return {int(event) for event in events if event.isdigit()}
