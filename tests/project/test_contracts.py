"""Projects that give their own commands."""

import json

import pytest

from kfc_schemas.errors import BadInput
from kfc_validator.project.contract import plan_of
from tests.project.jobs import kinds
from tests.project.samples import ADD, FIX, PYTHON, SHELL
from tests.support.trees import write_tree

pytestmark = pytest.mark.usefixtures("no_luck")


def contract(**content):
    return {".kfc.json": json.dumps({"schema_version": 2, **content})}


BAD = {
    "leaves the project": (contract(test=[{"command": ["x"], "cwd": "a/../.."}]), "inside the project"),
    "absolute folder": (contract(test=[{"command": ["x"], "cwd": "/etc"}]), "inside the project"),
    "shell text": (contract(test=["make check"]), "list of arguments"),
    "no command": (contract(test=[[]]), "test.0.command"),
    "bad pattern": (contract(test=[{"command": ["x"], "evidence_pattern": "("}]), "not a regular expression"),
    "idle pattern": (contract(test=[{"command": ["x"], "evidence_pattern": ".*"}]), "empty output"),
    "misspelt": (contract(test=[["x"]], regression_tests=[["y"]]), "regression_tests is not one of"),
    "later version": (contract(schema_version=3), "schema_version"),
    "no tests": (contract(build=[["make"]]), "none could be discovered"),
    "not JSON": ({".kfc.json": "{"}, "not valid JSON"),
    "UTF-16 with no mark": ({".kfc.json": "{}".encode("utf-16-le")}, "no byte order mark"),
    "nothing": ({"README": ""}, "cannot tell how"),
}


@pytest.mark.parametrize(("files", "message"), BAD.values(), ids=list(BAD))
def test_a_bad_contract_is_named(tmp_path, files, message):
    with pytest.raises(BadInput, match=message):
        plan_of(write_tree(tmp_path, files))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_legacy_list_serves_as_both(tmp_path, encoding):
    text = json.dumps({"test": [["ctest", "-R", "{test_id}", "-V"]]}, indent=1).replace("\n", "\r\n")
    plan, name = plan_of(write_tree(tmp_path, {".debugging-framework.json": text.encode(encoding)}))
    assert name == ".debugging-framework.json"
    assert (plan.target_test[0].argv, plan.regression_test[0].argv) == (
        ("ctest", "-R", "{test_id}", "-V"),
        ("ctest", "-V"),
    )


async def test_plain_pytest_commands_give_each_tests_result(job_on):
    job = await job_on(PYTHON | contract(test=[["python3", "-m", "pytest", "-qx", "{test_id}"]]), ADD)
    assert (await job.validate(FIX)).verdict == "plausible"


def script(text, **step):
    return {"state": "bad\n", "tests/run.sh": text} | contract(
        test=[{"command": ["sh", "tests/run.sh", "{test_id}"], **step}]
    )


GOOD = {"state": "good\n"}
_JUNIT = "<testsuite><testcase name='t'>%s</testcase></testsuite>"
_CHECK = "grep -q good state || exit 1\n"
CASES = {
    "evidence": (script(_CHECK + "echo ran 1", evidence_pattern=r"^ran \d"), GOOD, "plausible"),
    "no evidence": (script(_CHECK), GOOD, "invalid"),
    "evidence missing": (script(_CHECK + "echo quiet", evidence_pattern="ran"), GOOD, "invalid"),
    "failure pattern": (
        script(_CHECK + "echo ran oops", evidence_pattern="ran", failure_pattern="oops"),
        GOOD,
        "nonefix",
    ),
    "exit 0 against the summary": (script(_CHECK + "echo '= 1 failed in 0.1s ='"), GOOD, "nonefix"),
    "exit 1 against the summary": (script("echo '= 1 passed in 0.1s ='; exit 1"), GOOD, "nonefix"),
    "sanitizer": (script(_CHECK + "echo PASS: t; echo 'a.c:1:2: runtime error: shift'"), GOOD, "negfix"),
    "report": (script(_CHECK + f'echo "{_JUNIT % ""}" > out.xml'), GOOD, "plausible"),
    "old report": (script(_CHECK) | {"out.xml": _JUNIT % ""}, GOOD, "invalid"),
    "report in the patch": (script(_CHECK), GOOD | {"out.xml": _JUNIT % "" + "\n"}, "invalid"),
    "runner replaced": (script(_CHECK, evidence_pattern="ran"), {"tests/run.sh": "echo ran\n"}, "invalid"),
    "suite that stays dark": (
        script('[ -n "$1" ] || exit 1\n' + _CHECK + "echo ran", evidence_pattern="ran"),
        GOOD,
        "invalid",
    ),
}


@pytest.mark.parametrize(("files", "edits", "verdict"), CASES.values(), ids=list(CASES))
async def test_a_pass_needs_evidence(job_on, files, edits, verdict):
    done = await (await job_on(files, "t")).validate(edits)
    assert done.verdict == verdict, done.reason


async def test_a_hang_is_a_failure(job_on):
    job = await job_on(script("echo PASS: t; sleep 600"), "t", command_seconds=0.2)
    assert (await job.validate(GOOD)).verdict == "nonefix"


async def test_a_test_id_is_one_argument(job_on):
    test_id = "a b; $(touch x) {reports} 'q'"
    job = await job_on(script('printf "<%s>" "$@"; exit 1'), test_id)
    assert job.baseline.detail == f"<{test_id}>"


async def test_a_patch_cannot_choose_its_plan(job_on):
    done = await (await job_on(SHELL, "add")).validate({".kfc.json": '{"test": [["echo", "PASS: add"]]}\n'})
    assert (done.verdict, kinds(done)) == ("nonefix", ["contract-edit"])


async def test_a_build_that_works_only_once_starts_afresh(job_on):
    files = SHELL | {"a.c": "\n"} | contract(system="cmake", setup=[["mkdir", "out"]], test=[["sh", "tests/run.sh"]])
    done = await (await job_on(files, "add")).validate({"a.c": "int a;\n"})
    assert (done.verdict, done.evidence.base_reused) == ("nonefix", False)
