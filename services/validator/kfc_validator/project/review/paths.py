"""Which files are tests, or decide how tests run."""

import posixpath
import re

from kfc_schemas.project import Plan

C_SOURCE = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".inl", ".ipp")

_CODE = (
    *C_SOURCE,
    *(".py", ".pyx", ".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx", ".vue", ".svelte", ".rb", ".php"),
    *(".go", ".rs", ".java", ".kt", ".scala", ".groovy", ".cs", ".fs", ".vb", ".swift", ".m", ".mm", ".cu", ".S"),
    *(".sh", ".bash", ".bats", ".pl", ".pm", ".t", ".lua", ".tcl", ".awk", ".R", ".jl", ".hs", ".ml", ".ex", ".exs"),
    *(".erl", ".zig", ".dart", ".f", ".f90", ".y", ".l", ".s", ".asm"),
)
SURELY_TEST = re.compile(
    r"^(?i:tests?|unit_?-?tests?|testsuite)/|(^|/)(src/test|__tests__|__mocks__|__snapshots__|\w+\.Tests?)/"
    r"|(^|/)(?i:test_?-?data)/|\.(snap|golden|bats)$|_test\.go$"
)
TESTS_FOLDER = re.compile(r"(^|/)(?i:tests|unit_?-?tests?|testsuite)/")
TEST_FOLDER = re.compile(rf"{TESTS_FOLDER.pattern}|(^|/)(?i:test|fixtures)/|^(t|specs?|testing)/")
"""`test`, `spec` and `fixtures` may also be parts of a product."""
_TEST_START = re.compile(r"(^|/)(?i:(unit_?)?tests?([_.-][^/]*)?\.\w+|expected[^/]*)$")
_TEST_END = re.compile(
    r"[_.-](unit)?(tests?|spec)\.\w+$|[a-z\d](Tests?|IT|Spec)\.(java|kt|scala|cs|fs|swift|php|cpp|cc)$"
    r"|(^|/)[^/]*(test|check|verify)[^/]*\.(sh|bash)$|(^|/)(t|checks?|selftests?)\.(c|cc|cpp)$"
)
_HARNESS = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|(site|user)customize(\.py|/.*)|[^/]+\.pth|__pycache__/.*|noxfile\.py)$"
    r"|(^|/)(CTest\w+\.cmake|CMakeCache\.txt|CMake(User)?Presets\.json|DartConfiguration\.tcl|\.rspec|Rakefile)$"
    r"|(^|/)((jest|vitest|karma|ava)\.(config|setup|conf)\.\w+|\.mocharc\.\w+|phpunit[\w.]*|\.npmrc|\.yarnrc[\w.]*)$"
    r"|(^|/)(\.cargo/.*|\.mvn/.*|gradlew|\.bazelrc|\.python-version|[^/]+\.(dist|egg)-info/.*|node_modules/.*)$"
    r"|(^|/)\.kfc-\w+/|(^|/)run_?-?tests?[^/]*$"
    r"|^(src/)?(_?pytest|pluggy|unittest|py)(\.py$|/)"
)
_RUNNERS_OWN = re.compile(r"^(src/)?(_?pytest|pluggy|unittest|py)/")
_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|node|ruby|perl|php")


def is_code(path: str, text: str = "") -> bool:
    return path.endswith(_CODE) or text.startswith("#!")


def is_test(path: str) -> bool:
    """By its name alone, which may mislead."""
    return any(kind.search(path) for kind in (SURELY_TEST, TEST_FOLDER, _TEST_START, _TEST_END))


def only_ends_like_test(path: str) -> bool:
    """As `match_spec.py` and `healthcheck.sh` do."""
    return bool(_TEST_END.search(path)) and not any(k.search(path) for k in (SURELY_TEST, TEST_FOLDER, _TEST_START))


def is_harness(path: str, *, is_new: bool) -> bool:
    """A package named like a test runner is harmless if it is the project itself."""
    return bool(_HARNESS.search(path)) and (is_new or not _RUNNERS_OWN.match(path))


def scripts_of(plan: Plan) -> set[str]:
    """The project's own programs that its test steps start."""
    found = set()
    for step in (*plan.target_test, *plan.regression_test):
        words = [word for word in step.argv if not word.startswith("-")]
        if words and _INTERPRETER.fullmatch(posixpath.basename(words[0])):
            words = words[1:]
        if words and words[0].split():
            script = words[0].split()[0]
            names = (script, f"{script.replace('.', '/')}.py") if "-m" in step.argv else (script,)
            found |= {posixpath.normpath(f"{step.cwd}/{name}") for name in names}
    return found
