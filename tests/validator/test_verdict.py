import pytest
from msgspec.structs import replace

from kfc_crash.report import Report
from kfc_schemas.evidence import KernelBaseline, Run
from kfc_schemas.spec import RunPolicy
from kfc_validator.findings import Doubt
from kfc_validator.kernel.checks.regression import problem_of
from kfc_validator.kernel.observation import Boot, Observation
from kfc_validator.kernel.statistics import runs_needed
from kfc_validator.kernel.verdict import decide, judge_baseline, judge_boot, planned_runs

UAF = "KASAN: use-after-free Read in foo_read"
WARNING = "WARNING in bar_put"


def report(title, *alt_titles):
    return Report(title=title, kind="test", text=f"the report of {title}", alt_titles=alt_titles)


def crash(title, *alt_titles):
    return Observation("crash", 1, title, report(title, *alt_titles))


def baseline(crashes=6, runs=6, seconds=1, **fields):
    seen = [Run(outcome="crash", seconds=seconds)] * crashes + [Run(outcome="clean", seconds=30)] * (runs - crashes)
    defaults = {"run_seconds": 5, "watch_seconds": 30, "accelerator": "tcg", "build_id": "b", "build_cached": True}
    return KernelBaseline(runs=tuple(seen), runs_needed=runs_needed(crashes, runs), **(defaults | fields))


CLEAN = Observation("clean", 5, exit_status=0)
HANG = Observation("hang", 5, "no answer from the guest")
IDLE = Observation("did-not-run", 0, "it exited with status 2 before it reached main", output=b"unknown flag")

CASES = {
    "fix": (baseline(), [CLEAN] * 3, "fixed", "3 of 3 runs clean, against 6 crashes in 6 unpatched (p = 0.0119)"),
    "two runs are too few, whatever p": (baseline(30, 30), [CLEAN] * 2, "inconclusive", "needs 3 clean runs"),
    "p of exactly 0.05": (baseline(3, 3), [CLEAN] * 3, "inconclusive", "(p = 0.05)"),
    "flaky, three runs": (baseline(2, 10), [CLEAN] * 3, "inconclusive", "2 crashes in 10 unpatched (p = 0.577)"),
    "flaky, one short": (baseline(2, 10), [CLEAN] * 32, "inconclusive", "needs 33 clean runs"),
    "flaky, enough": (baseline(2, 10), [CLEAN] * 33, "fixed", "p = 0.0498"),
    "watched too briefly": (baseline(seconds=9), [CLEAN] * 60, "inconclusive", "shorter than"),
    "crash at the end of an equal watch": (baseline(seconds=5.2, watch_seconds=5), [CLEAN] * 3, "fixed", "3 of 3"),
    "one crash among many": (baseline(), [CLEAN] * 59 + [crash(UAF)], "same-crash", "in 1 of 60 runs"),
    "same bug by another title": (baseline(), [crash("general protection fault", UAF)], "same-crash", "protection"),
    "both crashes": (baseline(), [crash(WARNING), crash(UAF)], "same-crash", UAF),
    "another crash": (baseline(), [CLEAN] * 3 + [crash(WARNING)], "different-crash", WARNING),
    "hang": (baseline(), [CLEAN] * 3 + [HANG], "different-crash", "no answer"),
    "did not start": (baseline(), [CLEAN] * 3 + [IDLE], "did-not-run", "the reproducer did not run"),
}


@pytest.mark.parametrize(("before", "runs", "verdict", "reason"), CASES.values(), ids=list(CASES))
def test_runs(before, runs, verdict, reason):
    judgement = decide(before, [UAF], runs)
    assert judgement.verdict == verdict
    assert reason in judgement.reason


@pytest.mark.parametrize(
    ("regression", "reason"),
    [
        (Observation("clean", exit_status=1), "exits with status 1"),
        (Observation("clean", exit_status=None), "does not end"),
        (Observation("crash", exit_status=0, title=WARNING), "crashes the kernel"),
        (IDLE, "did not run"),
    ],
)
def test_the_regression_program_must_pass(regression, reason):
    assert reason in problem_of(regression)


def test_a_report_outside_the_statistics_still_refutes_a_patch():
    assert decide(baseline(), [UAF], [CLEAN] * 3, [CLEAN, crash(WARNING)]).verdict == "different-crash"
    assert decide(baseline(), [UAF], [CLEAN] * 3, [CLEAN, HANG]).verdict == "fixed"


def test_a_doubt_keeps_clean_runs_from_proving_anything():
    judgement = decide(baseline(), [UAF], [CLEAN] * 60, findings=[Doubt("the patch changes nothing")])
    assert (judgement.verdict, judgement.p_value) == ("inconclusive", None)


@pytest.mark.parametrize(
    ("policy", "runs"), [(RunPolicy(), 33), (RunPolicy(max_runs=3), 3), (RunPolicy(runs=100), 100)]
)
def test_planned_runs(policy, runs):
    assert planned_runs(baseline(2, 10), policy) == runs


@pytest.mark.parametrize(
    ("boot", "verdict"),
    [
        (Boot(b"", 1), None),
        (Boot(b"", 1, (report("WARNING in old_init"),)), None),
        (Boot(b"", 1, (report("WARNING in old_init"), report(WARNING))), "different-crash"),
        (Boot(b"", 1, (report(UAF),)), "same-crash"),
        (Boot(b"last words", 1, failure="no SSH server"), "boot-failed"),
    ],
)
def test_a_patched_kernel_must_boot_as_well_as_the_base(boot, verdict):
    judgement = judge_boot(baseline(boot_warnings=("WARNING in old_init",)), [UAF], boot)
    assert (judgement and judgement.verdict) == verdict


def test_the_baseline_prefers_the_reported_crash_and_remembers_the_others():
    runs = [crash(WARNING), crash(WARNING), crash(UAF), CLEAN]
    finding = judge_baseline(runs, 30, report(UAF))
    assert (finding.verdict, finding.crash.title, finding.alt_titles) == (None, UAF, (WARNING,))
    assert judge_baseline(runs, 30, None).crash.title == WARNING


def test_a_baseline_without_a_crash_ends_the_job():
    assert judge_baseline([CLEAN, IDLE], 30, report(UAF)).verdict == "not-reproduced"
    assert judge_baseline([IDLE, IDLE], 30, None).verdict == "did-not-run"


def test_a_leak_is_called_a_leak():
    title = "memory leak in foo_open"
    leak = Observation("crash", 1, title, Report(title=title, kind="memory-leak", text=""))
    before = replace(baseline(), runs=(Run(outcome="crash", seconds=1, title=title),) * 6)
    assert judge_baseline([leak], 30, None).reason.startswith("1 of 1 runs leaked")
    assert "against 6 leaks" in decide(before, [title], [CLEAN] * 3).reason
    assert decide(before, [title], [leak]).reason.startswith("the same leak")
