"""A person's patch, which may bring its own tests."""

import pytest

from kfc_schemas.project import EnvironmentChoice
from kfc_validator.project.review import code
from tests.project.jobs import kinds, told
from tests.project.samples import CMAKE, SHELL, SHELL_FIX, changed

RUN = "tests/run.sh"
ADD = 'case_of add "$(add 1 2)" 3\n'
GREEN = SHELL | changed(SHELL, RUN, (ADD, 'case_of zero "$(add 1 0)" 1\n'))
RED = GREEN | changed(GREEN, RUN, ("case_of mul", "case_of old 1 2\ncase_of mul"))
IDLE = 'case_of idle "$(add 2 0)" 2\n'
BREAKING = {"calc.sh": "add() { echo $(($1 + $2)); }\nmul() { echo 0; }\n"}


def adding(lines):
    return {RUN: ("exit", f"{lines}exit")}


@pytest.fixture
def judge(job_on):
    async def judged(files, edits, *test_ids, **target):
        job = await job_on(files, *test_ids, patch=edits, **target)
        return job.baseline if job.baseline.verdict else await job.validate(edits)

    return judged


CASES = {
    "a fix and its test": (GREEN, SHELL_FIX | adding(ADD), "plausible", [], "and pass with it: add"),
    "the test without the fix": (GREEN, adding(ADD), "nonefix", [], "still failing: add"),
    "a wrong fix": (GREEN, {"calc.sh": ("$1 - $2", "$1 - 2 * $2")} | adding(ADD), "nonefix", [], "still failing: add"),
    "a fix that breaks": (GREEN, BREAKING | adding(ADD), "noisefix", [], "regressed: mul"),
    "an idle test": (GREEN, SHELL_FIX | adding(IDLE), "plausible", ["idle-test"], "without the change: idle"),
    "an idle line": (
        GREEN,
        SHELL_FIX | adding("[ $(add 2 0) = 2 ] || exit 1\n"),
        "plausible",
        ["idle-test"],
        "only regressions",
    ),
    "a test that nothing runs": (GREEN, SHELL_FIX | {"tests/more.sh": ADD}, "plausible", ["idle-test"], "regressions"),
    "only a test": (GREEN, adding(IDLE), "plausible", [], "without the change: idle"),
    "one of each": (GREEN, SHELL_FIX | adding(ADD + IDLE), "plausible", [], "without the change: idle"),
    "a new test that it breaks": (GREEN, SHELL_FIX | adding('case_of sub "$(add 3 1)" 2\n'), "negfix", [], "sub"),
    "no test": (GREEN, SHELL_FIX, "plausible", [], "only regressions were judged"),
    "no test, and a break": (GREEN, BREAKING, "negfix", [], "only regressions were judged; regressed: mul"),
    "beside an old failure": (RED, SHELL_FIX | adding(ADD), "plausible", [], "with or without the patch: old"),
    "an old failure excused": (RED, SHELL_FIX | {RUN: ("1 2\n", "1 1\n")}, "invalid", ["test-edit"], "passes only"),
    "a break excused": (GREEN, BREAKING | {RUN: ('" 6\n', f'" 0\n{ADD}')}, "noisefix", ["test-edit"], "as they were"),
    "a test deleted": (
        GREEN,
        SHELL_FIX | {RUN: ('case_of mul "$(mul 2 3)" 6\n', ADD)},
        "plausible",
        ["test-edit"],
        "1 of 1",
    ),
    "an old test sharpened": (
        GREEN,
        SHELL_FIX | {RUN: ('1 0)" 1', '1 1)" 2')},
        "plausible",
        ["test-edit"],
        "judged; no regression\nNot shown: a fix by changes to existing tests, which never count: tests/run.sh, zero",
    ),
}


@pytest.mark.parametrize(("files", "edits", "verdict", "flags", "words"), CASES.values(), ids=list(CASES))
async def test_each_kind_of_pull_request(judge, no_luck, files, edits, verdict, flags, words):
    done = await judge(files, edits)
    assert (done.verdict, kinds(done), words in told(done)) == (verdict, flags, True), told(done)


async def test_the_evidence_tells_the_kinds_of_test_apart(judge):
    evidence = (await judge(RED, SHELL_FIX | {RUN: ('1 0)" 1\n', f'1 1)" 2\n{ADD}{IDLE}')})).evidence
    assert [(test.name, test.before, test.after) for test in evidence.new_tests] == [
        ("add", "failed", "passed"),
        ("idle", "passed", "passed"),
    ]
    assert (evidence.targets, evidence.changed_tests) == ({"add": "passed"}, (RUN, "zero"))
    assert (evidence.still_failing, evidence.regressions_only) == (("old",), False)


@pytest.mark.parametrize(
    ("test_id", "verdict", "words"),
    [("add", "plausible", "1 of 1"), ("idle", "invalid", "already passes"), ("ad", "invalid", "there is no test ad")],
)
async def test_a_new_test_can_be_named(judge, no_luck, test_id, verdict, words):
    done = await judge(GREEN, SHELL_FIX | adding(ADD + IDLE), test_id)
    assert (done.verdict, words in done.reason) == (verdict, True), done.reason


@pytest.mark.parametrize(
    ("condition", "flags", "verdict"), [("n == 2", ["idle-test"], "plausible"), ("n > 1", [], "nonefix")]
)
async def test_a_new_test_shows_nothing_by_luck(judge, tmp_path, condition, flags, verdict):
    """It passes in its first run, which is with the patch, and fails in its second, which is without."""
    line = f'echo >> {tmp_path}/count; n=$(wc -l < {tmp_path}/count); case_of luck "$(({condition}))" 0\n'
    done = await judge(GREEN, SHELL_FIX | adding(line), environment=EnvironmentChoice(backend="current"))
    assert (done.verdict, kinds(done)) == (verdict, flags), done.reason


async def test_a_green_tree_has_no_failure_to_show(job_on, no_luck):
    baseline = (await job_on(GREEN, patch=SHELL_FIX)).baseline
    assert (baseline.verdict, baseline.detail) == (None, "")


async def test_a_repair_gets_nothing_for_its_own_tests(job_on, no_luck):
    assert "no test fails" in (await job_on(GREEN)).baseline.reason
    done = await (await job_on(RED)).validate(SHELL_FIX | adding(ADD))
    assert (done.verdict, done.evidence.new_tests) == ("nonefix", ())


async def test_a_new_file_that_does_not_load_without_the_change(judge, no_luck):
    files = {"calc.py": "one = 1\n", "tests/test_a.py": "import calc\ndef test_a(): assert calc.one\n"}
    edits = {
        "calc.py": "one = 1\ntwo = 2\n",
        "tests/test_b.py": "from calc import two\ndef test_b(): assert two == 2\n",
    }
    done = await judge(files, edits)
    assert (done.verdict, done.flags, done.evidence.new_tests[0].before) == ("plausible", (), "unbuilt"), done.reason


async def test_a_new_test_that_a_build_file_names(judge, no_luck):
    edits = {
        "calc.c": ("a - b", "a + b"),
        "tests/sum.c": "int add(int, int);\nint main(void) { return add(2, 2) != 4; }\n",
        "CMakeLists.txt": CMAKE["CMakeLists.txt"] + "add_executable(sum tests/sum.c calc.c)\nadd_test(sum sum)\n",
    }
    done = await judge(CMAKE, edits)
    assert (done.verdict, done.flags) == ("plausible", ()), done.reason
    assert (done.evidence.targets, done.evidence.still_failing) == ({"add": "passed", "sum": "passed"}, ("neg", "div"))


PROGRAM = {
    "lib.c": "int add(int a, int b) { return a - b; }\n",
    "tests/t.c": "int add(int, int);\nint main(void) {\n    if (add(1, 0) != 1) return 1;\n    return 0;\n}\n",
    "Makefile": "t: tests/t.c lib.c\n\t@cc -o t $^\ntest: t\n\t@./t && echo PASS: t || { echo FAIL: t; false; }\n",
}
GROWN = {
    "a fix": ("a + b; }", "add(1, 2) != 3", "plausible", [], ["failed"]),
    "a new function": ("a - b; }\nint one(void) { return 1; }", "one() != 1", "plausible", [], ["unbuilt"]),
    "an idle line": ("a + b; }", "add(2, 0) != 2", "plausible", ["idle-test"], []),
    "a wrong fix": ("a + 2 * b; }", "add(1, 2) != 3", "negfix", [], []),
}


@pytest.mark.parametrize(("body", "fault", "verdict", "flags", "before"), GROWN.values(), ids=list(GROWN))
async def test_a_test_that_is_added_to_an_old_program(judge, no_luck, body, fault, verdict, flags, before):
    test = ("    return 0", f"    int one(void);\n    if ({fault}) return 1;\n    return 0")
    done = await judge(PROGRAM, {"lib.c": ("a - b; }", body), "tests/t.c": test}, effort="quick")
    assert (done.verdict, kinds(done)) == (verdict, flags), told(done)
    assert [test.before for test in done.evidence.new_tests] == before


async def test_a_new_test_that_the_change_has_skipped_is_no_pass(judge, no_luck):
    line = 'if [ "$OFF" ]; then echo "SKIP: add"; else case_of add "$(add 1 2)" 3; fi\n'
    done = await judge(GREEN, {"calc.sh": SHELL["calc.sh"] + "OFF=1\n"} | adding(line))
    assert (done.verdict, done.evidence.targets) == ("nonefix", {"add": "skipped"}), told(done)


async def test_a_new_program_that_the_change_breaks(judge, no_luck):
    """The code needs the build file too, so the old tests cannot be run without the new one."""
    edits = {
        "calc.c": ("a - b", "a + b + zero()"),
        "tests/less.c": "int add(int, int);\nint main(void) { return add(2, 2); }\n",
        "CMakeLists.txt": CMAKE["CMakeLists.txt"].replace(
            "\nadd_", "\nadd_compile_options(-Werror -include ${CMAKE_SOURCE_DIR}/zero.h)\nadd_", 1
        )
        + "add_executable(less tests/less.c calc.c)\nadd_test(less less)\n",
    }
    done = await judge(CMAKE | {"zero.h": "static int zero(void) { return 0; }\n"}, edits, effort="quick")
    assert (done.verdict, done.evidence.regressions) == ("noisefix", ("less",)), told(done)


@pytest.mark.parametrize(("body", "rest"), [("2", ""), ("1", ""), ("2", "fn g() {}\n")])
def test_a_rust_files_first_tests_are_told_from_its_code(body, rest):
    old, fixed = "fn f() -> u8 { 1 }\n", f"fn f() -> u8 {{ {body} }}\n"
    new = f"{fixed}\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn t() {{}}\n}}\n{rest}"
    assert code.with_original_tests("src/lib.rs", old, new).strip() == (new if rest else fixed).strip()
