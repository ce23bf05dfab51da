"""How often targets must run, before and after a patch, to tell a fix from luck. No I/O."""

from collections.abc import Collection

from kfc_schemas.project import Findings
from kfc_validator.kernel import statistics

MAX_RUNS = 200
MIN_UNSTEADY_RUNS = 16
"""Once a target is known to be flaky, a few more runs make a lucky pass far rarer than the test alone would."""
RUNS_ON_TRUST = 5
"""With no baseline, or for a hang. A target that fails half of the time gets through these once in 32 tries."""

STEADY_RUNS, RUNS_AFTER_STEADY = 4, 3
"""No split of fewer than seven runs is significant."""


def wants_more(findings: Findings, *, hangs: bool) -> bool:
    """Whether the unpatched targets should run once more. A hang costs its whole time limit, and is believed."""
    if hangs and findings.runs == 1:
        return False
    return any(
        findings.runs < STEADY_RUNS
        if failures == findings.runs
        else statistics.more_baseline_runs(failures, findings.runs)
        for failures in findings.failures.values()
    )


def runs_needed(before: Findings, targets: Collection[str]) -> int:
    """Patched runs in which all of these must pass."""
    if before.runs == 1:
        return RUNS_ON_TRUST if targets else 1
    counts = {before.failures.get(name, before.runs) for name in targets}
    least = MIN_UNSTEADY_RUNS if any(0 < failures < before.runs for failures in counts) else 1
    return max([least, *(statistics.runs_needed(failures, before.runs) or 1 for failures in counts)])


def unsteady(findings: Findings) -> list[str]:
    return [name for name, failures in findings.failures.items() if 0 < failures < findings.runs]


def too_rare(findings: Findings) -> list[str]:
    return [name for name in unsteady(findings) if runs_needed(findings, [name]) > MAX_RUNS]
