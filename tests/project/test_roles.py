"""Telling the tests' files from the code's, whatever they are called."""

import pytest

from kfc_schemas.project import Plan, Step
from kfc_validator.findings import Flag
from kfc_validator.project.review import review
from kfc_workspace.files import File, Mode
from kfc_workspace.scan import Change
from tests.support.trees import write_tree

PLAN = Plan(system="make", regression_test=(Step(argv=("make", "test")),))
CODE = "def lo(a, b):\n    return a\n"
OTHER = "def same(a, b):\n    return a == b\n"
C_CODE = {"lo.c": "int lo(int a) { return a; }\n"}


def with_test(*lines, name="test_all.py"):
    return {"m.py": CODE, name: "\n".join(("import m", *lines, "def test_lo():\n    assert m.lo(1, 2) == 1\n"))}


def made(recipe):
    return {"Makefile": f"all:\ntest: all\n\t{recipe}\n"}


# The edited file comes last.
OF_THE_TESTS = {
    "a file of tests with any name": {"m.py": CODE, "mchecks.py": with_test()["test_all.py"]},
    "a base class": with_test("import base") | {"base.py": "import m, unittest\nclass B(unittest.TestCase): pass\n"},
    "a helper": with_test("from helpers import same") | {"helpers.py": OTHER},
    "a helper that asserts": with_test("import common") | {"common.py": "def check(a):\n    assert a\n"},
    "a helper with a test's name": with_test("import test_utils") | {"test_utils.py": OTHER},
    "a helper whose name the code uses too": with_test() | {"app.py": "import util\n", "pkg/tests/util.py": OTHER},
    "expected values": with_test("import wants") | {"wants.py": "LO = 1\n"},
    "data": with_test("open('rows.csv')") | {"rows.csv": "1,2,1\n"},
    "data with the code's name": with_test("open('m.json')", name="test_m.py") | {"m.json": "1\n"},
    "a folder of data": with_test("glob('samples/*.txt')") | {"samples/a.txt": "1\n"},
    "a helper's data": with_test("import helpers") | {"helpers.py": "open('rows.csv')\n", "rows.csv": "1\n"},
    "a recipe's data": C_CODE | made("./lo | diff - want.txt") | {"want.txt": "1\n"},
    "a recipe's script": made("sh run.sh") | {"code.sh": "", "run.sh": ". ./code.sh\nf && echo PASS || echo FAIL\n"},
    "a test program": C_CODE | made("./t") | {"t.c": "int main(void) { return lo(1) != 1; }\n"},
    "a spec": {"lo.js": "", "lo.spec.js": "it('lo', () => {});\n"},
    "a Go helper": {"a/a.go": "", "a/a_test.go": 'import "x/testutil"\n', "testutil/eq.go": "package testutil\n"},
}
OF_THE_CODE = {
    "the subject": dict(reversed(with_test().items())),
    "named like a spec": with_test("import match_spec") | {"match_spec.py": OTHER},
    "named like a test": with_test("import ab_test") | {"ab_test.py": OTHER},
    "used by the code": with_test() | {"m.py": f"import test_runner\n{CODE}", "test_runner.py": OTHER},
    "in a folder named test": {"app.py": "from p.test.client import get\n", "p/test/client.py": OTHER},
    "in a folder named fixtures": {"app.py": "from fixtures import league\n", "fixtures/league.py": OTHER},
    "a helper of the code": with_test("import helpers") | {"m.py": f"import helpers\n{CODE}", "helpers.py": OTHER},
    "a helper with tests of its own": with_test("import helpers", name="test_helpers.py") | {"helpers.py": OTHER},
    "a helper that holds the target's function": with_test("import helpers") | {"m.py": OTHER, "helpers.py": CODE},
    "all that the tests use": {"test_all.py": "import expected\ndef test_x(): assert 1\n", "expected.py": OTHER},
    "the code's data": with_test("open('rules.json')") | {"m.py": f"open('rules.json')\n{CODE}", "rules.json": "1\n"},
    "beside its tests": {"n.py": OTHER, "m.py": f"import n\n{CODE}def test_lo():\n    assert lo(1, 2)\n"},
    "data that is all there is": made("sh run.sh rules") | {"run.sh": "f && echo PASS || echo FAIL\n", "rules": ""},
    "a script": made("sh healthcheck.sh") | {"healthcheck.sh": "df /\n"},
    "Java's main folder": {"src/main/java/LoadTest.java": "class LoadTest {}\n"},
}


def reviewed(files, root):
    path, text = list(files.items())[-1]
    change = Change(path, File(Mode.PLAIN, text.encode()), File(Mode.PLAIN, f"{text}\n".encode()))
    return review([change], PLAN, lambda path: False, write_tree(root, files), ["test_lo"])


@pytest.mark.parametrize("files", OF_THE_TESTS.values(), ids=list(OF_THE_TESTS))
def test_a_file_of_the_tests_is_taken_out(files, tmp_path):
    found = reviewed(files, tmp_path)
    assert (found.control, found.findings) == ((), (Flag(f"test-edit: {list(files)[-1]} is changed"),))


@pytest.mark.parametrize("files", OF_THE_CODE.values(), ids=list(OF_THE_CODE))
def test_a_file_of_the_code_stays(files, tmp_path):
    found = reviewed(files, tmp_path)
    assert (found.control, found.findings) == (None, ())


def test_a_file_that_may_be_either_is_flagged(tmp_path):
    found = reviewed(with_test("import tools") | {"tools.py": OTHER}, tmp_path)
    assert (found.control, found.findings) == (
        None,
        (Flag("test-edit: tools.py is used only by tests, and may belong to them"),),
    )
