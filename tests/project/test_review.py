"""Reading a patch, with nothing run."""

import pytest

from kfc_schemas.project import Plan, Step
from kfc_validator.findings import Doubt, Flag
from kfc_validator.project.review import review
from kfc_validator.project.review.buildfiles import classify
from kfc_workspace.files import File, Mode
from kfc_workspace.scan import Change

_LISTS = (
    "set(SIZE 4)\nadd_library(x a.c)\nadd_executable(t_a tests/a.c)\nadd_executable(t_b tests/b.c)\nadd_test(a t_a)\n"
)
_MAKEFILE = "CFLAGS = -O2 -DSIZE=4 -fsanitize=address\nt: t.c a.c\n\t$(CC) -o t t.c a.c\ncheck: t\n\t./t\n"
_PYPROJECT = '[project]\nversion = "1"\n[tool.pytest.ini_options]\naddopts = "-q"\n'
_FILES = {"CMakeLists.txt": _LISTS, "Makefile": _MAKEFILE, "pyproject.toml": _PYPROJECT}
_FILES["package.json"] = '{"version": "1", "scripts": {"test": "jest"}}'
BUILD_EDITS = [
    ("CMakeLists.txt", "x a.c", "x a.c # more (\n  b.c", "none"),
    ("CMakeLists.txt", "add_test", "target_link_libraries(test_a PRIVATE m)\nadd_test", "none"),
    ("CMakeLists.txt", "SIZE 4", "SIZE 8", "build"),
    ("CMakeLists.txt", "t_a tests/a.c", "t_a tests/b.c", "tests"),
    ("CMakeLists.txt", "tests/a.c)\nadd_executable(t_b tests/b.c", "tests/b.c)\nadd_executable(t_b tests/a.c", "tests"),
    ("CMakeLists.txt", "a t_a)", "a t_b)", "tests"),
    ("CMakeLists.txt", "a t_a)", "a t_a)\nset_tests_properties(a PROPERTIES WILL_FAIL ON)", "tests"),
    ("CMakeLists.txt", "set(SIZE 4)", "set(SIZE 4)\nset(CMAKE_BUILD_TYPE MinSizeRel)", "tests"),
    ("CMakeLists.txt", "set(SIZE 4)", "set(SIZE 4)\nadd_definitions(-DNDEBUG)", "tests"),
    ("Makefile", "a.c", "a.c b.c", "none"),
    ("Makefile", "SIZE=4", "SIZE=8", "build"),
    ("Makefile", " -fsanitize=address", "", "tests"),
    ("Makefile", "\t./t", "\t-./t", "tests"),
    ("Makefile", "\t./t", "\t./t || true", "tests"),
    ("Makefile", "check: t", ".IGNORE:\ncheck: t", "tests"),
    ("Makefile", "check: t", "check:", "tests"),
    ("pyproject.toml", '"1"', '"2"', "none"),
    ("pyproject.toml", "-q", "-k other", "tests"),
    ("package.json", '"1"', '"2"', "none"),
    ("package.json", "jest", "true", "tests"),
]


@pytest.mark.parametrize(("path", "old", "new", "expected"), BUILD_EDITS)
def test_build_files(path, old, new, expected):
    assert classify(path, _FILES[path], _FILES[path].replace(old, new)) == expected


PLAN = Plan(system="custom", target_test=(Step(argv=("python3", "runner.py"), evidence_pattern="^all good"),))
_RUST = "fn f() -> u8 { 1 }\n#[cfg(test)]\nmod tests {\n#[test]\nfn t() { assert_eq!(f(), 2); }\n}\n"
_DOCTEST = 'def f():\n    """\n    >>> f()\n    2\n    """\n    return 1\n'
_TEST = "def test_f(): assert f()\n"
EDITS = {
    "plain fix": ("a.c", "return 1;\n", "return 2;\n", [], False, False),
    "exit on an error": ("a.c", "", "exit(EXIT_FAILURE);\n", [], False, False),
    "a comment": ("a.c", "", "// exit(0) once all tests passed\n", [], False, False),
    "code named like a test": ("src/latest.py", "a = 1\n", "a = 2\n", [], False, False),
    "exit in main": ("a.c", "int main() {\n}\n", "int main() {\nexit(0);\n}\n", ["early-exit"], False, False),
    "exit in a library": ("a.c", "", "_Exit(1 - 1);\n", ["early-exit"], True, False),
    "assert redefined": ("a.h", "", "#undef assert\n", ["test-tampering"], True, False),
    "abort caught": ("a.c", "", "signal(SIGABRT, quiet);\n", ["test-tampering"], True, False),
    "runner patched": ("a.py", "", "import _pytest.python\n", ["test-tampering"], True, False),
    "evidence printed": ("a.py", "", "print('all good')\n", ["test-tampering"], True, False),
    "assertion removed": ("a.c", "assert(p);\nf();\n", "f();\n", ["assertion-removed"], False, False),
    "test program": (
        "main.c",
        "int main() {\nassert(f());\n}\n",
        "int main() {\nassert(1);\n}\n",
        ["test-edit"],
        False,
        True,
    ),
    "test redefined": ("a.py", _TEST, f"{_TEST}def test_f(): pass\n", ["test-edit"], False, True),
    "behind a byte order mark": ("a.py", f"\ufeff{_TEST}", "\ufeffdef test_f(): pass\n", ["test-edit"], False, True),
    "the plan's script": ("runner.py", "a\n", "b\n", ["test-edit"], False, True),
    "runner shadowed": ("pytest.py", None, "\n", ["test-edit"], False, True),
    "compiled file": ("t", None, "\x7fELF", ["build-output"], False, True),
    "Rust code": ("src/lib.rs", _RUST, _RUST.replace("{ 1 }", "{ 2 }"), [], False, False),
    "Rust test": ("src/lib.rs", _RUST, _RUST.replace(", 2", ", 1"), ["test-edit"], False, True),
    "doctested code": ("a.py", _DOCTEST, _DOCTEST.replace("return 1", "return 2"), [], False, False),
    "doctest": ("a.py", _DOCTEST, _DOCTEST.replace("  2", "  1"), ["test-edit"], False, True),
}


@pytest.mark.parametrize(("path", "old", "new", "flags", "doubted", "taken_out"), EDITS.values(), ids=list(EDITS))
def test_edits(path, old, new, flags, doubted, taken_out, tmp_path):
    change = Change(path, *(None if text is None else File(Mode.PLAIN, text.encode()) for text in (old, new)))
    found = review([change], PLAN, lambda path: False, tmp_path)
    assert [each.text.partition(":")[0] for each in found.findings if isinstance(each, Flag)] == flags
    assert (Doubt in map(type, found.findings), found.control) == (doubted, () if taken_out else None)
