"""Estimates with 95% intervals. The unit is the bug, since the jobs on one bug are not independent."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, sqrt
from statistics import NormalDist, fmean

import numpy as np

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None
    high: float | None
    bugs: int


def pass_at(k: int, jobs: int, successes: int) -> float:
    """The chance that k of the jobs, drawn without replacement, hold a success. It is unbiased for pass@k."""
    return 1 - comb(jobs - successes, k) / comb(jobs, k)


def rate(shares: Sequence[float]) -> Estimate | None:
    """Wilson's interval. Shares between 0 and 1 vary less than coin flips with their mean, so it is conservative."""
    if not shares:
        return None
    n, p = len(shares), fmean(shares)
    centre, spread = p + _Z**2 / (2 * n), _Z * sqrt(p * (1 - p) / n + _Z**2 / (4 * n**2))
    scale = 1 + _Z**2 / n
    return Estimate(p, max((centre - spread) / scale, 0), min((centre + spread) / scale, 1), n)


def difference(changes: Sequence[float]) -> Estimate | None:
    """Of two rates on the same bugs, by Agresti and Min's interval.

    It adds two imagined bugs, so that a few bugs that all agree do not give an interval of no width.
    """
    if not changes:
        return None
    n = len(changes) + 2
    centre = sum(changes) / n
    spread = _Z * sqrt(((sum(change**2 for change in changes) + 1) / n - centre**2) / n)
    return Estimate(fmean(changes), max(centre - spread, -1), min(centre + spread, 1), len(changes))


def mean(values: Sequence[float]) -> Estimate | None:
    """A percentile bootstrap with a fixed seed, so that one log gives one report."""
    if len(values) < 2:
        return Estimate(values[0], None, None, 1) if values else None
    means = np.random.default_rng(0).choice(np.array(values), (_RESAMPLES, len(values))).mean(axis=1)
    low, high = np.quantile(means, [0.025, 0.975])
    return Estimate(fmean(values), float(low), float(high), len(values))
