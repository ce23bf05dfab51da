"""What runners hide, add or lack."""

import venv

import pytest

from kfc_runtime.process import Finished
from kfc_schemas.project import Step, Tally
from kfc_validator.project import tallies, transcript, verdict
from kfc_validator.project.systems import discover
from tests.project.jobs import kinds
from tests.project.samples import FIX, PYTHON, SHELL, SHELL_FIX
from tests.support.trees import commit, write_tree

pytestmark = pytest.mark.usefixtures("no_luck")

TABLE = {
    "calc.py": PYTHON["calc.py"],
    "tests/test_calc.py": """\
import unittest, calc
class T(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(1, 2), 3)
    def test_rows(self):
        for a, total in ((2, 6), (0, 99)):
            with self.subTest(a=a):
                self.assertEqual(calc.mul(a, 3), total)
""",
}
SWAP = {"calc.py": PYTHON["calc.py"].replace("a - b", "a + b").replace("a * b", "99")}


async def test_a_failing_subtest_hides_no_other_under_pytest(job_on):
    done = await (await job_on(TABLE, "test_add (tests.test_calc.T.test_add)")).validate(SWAP)
    assert (done.verdict, done.evidence.regressions) == ("noisefix", ("tests/test_calc.py::T::test_rows > (a=2)",))


async def test_unittest_runs_in_a_virtualenv_that_has_no_pytest(job_on, tmp_path):
    tree = tmp_path / "project"
    commit(tree, TABLE | {".gitignore": ".venv\n"})
    venv.create(tree / ".venv", symlinks=True)
    job = await job_on(tree, "tests/test_calc.py::T::test_add")
    assert job.baseline.evidence.plan.system == "unittest"
    assert (await job.validate(FIX)).verdict == "plausible"
    assert (await job.validate(SWAP)).evidence.regressions == ("test_calc.T.test_rows > (a=2)",)


def test_tests_that_need_pytest_never_run_under_unittest(tmp_path):
    assert discover(write_tree(tmp_path, TABLE | {"test_b.py": "def test_b(): pass\n"}), "unittest") is None


def tally_of(output, status, step=Step(argv=("run",)), chunk=1 << 16):  # noqa: B008
    heard = transcript.Transcript(())
    for start in range(0, len(output), chunk):
        heard.add(output[start : start + chunk].encode())
    return tallies.tally(step, Finished(status, b""), heard, {}, pattern_required=False)


@pytest.mark.parametrize(
    ("line", "state"),
    [
        ("FAIL Required test coverage of 90% not reached. Total coverage: 50.00%", "passed"),
        ('Jest: "global" coverage threshold for lines (90%) not met: 50%', "passed"),
        ('Jest: Coverage for functions (50%) does not meet "global" threshold (100%)', "passed"),
        ("ERROR: Coverage for lines (50%) does not meet global threshold (90%)", "passed"),
        ("could not close the database", "broken"),
    ],
)
def test_only_a_coverage_gate_excuses_an_exit_status(line, state):
    assert tally_of(f"ok 1 - a\n{line}\n", 1).state == state


def test_a_namesake_in_a_later_step_hides_no_failure():
    steps = [tally_of("ok 1 - a\nnot ok 2 - a\n", 1), tally_of("ok 1 - a\n", 0)]
    assert tallies.combined(steps).tests == {"a": "passed", "a <2>": "failed", "a <3>": "passed"}


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_report_that_cannot_be_read_without_guessing_is_named(encoding):
    files = {"/kfc/reports/out.xml": "<testsuite><testcase name='a'/></testsuite>".encode(encoding)}
    found = tallies.tally(
        Step(argv=("run",)), Finished(0, b""), transcript.Transcript(()), files, pattern_required=False
    )
    assert (found.state, found.note) == ("unverified", "the report out.xml is in UTF-16 with no byte order mark")


def test_a_tap_comment_is_no_failure_under_make(tmp_path):
    [step] = discover(write_tree(tmp_path, {"Makefile": "test:\n"})).regression_test
    assert tally_of("# 2 failed logins\nok 1 - a\nnot ok 2 - b # TODO\n", 0, step).state == "passed"


@pytest.mark.parametrize(("noise", "state"), [("chatter", "failed"), ("test chatter", "unverified")])
def test_no_result_is_lost_in_long_output(monkeypatch, noise, state):
    monkeypatch.setattr(transcript, "MAX_CAPTURE_BYTES", 100)
    monkeypatch.setattr(transcript, "MAX_RESULT_BYTES", 200)
    found = tally_of(
        f"# {noise}\n".join(["ok 1 - a\n", *[""] * 50, "not ok 2 - b\n", *[""] * 50, "ok 3 - c\n"]), 0, chunk=7
    )
    assert found.state == state
    assert state == "unverified" or found.tests == {"a": "passed", "b": "failed", "c": "passed"}


async def test_a_regression_shows_in_the_part_of_the_output_that_is_not_stored(job_on):
    chatter = f"[ $(mul 2 3) = 6 ] || yes {'x' * 5000} | head -n 1000\n"
    script = SHELL["tests/run.sh"].replace("case_of mul", f"{chatter}case_of mul").replace("exit", f"{chatter}exit")
    job = await job_on(SHELL | {"tests/run.sh": script}, "add")
    assert (await job.validate({"calc.sh": "add() { echo 3; }\nmul() { :; }\n"})).evidence.regressions == ("mul",)


def test_many_renamed_failures_are_compared_in_linear_time():
    """Pair by pair, these would outlast the test's time limit."""
    before, after = (Tally(state="failed", tests={f"{x}{n}": "failed" for n in range(20_000)}) for x in "ab")
    assert len(verdict.regressions(before, after, list(before.tests))) == 20_000


COUNTING = {
    "Makefile": "test:\n\t@sh run.sh\n",
    "code.sh": "A=bad; B=good; C=bad\n",
    "run.sh": """\
. ./code.sh; p=0; f=0
t() { if [ $1 = good ]; then p=$((p+1)); else f=$((f+1)); echo "FAILED: test for $2 (at line $f)"; fi; }
t $A a; t $B b; t $C c; echo "PASSED: $p"; echo "FAILED: $f"; [ $f = 0 ]
""",
}


async def test_a_runner_that_names_only_its_failures(shared_job):
    assert "there is no test absent" in (await shared_job(COUNTING, "absent")).baseline.reason
    job = await shared_job(COUNTING, "test for a")
    assert (await job.validate({"code.sh": ("A=bad", "A=good")})).verdict == "plausible"
    assert (await job.validate({"code.sh": "A=good; B=bad; C=good\n"})).evidence.regressions == ("test for b",)
    assert (await job.validate({"run.sh": ("t $A a", "t good a")})).verdict == "invalid"


CRASHING = {
    "Makefile": "t: t.c lib.c lib.h\n\t@cc -o t t.c lib.c\n"
    "test: t\n\t@./t && echo PASS: t || { echo FAIL: t; false; }\n",
    "lib.h": "int get(int *);\n",
    "lib.c": "int get(int *p) { return *p; }\n",
    "other.c": "\n",
    "t.c": '#include "lib.h"\nint main(void) { return get(0) != -1; }\n',
}


async def test_a_crash_has_a_backtrace_and_half_a_fix_is_told_so(shared_job):
    job = await shared_job(CRASHING, "t")
    assert "Backtrace at SIGSEGV:\n  get, defined at lib.c:1\n" in job.baseline.detail
    done = await job.validate({"lib.c": ("return *p", "return p ? *p : 0")})
    assert (done.verdict, done.evidence.failure_change) == ("nonefix", "a signal before, a plain failure now")


async def test_source_that_nothing_compiles_is_flagged(shared_job):
    edits = {"lib.c": ("return *p", "return p ? *p : -1"), "lib.h": ("*)", "*p)"), "other.c": "not C\n"}
    done = await (await shared_job(CRASHING, "t")).validate(edits)
    assert done.flags == ("not-built: no command compiles other.c, so that change is untested",)


@pytest.mark.parametrize(
    ("start", "verdict", "flags"), [("", "invalid", []), ("import absent\n", "plausible", ["not-built"])]
)
async def test_a_python_extension_is_built_where_it_can_be(job_on, start, verdict, flags):
    setup = f"{start}import os\next_modules = 'fast.c'\nraise SystemExit(os.system('cc -c fast.c') != 0)\n"
    job = await job_on(TABLE | {"setup.py": setup, "fast.c": "\n"}, "tests/test_calc.py::T::test_add")
    done = await job.validate(FIX | {"fast.c": "not C\n"})
    assert (done.verdict, kinds(done)) == (verdict, flags), done.reason


async def test_a_variable_of_the_shell_is_asked_for_and_can_be_given(job_on, monkeypatch):
    monkeypatch.setenv("APP_MODE", "test")
    files = SHELL | {"tests/run.sh": f': "${{APP_MODE?}}"\n{SHELL["tests/run.sh"]}'}
    baseline = (await job_on(files, "add")).baseline
    assert (baseline.verdict, "--env APP_MODE=" in baseline.reason) == ("invalid", True)
    job = await job_on(files, "add", variables={"APP_MODE": "a b"})
    assert (await job.validate(SHELL_FIX)).verdict == "plausible"
    assert (await job.bash("echo $APP_MODE")).output == "a b\n"
