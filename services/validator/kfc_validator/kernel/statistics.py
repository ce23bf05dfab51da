"""How many runs, and how long, it takes to tell a fix from luck."""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import count

SIGNIFICANCE = Fraction(1, 20)
MIN_RUNS = 3
MIN_RUN_SECONDS = 5
TIME_MARGIN = 3
BASELINE_SECONDS = 30
PROBES = 2
"""Runs of a longer watch, to see whether it is worth a whole baseline."""

_BASELINE_SIZES = (6, 10, 20, 30)
_CHEAP_RUNS = 35
_LONGER_SECONDS = (100, 360)
_EMULATION_FACTOR = 3


def p_value(crashes: int, baseline_runs: int, clean_runs: int) -> Fraction:
    """One-sided Fisher exact test: the chance that all crashes fall among the baseline's runs if nothing changed."""
    return Fraction(math.comb(baseline_runs, crashes), math.comb(baseline_runs + clean_runs, crashes))


def runs_needed(crashes: int, baseline_runs: int) -> int | None:
    if crashes == 0:
        return None
    return next(runs for runs in count(MIN_RUNS) if p_value(crashes, baseline_runs, runs) < SIGNIFICANCE)


def more_baseline_runs(crashes: int, runs: int) -> int:
    """A bug that fires only sometimes gets a longer baseline, which spares runs for every patch."""
    if runs >= _BASELINE_SIZES[0] and crashes in (0, runs):
        return 0
    if runs >= _BASELINE_SIZES[1] and (runs_needed(crashes, runs) or 0) <= _CHEAP_RUNS:
        return 0
    return next((size - runs for size in _BASELINE_SIZES if size > runs), 0)


def longer_watches(first: float, *, emulated: bool, is_reported: bool, has_ended: bool) -> list[float]:
    """For a reproducer that has shown nothing. With no report to go by, only one that is still at work gets more."""
    tiers = [seconds * (_EMULATION_FACTOR if emulated else 1) for seconds in _LONGER_SECONDS]
    return [seconds for seconds in (tiers if is_reported else [] if has_ended else tiers[:1]) if seconds > first]


def run_seconds(times_to_crash: Sequence[float], watch_seconds: float) -> float:
    """Well past the slowest crash, but no longer than the baseline was watched, unless that was very short."""
    slowest = max(times_to_crash, default=0)
    return max(MIN_RUN_SECONDS, math.ceil(min(TIME_MARGIN * slowest, max(watch_seconds, slowest))))
