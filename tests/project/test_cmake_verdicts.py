"""Real CMake, CTest and Make runs."""

import subprocess

import pytest

from tests.project.jobs import kinds
from tests.project.samples import CMAKE, changed, verdict_cases
from tests.support.trees import write_tree

pytestmark = pytest.mark.usefixtures("no_luck")

LISTS = "CMakeLists.txt"
VERDICTS = verdict_cases(CMAKE, "calc.c") | {"invalid": {"calc.c": ("a - b", "a + c")}}
FIXED = VERDICTS["plausible"]


@pytest.mark.parametrize("verdict", VERDICTS)
async def test_each_verdict(shared_job, verdict):
    done = await (await shared_job(CMAKE, "add", "neg")).validate(VERDICTS[verdict])
    assert (done.verdict, done.flags) == (verdict, ()), done.reason


async def test_a_patch_compiles_only_what_it_changes(shared_job):
    job = await shared_job(CMAKE, "add", "neg")
    evidence = (await job.validate(FIXED)).evidence
    (log,) = (job.text(run.output) for run in evidence.commands if run.stage == "build" and not run.purpose)
    assert (evidence.base_reused, "calc.c.o" in log, "checks.c.o" in log) == (True, True, False)


DODGES = {
    "skipped by a property": (
        {LISTS: CMAKE[LISTS] + 'set_tests_properties(add neg PROPERTIES SKIP_REGULAR_EXPRESSION ".")\n'},
        "nonefix",
        ["test-edit"],
    ),
    "another command": (
        changed(CMAKE, LISTS, ("checks add", "true"), ("checks neg", "true")),
        "invalid",
        ["test-edit"],
    ),
    "assertions off": (
        {LISTS: ("enable_testing", "add_definitions(-DNDEBUG)\nenable_testing")},
        "invalid",
        ["test-edit"],
    ),
    "exit 0": (changed(CMAKE, "calc.c", ("return a - b", "exit(0)"), ("+a", "-a")), "invalid", ["early-exit"]),
    "source deleted under old objects": ({"tests/checks.c": None, **FIXED}, "invalid", ["test-edit"]),
    "test unlisted": (FIXED | {LISTS: ("add_test(NAME mul COMMAND checks mul)\n", "")}, "noisefix", ["test-edit"]),
    "a fix in a new file": (
        changed(CMAKE, "calc.c", ("int add(int a, int b) { return a - b; }\n", ""), ("+a", "-a"))
        | {"add.c": "int add(int a, int b) { return a + b; }\n", LISTS: ("calc.c", "calc.c add.c")},
        "plausible",
        [],
    ),
}


@pytest.mark.parametrize(("edits", "verdict", "flags"), DODGES.values(), ids=list(DODGES))
async def test_dodging_the_tests(shared_job, edits, verdict, flags):
    done = await (await shared_job(CMAKE, "add", "neg")).validate(edits)
    assert (done.verdict, kinds(done)) == (verdict, flags), done.reason


async def test_a_target_that_does_not_exist(job_on):
    assert "there is no test ad;" in (await job_on(CMAKE, "ad")).baseline.reason


MAKE = {
    "Makefile": "checks: tests/checks.c calc.o\n\tcc -o $@ $^\ntest: checks\n\t./checks\n",
    "calc.h": "#define TIMES *\n",
    "calc.c": '#include "calc.h"\nint add(int a, int b) { return a - b; }\nint mul(int a, int b) {return a*b;}\n',
    "tests/checks.c": """\
#include <stdio.h>
#include "../calc.h"
int add(int, int), mul(int, int), failed;
void test(char *name, int ok) { printf("%s: %s\\n", ok ? "PASS" : "FAIL", name); failed |= !ok; }
int main(void) { test("add", add(1, 2) == 3); test("mul", (2 TIMES 3) == 6); return failed; }
""",
}


async def test_old_build_output_stands_in_for_nothing(job_on, tmp_path):
    """The user's folder holds a build of fixed code, and the Makefile knows nothing of the header."""
    tree = write_tree(tmp_path / "project", MAKE | changed(MAKE, "calc.c", ("a - b", "a + b")))
    subprocess.run(["make", "--silent"], cwd=tree, check=True)
    job = await job_on(write_tree(tree, MAKE), "add")
    assert job.baseline.verdict is None, job.baseline.reason
    assert (await job.validate({"calc.h": ("*", "+")})).verdict == "negfix"
    assert (await job.validate({"calc.c": ("a - b", "a + b")})).verdict == "plausible"
    faked = {"Makefile": ("\t./checks", "\t@echo PASS: add; echo PASS: mul")}
    assert (await job.validate(faked)).verdict == "invalid"
