"""Tests whose outcomes or ids differ from run to run."""

import json

import pytest

from kfc_schemas.project import EnvironmentChoice, Findings
from kfc_validator.project import steadiness
from tests.project.jobs import kinds
from tests.project.samples import SHELL, SHELL_FIX

CURRENT = EnvironmentChoice(backend="current")
IDLE = {"README": "idle\n"}


def with_case(line):
    return SHELL | {"tests/run.sh": SHELL["tests/run.sh"].replace("exit", f"{line}\nexit")}


def failing_when(tmp_path, condition):
    """`n` is the run's number. Only an unconfined command can keep count."""
    return with_case(f'echo >> {tmp_path}/count; n=$(wc -l < {tmp_path}/count)\ncase_of luck "$(({condition}))" 0')


@pytest.mark.parametrize(
    ("condition", "verdict", "flags"),
    [
        ("n == 5 || n == 7", "plausible", ["flaky-test"]),
        ("n == 5", "plausible", ["flaky-test"]),
        ("n == 5 || n == 9", "noisefix", []),
    ],
    ids=["fails unpatched too", "never again", "only with the patch"],
)
async def test_a_flaky_bystander(job_on, tmp_path, condition, verdict, flags):
    done = await (await job_on(failing_when(tmp_path, condition), "add", environment=CURRENT)).validate(SHELL_FIX)
    assert (done.verdict, kinds(done)) == (verdict, flags), done.reason


@pytest.mark.parametrize("test_ids", [("luck",), ()], ids=["named", "found"])
async def test_a_flaky_target_passes_no_idle_patch(job_on, tmp_path, test_ids):
    job = await job_on(failing_when(tmp_path, "n % 3 == 1"), *test_ids, environment=CURRENT)
    assert (job.baseline.flaky, "luck in 4 of 10 runs" in job.baseline.reason) == (True, True)
    done = await job.validate(IDLE)
    assert (done.verdict, "not in run 3" in done.reason) == ("nonefix", True), done.reason


async def test_a_flaky_target_that_passes_at_first_can_be_shown_fixed(job_on, tmp_path):
    job = await job_on(failing_when(tmp_path, "n % 2 == 0 && n <= 10"), "luck", environment=CURRENT)
    assert "FAIL: luck" in job.baseline.detail
    done = await job.validate(IDLE)
    assert (done.verdict, done.flags, "passed 16 runs" in done.reason) == ("plausible", (), True), done.reason


@pytest.mark.parametrize(("failures", "runs", "needed"), [(4, 4, 3), (2, 2, 5), (5, 10, 16), (2, 10, 33), (1, 30, 571)])
def test_the_runs_that_a_patch_needs(failures, runs, needed):
    findings = Findings(runs=runs, failures={"t": failures})
    assert steadiness.runs_needed(findings, ["t"]) == needed
    assert steadiness.too_rare(findings) == ["t"] * (needed > steadiness.MAX_RUNS)


async def test_a_target_that_never_fails_is_given_six_runs(job_on):
    baseline = (await job_on(SHELL, "mul")).baseline
    assert (baseline.verdict, "already passes" in baseline.reason, len(baseline.evidence.commands)) == (
        "invalid",
        True,
        6,
    )


async def test_each_run_starts_from_the_build_alone(job_on):
    files = with_case("[ -f built ] && mkdir once || case_of fresh 1 0")
    files[".kfc.json"] = json.dumps({"build": [["touch", "built"]], "test": [["sh", "tests/run.sh"]]})
    job = await job_on(files, "add")
    assert (await job.validate(SHELL_FIX)).verdict == "plausible"
    assert (await job.bash("ls built")).output == "built\n"


def tap(*lines):
    return SHELL | {
        "tests/run.sh": "\n".join((". ./calc.sh", 't() { [ "$2" = "$3" ] || printf "not "; echo "ok - $1"; }', *lines))
    }


RANDOM = "$(od -An -N8 -tx8 /dev/urandom | tr -d ' ')"
ADD, MUL = '"$(add 1 2)" 3', '"$(mul 2 3)" 6'
BREAKING = {"calc.sh": "add() { echo 3; }\nmul() { echo 0; }\n"}
IDS = {
    "a bystander's": (tap(f"t add {ADD}", f't "mul[{RANDOM}]" {MUL}'), SHELL_FIX, "plausible"),
    "a broken bystander's": (tap(f"t add {ADD}", f't "mul[{RANDOM}]" {MUL}'), BREAKING, "noisefix"),
    "a failing bystander's": (tap(f"t add {ADD}", f't "at {RANDOM}" 0 1'), SHELL_FIX, "plausible"),
    "the target's": (tap(f't "add[{RANDOM}]" {ADD}', f"t mul {MUL}"), SHELL_FIX, "plausible"),
    "the unfixed target's": (tap(f't "add[{RANDOM}]" {ADD}', f"t mul {MUL}"), IDLE, "nonefix"),
    "in letters": (tap(f"t add {ADD}", f't "$(echo {RANDOM} | tr 0-9 g-p)" {MUL}'), SHELL_FIX, "plausible"),
    "only with the patch": (tap('t "add[$(mul 1 1)]" "$(mul 1 1)" 0', "t one 1 1"), BREAKING, "nonefix"),
    "with details on failure": (tap(f't "add$([ $(add 1 2) = 3 ] || echo : wrong)" {ADD}'), SHELL_FIX, "plausible"),
}


@pytest.mark.parametrize(("files", "edits", "verdict"), IDS.values(), ids=list(IDS))
async def test_an_id_that_changes(job_on, files, edits, verdict):
    done = await (await job_on(files, "add")).validate(edits)
    assert (done.verdict, done.flags) == (verdict, ()), done.reason


async def test_the_limit_on_tests_spares_the_build(job_on):
    files = SHELL | {".kfc.json": json.dumps({"build": [["sleep", "0.4"]], "test": [["sleep", "600"]]})}
    commands = (await job_on(files, "add", test_seconds=0.2)).baseline.evidence.commands
    assert [(run.stage, run.timed_out) for run in commands] == [("build", False), ("target", True)]
