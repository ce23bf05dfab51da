"""How often targets must run, before and after a patch, to tell a fix from luck. No I/O."""

from collections.abc import Iterable

from kfc_schemas.project import Findings
from kfc_validator.kernel import statistics

MAX_RUNS = 200
MIN_UNSTEADY_RUNS = 16
"""Once a target is known to be flaky, a few more runs make a lucky pass far rarer than the test alone would."""
RUNS_ON_TRUST = 5
"""With no baseline. A target that fails half of the time gets through these once in 32 tries."""

# These take 3 and 5 patched runs. No split of fewer than seven runs is significant.
_STEADY_RUNS = 4
_STEADY_RUNS_OF_A_HANG = 2


def wants_more(findings: Findings, *, hangs: bool) -> bool:
    """Whether the unpatched targets should run once more."""
    steady = _STEADY_RUNS_OF_A_HANG if hangs else _STEADY_RUNS
    return any(
        findings.runs < steady if failures == findings.runs else statistics.more_baseline_runs(failures, findings.runs)
        for failures in findings.failures.values()
    )


def runs_needed(before: Findings, targets: Iterable[str]) -> int:
    """Patched runs in which all of these must pass."""
    counts = {before.failures.get(name, before.runs) for name in targets}
    least = MIN_UNSTEADY_RUNS if any(0 < failures < before.runs for failures in counts) else 1
    return max([least, *(statistics.runs_needed(failures, before.runs) or 1 for failures in counts)])


def unsteady(findings: Findings) -> list[str]:
    return [name for name, failures in findings.failures.items() if 0 < failures < findings.runs]


def too_rare(findings: Findings) -> list[str]:
    return [name for name in unsteady(findings) if runs_needed(findings, [name]) > MAX_RUNS]
