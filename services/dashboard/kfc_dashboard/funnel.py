"""A bisection as a funnel: what each probe has left between the last clean commit and the first that fails."""

from typing import NamedTuple

from kfc_schemas.bisection import Bisection, Probe


class Narrowing(NamedTuple):
    """Places are percentages of the job's commits."""

    probe: Probe
    at: float
    start: float
    end: float


def narrowings(bisection: Bisection) -> list[Narrowing]:
    total = bisection.lines[0].count if bisection.lines else 0
    clean, failing, found = {0}, {total}, []
    for probe in bisection.probes:
        if probe.purpose == "later" and probe.outcome == "good":
            failing = {place for place in failing if place > probe.place} | {total}
        if probe.purpose != "revert" and probe.outcome != "skipped":
            (failing if probe.failures else clean).add(probe.place)
        end = min(failing)
        start = max((place for place in clean if place < end), default=0)
        found.append(Narrowing(probe, *(round(100 * place / total, 2) for place in (probe.place, start, end))))
    return found
