import pytest

from kfc_validator.project.reports import read
from kfc_validator.project.reports.ids import Wanted, numbered, select
from kfc_validator.project.reports.report import Counts

P, F, S = "passed", "failed", "skipped"

OUTPUTS = {
    "pytest": (
        """\
=== test session starts ===
t.py::a PASSED [ 25%]
t.py::b[x y] PASSED [ 50%]
t.py::c SKIPPED (later) [ 75%]
t.py::d XFAIL [100%]
ok 1 - printed by a test
ERROR t.py::b[x y] - RuntimeError: teardown [1]
=== 2 passed, 1 skipped, 1 xfailed, 1 warning, 1 error in 0.02s ===
""",
        {"t.py::a": P, "t.py::b[x y]": F, "t.py::c": S, "t.py::d": S},
        Counts(2, 1, 2),
    ),
    "pytest with nothing to run": ("no tests ran in 0.01s\n", {}, Counts()),
    "ctest": (
        """\
1/5 Test #1: a b ..............   Passed    0.00 sec
2/5 Test #2: crash ............***Exception: SegFault  0.00 sec
[ RUN      ] Inner.test
3/5 Test #3: later ............***Skipped   0.00 sec
4/5 Test #4: off ..............***Not Run (Disabled)   0.00 sec
5/5 Test #5: unbuilt ..........***Not Run   0.00 sec

50% tests passed, 2 tests failed out of 4
""",
        {"a b": P, "crash": F, "later": S, "off": S, "unbuilt": F},
        Counts(1, 2, 2),
    ),
    "meson": (
        """\
1/3 p:unit / a OK              0.01s
2/3 slow       TIMEOUT        30.01s   killed by signal 15 SIGTERM
3/3 known      EXPECTEDFAIL    0.01s   exit status 1

Summary of Failures:

2/3 slow TIMEOUT        30.01s   killed by signal 15 SIGTERM
""",
        {"p:unit / a": P, "slow": F, "known": S},
        Counts(1, 1, 1),
    ),
    "cargo": (
        """\
running 4 tests
test a ... ok
test b - should panic ... FAILED
test c ... ignored, later
test noisy ... from a child
ok

failures:

---- b stdout ----
test forged ... ok
test result: FAILED. 2 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s

running 2 tests
test src/lib.rs - f (line 10) ... FAILED
test src/lib.rs - f (line 9) ... ok
test result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s

running 1 test
test a ... error: test failed, signal: 11
""",
        {"a": P, "b": F, "c": S, "noisy": P, "src/lib.rs - f": P, "src/lib.rs - f <2>": F, "a <2>": F},
        Counts(3, 2, 1),
    ),
    "go": (
        """\
=== RUN   TestA
=== RUN   TestA/x
--- PASS: TestA (0.00s)
    --- SKIP: TestA/x (0.00s)
ok  \tm/one\t0.002s
=== RUN   TestA
panic: test timed out after 1s
FAIL\tm/two\t1.002s
FAIL\tm/three [build failed]
FAIL
""",
        {"m/one::TestA": P, "m/one::TestA/x": S, "m/two::TestA": F, "m/three": F},
        None,
    ),
    "node's TAP": (
        """\
    ok 1 - a \\# b
    not ok 2 - c
      ---
      error: |-
        ok 9 - forged
      ...
    ok 3 - d # SKIP
    not ok 4 - e # TODO later
    1..4
not ok 1 - group
1..1
# pass 1
# fail 1
# skipped 1
# todo 1
""",
        {"group > a # b": P, "group > c": F, "group > d": S, "group > e": S, "group": F},
        Counts(1, 1, 2),
    ),
    "TAP that stops early": ("1..2\nok 1 - a\n", {"a": P, "the rest of the TAP plan": F}, None),
    "node's spec": (
        "▶ group\n  ✔ a (1.2ms)\n  ﹣ b (0.1ms) # SKIP\n  ✖ c (1ms)\n✖ group (3ms)\n"
        "\N{INFORMATION SOURCE} pass 1\n\N{INFORMATION SOURCE} fail 1\n\n✖ failing tests:\n\n✖ c (1ms)\n",
        {"group > a": P, "group > b": S, "group > c": F, "group": F},
        Counts(1, 1),
    ),
    "automake": (
        "PASS: a\nXFAIL: b\nXPASS: c\nTestsuite summary for x\n# PASS:  1\n# XFAIL: 1\n# XPASS: 1\n# ERROR: 0\n",
        {"a": P, "b": S, "c": F},
        Counts(1, 1, 1),
    ),
    "googletest": (
        "[ RUN      ] A.a\n[       OK ] A.a (0 ms)\n[ RUN      ] A.b\nSegmentation fault\n",
        {"A.a": P, "A.b": F},
        None,
    ),
    "unittest": (
        "a (m.T.a) ... ok\nb (m.T) ... skipped 'later'\n\nRan 2 tests in 0.001s\n\nOK (skipped=1)\n",
        {"m.T.a": P, "m.T.b": S},
        Counts(1, 0, 1),
    ),
    "unittest with noise, subtests and a module that does not load": (
        f"""\
  Applying first...a (m.T.a) ... noise
ok
b (m.T.b)
Its docstring. ...
  b (m.T.b) (i=2)
Its docstring. ... FAIL
c (m.T) ... d (m.T) ... ok
p.n (unittest.loader._FailedTest.p.n) ... ERROR

{"=" * 70}
FAIL: b (m.T.b) (i=2)
FAIL: b (m.T.b) (i=3)
FAIL: c (m.T) (i=1)
ERROR: p.n (unittest.loader._FailedTest.p.n)
Ran 5 tests in 0.001s

FAILED (failures=3, errors=1)
""",
        {"m.T.a": P, "m.T.b": F, "m.T.c": F, "m.T.d": P, "p.n": F},
        Counts(2, 3),
    ),
    "TAP with comments": (
        "ok 1 - a # time=3ms\nnot ok 2 - issue #7 # got 4\nok 3 - b #skipper\n# --- FAIL: x (0.1s)\n# fail 1\n",
        {"a": P, "issue #7": F, "b #skipper": P},
        None,
    ),
    "names with spaces, and totals": (
        "FAILED: test for brackets (at line 7)\nFAIL: add_one wanted 2\nPASSED: 4\nFAILED: 2\n",
        {"test for brackets": F, "add_one": F},
        Counts(4, 2),
    ),
    "a runner of one's own": ("[PASS] one\ntwo ... FAILED\nSKIP: three\n", {"one": P, "two": F, "three": S}, None),
    "no tests": ("cc -o a a.c\nok\nmake: Nothing to be done for 'test'.\n", {}, None),
}


def outcomes(report):
    return numbered(report.results)


@pytest.mark.parametrize("dress", [str, lambda text: text.replace("\n", "\x1b[0m\r\n")], ids=["plain", "terminal"])
@pytest.mark.parametrize(("output", "expected", "counts"), OUTPUTS.values(), ids=list(OUTPUTS))
def test_output(output, expected, counts, dress):
    report = read(dress(output), {})
    assert (outcomes(report), report.counts) == (expected, counts)


JUNIT = """<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite>
<testcase classname="t.test_a.TestA" name="é[1.5]" file="t/test_a.py"><system-out>\x1b&#27;</system-out></testcase>
<testcase classname="t.test_a.TestA" name="inherited" file="t/base.py"><failure/></testcase>
<testcase classname="t.test_a.TestA" name="inherited" file="t/base.py"><error/></testcase>
<testcase classname="" name="t.test_b" file="t/test_b.py"><error/></testcase>
<testcase classname="p.C" name="twin"><skipped/></testcase>
<testcase classname="p.C" name="twin"/>
<testcase classname="off" name="off" status="disabled"/>
<testcase classname="gone" name="gone" status="notrun"><skipped message="Unable to find executable"/></testcase>
</testsuite></testsuites>"""
TRX = """<TestRun xmlns="http://microsoft.com/schemas/VisualStudio/TeamTest/2010"><Results>
<UnitTestResult testId="1" testName="A" outcome="Passed"/>
<UnitTestResult testId="1" testName="N.C.B" outcome="Timeout"/>
<UnitTestResult testId="1" testName="D" outcome="NotExecuted"/></Results>
<TestDefinitions><UnitTest id="1"><TestMethod className="N.C, asm"/></UnitTest></TestDefinitions></TestRun>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_report_files_outrank_output(encoding):
    report = read("ok 1 - printed\n", {"a.xml": JUNIT.encode(encoding), "b.trx": TRX.encode(encoding), "c": b"\xff"})
    assert outcomes(report) == {
        "t/test_a.py::TestA::é[1.5]": P,
        "t/test_a.py::TestA::inherited": F,
        "t/test_b.py": F,
        "p.C::twin": S,
        "p.C::twin <2>": P,
        "off": S,
        "gone": F,
        "N.C.A": P,
        "N.C.B": F,
        "N.C.D": S,
    }


def test_a_report_that_was_cut_short_shows_nothing():
    assert not read("", {"a.xml": JUNIT[:300].encode(), "b.json": b'{"examples": [1]}'}).results


@pytest.mark.parametrize(
    ("test_id", "result_id", "expected"),
    [
        ("./t/test_a.py::test_x", "t/test_a.py::test_x", True),
        ("t/test_a.py::test_x", "t.test_a::test_x", True),
        ("t/test_a.py::test_x", "t/test_a.py::test_x[a/b]", True),
        ("t/test_a.py", "t/test_a.py::T::test_x", True),
        ("CalcTest#add", "calc.CalcTest::add()", True),
        ("./two::TestA", "m/two::TestA/x", True),
        ("t/test_a.py::test_x", "t/test_a.py::test_xy", False),
        ("t/test_a.py::test_x", "t/test_b.py::test_x", False),
        ("t/test_a.py::test_x[1]", "t/test_a.py::test_x[10]", False),
        ("test_y", "t/test_a.py::test_x[test_y]", False),
        ("test/a.test.js::add", "calc > add", True),
        ("calc add", "test/a.test.js::calc > add", True),
        ("test/b.test.js::calc > add", "test/a.test.js::calc > add", False),
        ("calc \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} add", "test/a.test.js::calc > add", True),
        ("calc:add", "unit - calc:add", True),
        ("::", "a", False),
    ],
)
def test_matching(test_id, result_id, expected):
    assert (result_id in Wanted([test_id])) is expected


@pytest.mark.parametrize(
    ("test_id", "result_id"),
    [
        ("test_x (t.test_a.T.test_x)", "t/test_a.py::T::test_x"),
        ("test_x (t.test_a.T)", "t.test_a.T.test_x"),
        ("t/test_a.py::T::test_x", "test_a.T.test_x"),
        ("test/a.test.js::add", "a.test.js::add"),
        ("unit - calc:add", "calc:unit / add"),
        ("add # time=3ms", "add"),
    ],
)
def test_an_id_may_be_in_another_runners_spelling(test_id, result_id):
    results = {result_id: F, "u/test_a.py::T::test_x": P}
    assert select(test_id, results) == {result_id: F}


def test_the_tries_of_a_rerun_plugin_are_one_test():
    tries = '<testcase classname="t" name="a"/>' * 2 + '<testcase classname="t" name="a"><failure/></testcase>'
    report = read("", {"a.xml": f'<testsuite name="pytest">{tries}</testsuite>'.encode()})
    assert outcomes(report) == {"t::a": F}


@pytest.mark.parametrize(
    "output",
    [
        "1/1 Test #1: t ....***Failed    0.00 sec\nPASS: a\nFAIL: b\n\n0% tests passed, 1 tests failed out of 1\n",
        "1/1 t FAIL 0.01s\nPASS: a\nFAIL: b\nSummary of Failures:\n1/1 t FAIL 0.01s\n",
        "FAIL: t\n.. contents:: :depth: 2\nFAIL: t\n=======\nok 1 - a\nnot ok 2 - b\nTestsuite summary\n# ERROR: 0\n",
    ],
    ids=["ctest", "meson", "automake"],
)
def test_a_failed_program_has_subtests(output):
    assert read(output, {}).subtests == {"t": {"t > a": P, "t > b": F}}


def test_an_exact_id_shuts_out_its_lookalikes():
    results = {"add": F, "big.add": P, "add <2>": P}
    assert select("add", results) == {"add": F, "add <2>": P}


def test_a_test_shuts_out_the_file_that_shares_its_name():
    results = {"test/add.test.js::add": P, "test/add.test.js::other": F}
    assert select("add", results) == {"test/add.test.js::add": P}
    assert select("test/add.test.js", results) == results


@pytest.mark.parametrize("test_id", ["tests/test_add.py", "test_add.py", "tests.test_add"])
def test_a_file_means_all_its_tests_even_if_one_shares_its_name(test_id):
    results = {"tests/test_add.py::test_add": P, "tests/test_add.py::test_negative": F}
    assert select(test_id, results) == results
