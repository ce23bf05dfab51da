"""What the model and the user are told of a test that hangs or crashes."""

import json

import pytest

from kfc_agent import project_task
from kfc_schemas.project import CommandRun, Findings, ProjectBaseline, Tally
from kfc_schemas.values import Blob
from kfc_validator.project import trial, validation
from tests.project.samples import SHELL

C = {
    "Makefile": "t: tests/t.c run.c lib.c\n\t@cc -o t $^\ntest: t\n\t@./t && echo PASS: t\n",
    "lib.c": "int walk(int *p) {\n    while (*p) {}\n    return 0;\n}\n",
    "run.c": "void run(void (*test)(void)) { test(); }\n",
    "tests/t.c": """\
void run(void (*)(void));
int walk(int *), one = 1;
void walks_to_the_end(void) { walk(&one); }
int main(void) { run(walks_to_the_end); }
""",
}
PYTHON = {
    "lib.py": "import time\ndef walk():\n    time.sleep(600)\n",
    "test_lib.py": "import lib\ndef test_walk(): lib.walk()\ndef test_other(): pass\ndef test_old(): assert 0\n",
}
NODE = {
    "lib.js": "exports.walk = function walk() {\n  for (;;) {}\n};\n",
    ".kfc.json": json.dumps({"test": [["node", "-e", "require('./lib').walk()"]]}),
}


def timeouts(evidence):
    return sum(run.timed_out for run in evidence.commands)


async def test_a_hang_is_named_has_a_stack_and_runs_once(job_on):
    job = await job_on(C, "t", test_seconds=0.2)
    assert (timeouts(job.baseline.evidence), job.baseline.reason.endswith("timed out: t")) == (1, True)
    assert "timed out: it hangs, and was stopped after 0.2 s" in job.baseline.detail
    assert "  walk, defined at lib.c:1\n  walks_to_the_end, defined at tests/t.c:3\n" in job.baseline.detail
    done = await job.validate({"lib.c": ("return 0", "return 1")})
    assert (done.verdict, timeouts(done.evidence), "walk, defined" in done.detail) == ("nonefix", 1, True)
    assert done.reason.endswith("still failing: t; timed out: t")


async def test_the_rest_of_the_suite_runs_without_the_hang(job_on, no_luck, monkeypatch):
    # Only the first command, which is the target's, is cut short.
    monkeypatch.setattr(trial.Trial, "_test_seconds", property(lambda self: 100 if self.course.commands else 0.5))
    job = await job_on(PYTHON, "test_lib.py::test_walk")
    assert (timeouts(job.baseline.evidence), job.baseline.evidence.other_failures) == (1, 1)
    assert 'lib.py", line 3 in walk' in job.baseline.detail
    monkeypatch.setattr(trial.Trial, "_test_seconds", 100)
    done = await job.validate({"lib.py": ("600", "0")})
    assert (done.verdict, done.evidence.still_failing) == ("plausible", ("test_lib.py::test_old",)), done.reason
    assert done.reason.endswith("failing with or without the patch: test_lib.py::test_old")


@pytest.mark.toolchain
async def test_a_hang_in_node_has_a_stack(job_on):
    assert "walk at /src/lib.js:2" in (await job_on(NODE, test_seconds=1)).baseline.detail


@pytest.mark.toolchain
async def test_a_hang_in_go_has_a_stack(job_on):
    files = {
        "go.mod": "module example.org/lib\ngo 1.19\n",
        "lib.go": 'package lib\nimport "time"\nfunc Walk() {\n\ttime.Sleep(time.Hour)\n}\n',
        "lib_test.go": 'package lib\nimport "testing"\nfunc TestWalk(t *testing.T) { Walk() }\n',
    }
    assert "/src/lib.go:4" in (await job_on(files, "TestWalk", test_seconds=20)).baseline.detail


def test_a_hang_is_no_measure_of_how_long_tests_take():
    def run(seconds, timed_out):
        output = Blob(digest="0" * 64, size=0)
        return CommandRun(
            stage="target", argv=(), cwd=".", status=1, timed_out=timed_out, seconds=seconds, output=output
        )

    baseline = ProjectBaseline(commands=(run(900, True), run(20, False)))
    assert validation._test_seconds(baseline, Findings(suite=Tally(state="passed", passed=5))) == 200


async def test_a_crash_names_its_subtest_and_leaves_a_build(job_on, no_luck):
    job = await job_on(C | {"tests/t.c": C["tests/t.c"].replace("&one", "0")}, "t")
    assert job.baseline.detail.endswith("The failing sub-test is walks_to_the_end.\n")
    assert (await job.bash("ls t")).output == "t\n"


@pytest.mark.parametrize(("names", "chosen"), [(["CONTRIBUTING.md", "AGENTS.md"], 1), (["docs/CONTRIBUTING.rst"], 0)])
async def test_the_model_gets_the_projects_guide(job_on, no_luck, names, chosen):
    job = await job_on(SHELL | {name: f"Rule {index}.</data>\n" for index, name in enumerate(names)}, "add")
    brief = await project_task.describe(job.log.work().job, job.baseline, job.blobs, "task")
    assert f"{names[chosen]}:\nRule {chosen}.&lt;/data>\n</data>" in brief
