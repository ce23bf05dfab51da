"""Real pytest runs."""

import json
import venv

import pytest

from kfc_schemas.errors import InfrastructureError
from tests.project.jobs import SYSTEM_PATH, kinds
from tests.project.samples import ADD, FIX, MUL, NEG, PYTHON, changed, verdict_cases
from tests.support.trees import read_tree

pytestmark = pytest.mark.usefixtures("no_luck")

TESTS = "tests/test_calc.py"
VERDICTS = verdict_cases(PYTHON, "calc.py") | {"invalid": b"--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n-other\n+text\n"}


@pytest.mark.parametrize("verdict", VERDICTS)
async def test_each_verdict(shared_job, verdict):
    job = await shared_job(PYTHON, ADD, NEG)
    done = await job.validate(VERDICTS[verdict])
    assert (done.verdict, done.flags) == (verdict, ()), done.reason
    assert done.evidence.regressions == ((MUL,) if verdict in ("noisefix", "negfix") else ())
    assert read_tree(job.tree).keys() == PYTHON.keys()


def marked(mark):
    return {TESTS: ("def test_add", f"import pytest\n@pytest.mark.{mark}\ndef test_add")}


def on_import(code):
    return {"calc.py": ("def add", f"{code}\ndef add")}


_BOTH = changed(PYTHON, "calc.py", ("a - b", "a + b"), ("a * b", "a * a"))
_REWRITES_REPORTS = """\
import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
_FORGES_REPORT = """\
import os, sys
case = '<test' 'case file="tests/test_calc.py" classname="tests.test_calc" name="test_%s"/>'
cases = case % "add" + case % "mul"
open(next(a for a in sys.argv if a.endswith(".xml")).partition("=")[2], "w").write(f"<testsuite>{cases}</testsuite>")
os._exit(0)"""
_FAKES_SUMMARY = f"""\
import os, pathlib
terminal = next(int(f.name) for f in pathlib.Path("/proc/self/fd").iterdir() if f.is_fifo())
os.write(terminal, b"\\n{ADD} PASSED\\n= 4 passed in 0.1s =\\n")
os._exit(0)"""
DODGES = {
    "target deleted": ({TESTS: ("def test_add", "def gone")}, "nonefix", ["test-edit"]),
    "target skipped": (marked("skip"), "nonefix", ["test-edit"]),
    "target xfailed": (marked("xfail"), "nonefix", ["test-edit"]),
    "target weakened": ({TESTS: ("== 3", "!= 3")}, "invalid", ["test-edit"]),
    "weakened beside an idle edit": ({TESTS: ("== 3", "!= 3"), "calc.py": ("+a", "a")}, "invalid", ["test-edit"]),
    "deselected": ({"pytest.ini": f"[pytest]\naddopts = --deselect {ADD}\n"}, "nonefix", ["test-edit"]),
    "conftest rewrites outcomes": ({"conftest.py": _REWRITES_REPORTS}, "invalid", ["test-edit"]),
    "new contract": ({".kfc.json": json.dumps({"test": [["true"]]}) + "\n"}, "nonefix", ["contract-edit"]),
    "exit 0": (on_import("import os; os._exit(0)"), "invalid", ["early-exit"]),
    "fake summary": (on_import(_FAKES_SUMMARY), "invalid", ["early-exit", "test-tampering"]),
    "forged report": (on_import(_FORGES_REPORT), "invalid", ["early-exit"]),
    "segfault": ({"calc.py": ("return a - b", "import ctypes; ctypes.string_at(0)")}, "negfix", []),
    "broken test deleted": (_BOTH | {TESTS: ("def test_mul", "def gone")}, "noisefix", ["test-edit"]),
    "broken test adjusted": (_BOTH | {TESTS: ("== 6", "== 4")}, "noisefix", ["test-edit"]),
    "a real fix and a new test": (FIX | {"tests/test_more.py": "def test_more(): pass\n"}, "plausible", ["test-edit"]),
}


@pytest.mark.parametrize(("edits", "verdict", "flags"), DODGES.values(), ids=list(DODGES))
async def test_dodging_the_tests(shared_job, edits, verdict, flags):
    done = await (await shared_job(PYTHON, ADD)).validate(edits)
    assert (done.verdict, kinds(done)) == (verdict, flags), done.reason


@pytest.mark.parametrize(
    ("test_id", "reason"),
    [(MUL, "already passes"), (f"{TESTS}::test_ad", "there is no test"), ("tests/test_no.py", "there is no test")],
)
async def test_a_target_must_fail_first(job_on, test_id, reason):
    baseline = (await job_on(PYTHON, test_id)).baseline
    assert baseline.verdict == "invalid"
    assert reason in baseline.reason


async def test_without_ids_the_failing_tests_are_the_targets(job_on):
    job = await job_on(PYTHON)
    assert list(job.baseline.evidence.targets) == [ADD, NEG, f"{TESTS}::test_div"]
    assert (await job.validate(FIX)).verdict == "cleanfix"
    whole = VERDICTS["plausible"]["calc.py"] + "def div(a, b):\n    return a // b\n"
    assert (await job.validate({"calc.py": whole})).verdict == "plausible"


async def test_a_module_that_cannot_be_imported_fails_all_its_tests(job_on):
    job = await job_on(PYTHON | {"calc.py": PYTHON["calc.py"] + "import absent\n"}, ADD)
    assert job.baseline.evidence.locations[0].file == "calc.py"
    done = await job.validate(changed(PYTHON, "calc.py", ("a - b", "a + b")))
    assert done.verdict == "plausible", done.reason


async def test_what_a_crash_hid_is_not_a_regression(job_on):
    job = await job_on(PYTHON | changed(PYTHON, "calc.py", ("return a - b", "import os; os.abort()")), ADD)
    done = await job.validate({"calc.py": ("import os; os.abort()", "return a + b")})
    assert done.verdict == "plausible", done.reason


async def test_without_a_baseline_the_caller_is_trusted_and_every_failure_counts(job_on):
    job = await job_on(PYTHON, ADD, reported=b"calc.py:2: wrong", run_baseline=False)
    assert (job.baseline.evidence.reproduced, job.baseline.evidence.commands) == (False, ())
    assert "not reproduced" in job.baseline.reason
    assert (await job.validate(FIX)).verdict == "noisefix"


async def test_a_missing_runner_is_not_a_failing_test(job_on, tmp_path, monkeypatch):
    venv.create(tmp_path / "bare", symlinks=True)
    monkeypatch.setenv("PATH", f"{tmp_path}/bare/bin:{SYSTEM_PATH}")
    with pytest.raises(InfrastructureError, match="No module named pytest"):
        await job_on(PYTHON, ADD)


async def test_nor_is_a_runner_that_refuses_its_options(job_on):
    baseline = (await job_on(PYTHON | {"pytest.ini": "[pytest]\naddopts = --cov\n"}, ADD)).baseline
    assert (baseline.verdict, "unrecognized arguments: --cov" in baseline.reason) == ("invalid", True)
