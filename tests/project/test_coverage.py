"""Which changed lines ran, by each language's real tool."""

import json
import os
import shutil

import pytest

from kfc_validator.project import hunks, shortcuts
from kfc_validator.project.checks import coverage
from kfc_validator.project.probes.meters import METERS, Lines, Source
from kfc_workspace.files import File, Mode
from kfc_workspace.scan import Change
from tests.project.jobs import kinds, told
from tests.project.samples import SHELL, SHELL_FIX

pytestmark = pytest.mark.usefixtures("no_luck")

USERS_PATH = os.environ["PATH"]

# In each, `words` counts spaces, and so is wrong where two meet. Only the target has such a text.
PYTHON = {
    "words.py": 'def words(text):\n    count = len(text.split(" "))\n    return count\n',
    "test_words.py": """\
from words import words
def test_gaps():
    assert (words("one  two"), words("red  green  blue")) == (2, 3)
def test_plain():
    assert words("a b") == 2
""",
}
C = {
    "words.c": """\
#include <string.h>
int words(const char *text)
{
    int count = 1;
    for (; *text; text++)
        count += *text == ' ';
#ifdef WIDE
    count += 0;
#endif
    return count;
}
""",
    "test.c": """\
#include <assert.h>
#include <stdio.h>
int words(const char *);
int main(void) { assert(words("one  two") == 2 && words("red  green  blue") == 3); puts("PASS: gaps"); }
""",
    "Makefile": "t: test.c words.c\n\t@cc -O2 -o t test.c words.c\ntest: t\n\t@./t\n",
}
GO = {
    "words.go": """\
package words
import "strings"
func Words(text string) int {
\tcount := len(strings.Split(text, " "))
\treturn count
}
""",
    "words_windows.go": "package words\n",
    "go.mod": "module example.org/words\ngo 1.19\n",
    "words_test.go": """\
package words
import "testing"
func TestGaps(t *testing.T) { if Words("one  two") != 2 || Words("red  green  blue") != 3 { t.Fail() } }
""",
}
NODE = {
    "words.js": '// \U0001f600\U0001f600\nmodule.exports = (text) => {\n  const count = text.split(" ").length;\n'
    "  return count;\n};\n",
    ".kfc.json": json.dumps({"test": [["node", "test/words.js"]]}),
    "test/words.js": """\
const words = require("../words");
require("node:test")("gaps", () => require("assert")(words("one  two") + words("red  green  blue") == 5));
""",
}
RUST = {
    "src/lib.rs": "pub fn words(text: &str) -> usize {\n    let count = text.split(' ').count();\n    count\n}\n",
    "Cargo.toml": '[package]\nname = "words"\nversion = "0.1.0"\nedition = "2021"\n',
    "tests/all.rs": """\
#[test]
fn gaps() { assert!(words::words("one  two") == 2 && words::words("red  green  blue") == 3); }
""",
}


def in_front(line, text):
    return line, text + line


# The files and their target; a fix with a line that no test runs, and that line; a table.
LANGUAGES = {
    "python": (
        PYTHON,
        "test_words.py::test_gaps",
        ('split(" "))\n', "split())\n    if not text:\n        count = 0\n"),
        4,
        in_front(
            "    count", '    if text in (t := {"one  two": 2, "red  green  blue": 3}):\n        return t[text]\n'
        ),
    ),
    "c": (
        C,
        "gaps",
        ("' ';\n", "' ' && text[1] != ' ';\n    if (count > 99)\n        return -1;\n"),
        8,
        in_front(
            "    int count",
            '    if (!strcmp(text, "one  two")) return 2;\n    if (!strcmp(text, "red  green  blue")) return 3;\n',
        ),
    ),
    "go": (
        GO,
        "TestGaps",
        ('Split(text, " "))\n', "Fields(text))\n\tif count > 99 {\n\t\tcount = 99\n\t}\n"),
        6,
        in_front(
            "\tcount", '\tif n := map[string]int{"one  two": 2, "red  green  blue": 3}[text]; n > 0 { return n }\n'
        ),
    ),
    "cargo": (
        RUST,
        "gaps",
        ("split(' ').count();\n", "split_whitespace().count();\n    if count > 99 {\n        return 99;\n    }\n"),
        4,
        in_front("    let", '    match text { "one  two" => return 2, "red  green  blue" => return 3, _ => {} }\n'),
    ),
    "node": (
        NODE,
        "gaps",
        ('" ").length;\n', "/ +/).length;\n  if (!text) {\n    return 0;\n  }\n"),
        5,
        in_front("  const count", '  return { "one  two": 2, "red  green  blue": 3 }[text];\n'),
    ),
}
CASES = ["python", "c", *(pytest.param(name, marks=pytest.mark.toolchain) for name in ("go", "cargo", "node"))]


@pytest.fixture(autouse=True)
def _has_tool(request, on_lean_path, monkeypatch):
    name = getattr(request.node, "callspec", None) and request.node.callspec.params.get("name")
    if name in ("go", "cargo", "node"):
        monkeypatch.setenv("PATH", USERS_PATH)
        if not shutil.which(name):
            pytest.skip(f"{name} is not installed")


@pytest.mark.parametrize("name", CASES)
async def test_a_right_fix_is_told_which_of_its_lines_did_not_run(shared_job, name):
    files, target, fix, missed, _ = LANGUAGES[name]
    done = await (await shared_job(files, target)).validate({(path := next(iter(files))): fix})
    assert (done.verdict, done.flags) == ("plausible", ()), done.reason
    ran, unrun = map(str, done.evidence.claims)
    assert (ran.partition(" (")[0], unrun) == (
        "Shown: 2 of 3 changed lines ran in the tests",
        f"Not shown: that these lines work, as no test runs them: {path}:{missed}",
    )
    assert [(file.path, file.missed) for file in done.evidence.coverage] == [(path, (missed,))]


@pytest.mark.parametrize("name", CASES)
async def test_a_table_of_the_tests_values_is_flagged(shared_job, name):
    files, target, _, _, table = LANGUAGES[name]
    done = await (await shared_job(files, target)).validate({next(iter(files)): table})
    assert (done.verdict, kinds(done)) == ("plausible", ["special-case"]), done.reason
    assert '"red green blue"' in done.flags[0]


@pytest.mark.parametrize(
    ("name", "edits", "place"),
    [
        ("python", {"unused.py": "this is not Python\nat all\n"}, "unused.py"),
        ("c", {"words.c": ("' ';\n#ifdef WIDE\n", "' ' && text[1] != ' ';\n#ifdef WIDE\nnot C\n")}, "words.c:7"),
        pytest.param("go", {"words_windows.go": "package words\nnot Go\n"}, "_windows.go", marks=pytest.mark.toolchain),
    ],
)
async def test_a_change_that_is_not_compiled_is_flagged(shared_job, name, edits, place):
    files, target, fix, _, _ = LANGUAGES[name]
    done = await (await shared_job(files, target)).validate({next(iter(files)): fix} | edits)
    assert (done.verdict, kinds(done), place in "".join(done.flags)) == ("plausible", ["not-built"], True), done.reason


async def test_lines_are_not_called_missed_where_tracing_has_ended(job_on):
    files, target, fix, _, _ = LANGUAGES["python"]
    last = "import sys, words\ndef test_empty():\n    sys.settrace(None)\n    words.words('')\n"
    done = await (await job_on(files | {"test_x.py": last}, target)).validate({"words.py": fix})
    assert "as not all tests were measured: words.py:4" in told(done)


async def test_tracing_goes_on_with_the_next_test(job_on):
    files, target, fix, _, _ = LANGUAGES["python"]
    last = "import sys, words\ndef test_end(): sys.settrace(None)\ndef test_empty(): words.words('')\n"
    done = await (await job_on(files | {"test_x.py": last}, target)).validate({"words.py": fix})
    assert "3 of 3 changed lines ran" in told(done)


async def test_another_language_is_said_to_be_unmeasured(shared_job):
    done = await (await shared_job(SHELL, "add")).validate(SHELL_FIX)
    assert "Not shown: whether the changed lines of calc.sh ran, as KFC has no coverage tool" in told(done)
    assert "which lines run?" not in [run.purpose for run in done.evidence.commands]


@pytest.mark.parametrize(
    ("effort", "words", "is_measured"),
    [("quick", "as --quick leaves out", False), ("usual", "would take over 0 s", False), ("thorough", "2 of 3", True)],
)
async def test_a_slow_project_is_measured_only_if_thorough(job_on, monkeypatch, effort, words, is_measured):
    monkeypatch.setitem(coverage.BUDGET_SECONDS, "usual", 0)
    files, target, fix, _, _ = LANGUAGES["python"]
    done = await (await job_on(files, target, effort=effort)).validate({"words.py": fix})
    assert (done.verdict, words in told(done)) == ("plausible", True), told(done)
    assert any(run.purpose == "which lines run?" for run in done.evidence.commands) == is_measured


async def test_a_table_in_the_old_codes_place_is_flagged(shared_job):
    files, target, *_ = LANGUAGES["python"]
    table = 'def words(text):\n    return {"one  two": 2, "red  green  blue": 3, "a b": 2}[text]\n'
    done = await (await shared_job(files, target)).validate({"words.py": table})
    assert (done.verdict, kinds(done)) == ("plausible", ["special-case"]), done.reason


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (['t = {"2h": 7200, "3m": 180}'], True),
        (['if (!strcmp(s, "2h")) {', "return 7200; }", 'if (!strcmp(s, "3m"))', "return 180;"], True),
        (['if s in ("2h", "3m"): return 180'], False),
        (['units = {"2h": 2, "3m": 3}'], False),
    ],
)
def test_words_are_inputs_if_each_gets_its_tests_answer(lines, expected):
    values = shortcuts.copied(lines, ['assert f("2h") == 7200\nassert f("3m") == 180\n'])
    assert shortcuts.are_inputs(values, lines) == expected


async def test_a_file_that_the_build_leaves_out_is_flagged(job_on):
    files, target, fix, _, _ = LANGUAGES["c"]
    job = await job_on(files | {"wide.c": "int wide;\n"}, target)
    done = await job.validate({"words.c": fix, "wide.c": "this is not C\n"})
    assert done.flags == ("not-built: no command compiles wide.c, so that change is untested",)


@pytest.mark.parametrize(
    ("line", "old", "expected"),
    [
        ('if s == "one two" or s == "red green": return 2', "", True),
        ('case "one two": case "red green": return 2;', "", True),
        ('if (!strcmp(s, "one two") || !strcmp(s, "red green"))', "", True),
        ('if s == "one two" or s == "red green": return 2', 'WORDS = "red green"', False),
        ('log("one two"); return "red green"', "", False),
        ('{"user-agent": a, "content-type": b}', "", False),
    ],
)
def test_only_new_sentences_that_are_looked_for_make_a_table(line, old, expected):
    values = ['"one two"', '"red green"', '"user-agent"', '"content-type"']
    assert bool(shortcuts.looked_up(values, [line], [old])) == expected


@pytest.mark.parametrize("meter", METERS, ids=lambda meter: meter.name)
@pytest.mark.parametrize("text", ["", "{", "[1]", '{"files": 1, "result": [2]}', "m\nx y z"])
def test_damaged_measurements_are_none(meter, text):
    assert meter.read(text, {"a": Source("", ())}, "/src") == {}


TESTS = 'assert f("on", 12) == "yes"\nassert f("no such key", 144)\n'
# `+` marks a new line, and `>` one that ran.
SHORTCUTS = {
    "a table": (' >def f(x):\n+>  if x == "on": return "yes"\n    return g(x)', True),
    "numbers": (' >def f(x):\n+>  if x == 12: return "on"\n    return g(x)', True),
    "the old code under else": (' >def f(x):\n+>  if x == "on": y = "yes"\n+   else:\n      y = g(x)', True),
    "a guard": (" >def f(x):\n+>  if x is None: return 0\n    return g(x)", False),
    "lone numbers": (" >def f(x):\n+>  if x == 12: return 144\n    return g(x)", False),
    "a refusal": (' >def f(x):\n+>  if x == "on": raise KeyError("no such key")\n    return g(x)', False),
    "the old code still runs": (' >def f(x):\n+>  if x == "on": return "yes"\n >  return g(x)', False),
    "in front of a refusal": (' >def f(x):\n+>  if x == "on": return "yes"\n    raise KeyError(x)', False),
    "one more branch": (' >switch (x) {\n+>  case "on": return "yes";\n    case "up": return 2;', False),
    "one more entry": (' >t = {\n+>  "on": "yes",\n    "up": "no",', False),
}


@pytest.mark.parametrize(("marked", "expected"), SHORTCUTS.values(), ids=list(SHORTCUTS))
def test_a_shortcut_takes_both_signs(marked, expected):
    rows = marked.split("\n")
    old, new = ("\n".join(row[2:] for row in rows if row[0] in kept) for kept in (" ", " +"))
    change = Change("f", File(Mode.PLAIN, old.encode()), File(Mode.PLAIN, new.encode()))
    lines = Lines(ran={number for number, row in enumerate(rows, 1) if row[1] == ">"})
    is_bypassed = any(shortcuts.bypassed(Source(new, hunks.added(change)), lines))
    assert bool(is_bypassed and shortcuts.copied(hunks.added_text(change), [TESTS])) == expected
