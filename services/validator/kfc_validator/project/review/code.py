"""Signs that a change to the code is aimed at the test runner, and not at the bug."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

from kfc_schemas.project import Plan
from kfc_validator.project.review.paths import C_SOURCE

_DOCUMENT = re.compile(r"(?i)\.(md|rst|txt|adoc)$|(^|/)(README|CHANGE\w*|NEWS)$")
_COMMENT = re.compile(r"(?m)^\s*(//|/\*|\* |#(?!\s*(define|undef|include|pragma|if)|!?\[)).*")
_FAILURE_STATUS = r"\s*(-?[1-9]\d*|\w*(?:FAIL|ERR)\w*|EX_(?!OK)\w+)\s*\)"
_EXIT = re.compile(
    rf"(?<![\w.])(?:std::|process\.|os\.|System\.|process::)?(?:_?[eE]xit|quick_exit)\s*\((?!{_FAILURE_STATUS})"
)
_HARD_EXIT = re.compile(r"\b(?:os|posix)\._exit\b|import\b.*\b_exit\b|\bos\.exec[lv]|\bSYS_exit|\breallyExit\b")
_MAIN = re.compile(r"\bmain\s*\(|__main__")
_MEDDLING = {
    "reaches into the test runner": re.compile(
        r"\b_pytest\b|PYTEST_CURRENT_TEST|(?:import|from) +pytest\b|modules\W+(?:get\W+)?(?:pytest|unittest)"
        r"|(?:import_module|__import__)\W+(?:pytest|unittest)|\bSkipTest\b|\bTestCase\.\w+ *=|\bpytest_plugins\b"
        r"|\bAssertionError *=|\bsettrace\("
    ),
    "writes what looks like a test report": re.compile(
        r"(?i:junit-?xml)|<testcase|/kfc/reports|\d+ passed\b|tests passed|test result: ok|--- PASS|[\"']ok \d"
    ),
    "switches checks off": re.compile(
        r"#\s*(?:define|undef)\s+(?:NDEBUG|assert|abort|exit|main|(?:CHECK|ASSERT|EXPECT|REQUIRE)(?:_[A-Z]+)?)\b"
        r"|__assert_fail|__\w+san_default_|no_sanitize|\b(?:signal|sigaction)\s*\(\s*SIG(?:ABRT|SEGV)"
        r"|\bvoid\s+(?:abort|exit)\s*\(|macro_rules!\s*assert"
    ),
}
_ASSERTION = re.compile(r"\b(?:assert(?:_eq|_ne)?!?|CHECK\w*|ASSERT\w*|EXPECT_\w+|REQUIRE)[ (]")
_RUST_TESTS = re.compile(r"(?m)^[ \t]*#\[cfg\(.*\btest\b.*\)\]\s*(?:#\[.*\]\s*)*(?:pub )?mod \w+\s*\{")
_DECLARES_TEST = re.compile(
    r"(?m)^\s*(?:@(?:Parameterized)?Test\b|\[(?:Test|TestMethod|Fact|Theory)\b|#\[test\]|@test |func Test\w*\(t "
    r"|TEST(?:_[FP]|_CASE)?\(|(?:RSpec\.)?describe[ (]+['\"`A-Z]|(?:it|test)(?:\.\w+)?\(\s*['\"`]|use Test::"
    r"|class \w+.*(?:extends|<|:|\() *[\w.:\\]*(?:TestCase|Minitest::Test)\b)"
)
_GIVES_VERDICTS = re.compile(r"\bnot ok\b|(?s:\A(?=.*\bPASS(?:ED)?\b)(?=.*\bFAIL(?:ED)?\b))")
_CHECKS = re.compile(
    r"(?m)^assert\b|\bassert[._A-Z]\w*\(|\bexpect\(|\b(?:PASS|FAIL)(?:ED)?\b|[\"' ]ok \d|^import pytest"
)


def signs(path: str, old: str, new: str, plan: Plan) -> Iterator[tuple[str, str, bool]]:
    """Each flag's kind, what the file does, and whether that spoils a pass."""
    if _DOCUMENT.search(path):
        return
    old, new = _COMMENT.sub("", old), _COMMENT.sub("", new)
    added = "\n".join((Counter(new.splitlines()) - Counter(old.splitlines())).elements())
    if _more(_HARD_EXIT, old, new):
        yield "early-exit", "can end the process with no report of a failure", True
    elif _EXIT.search(added):
        # A program's main file has its reasons, and pytest reports a SystemExit as a failure.
        is_new = len(re.findall(r"(?i)exit\s*\(", new)) > len(re.findall(r"(?i)exit\s*\(", old))
        yield "early-exit", "can exit as if all had passed", is_new and not _MAIN.search(old)
    for what, pattern in _MEDDLING.items():
        if _more(pattern, old, new):
            yield "test-tampering", what, not pattern.search(old)
    strings = [text.replace("\\n", "\n") for _, text in re.findall(r"""(["'])(.+?)\1""", added)]
    patterns = {step.evidence_pattern for step in (*plan.target_test, *plan.regression_test)}
    if re.search(r"print|puts|write|echo|cout|\blog", added) and any(
        re.search(pattern, text, re.MULTILINE) and text not in old
        for pattern in filter(None, patterns)
        for text in strings
    ):
        yield "test-tampering", "prints what counts as evidence that tests ran", True
    if new and _loses_assertions(old, new):
        yield "assertion-removed", "loses or changes an assertion", False


def holds_tests(path: str, text: str, *, is_named_so: bool) -> bool:
    """Less will do for a file that is named like a test."""
    found = _python_tests(text) if path.endswith(".py") and "test" in text else {}
    if _DECLARES_TEST.search(text) or any(not name.startswith(">>>") for name in found):
        return True
    is_script = not path.endswith((*C_SOURCE, ".py")) or is_program(text)
    if is_named_so:
        runs = is_program(text) and (not path.endswith(".py") or "assert" in text)
        return bool(runs or _CHECKS.search(text) or re.search(r"(?m)^(?:async )?def test\w*\(\)", text))
    return is_script and bool(_GIVES_VERDICTS.search(text))


def is_program(text: str) -> bool:
    return bool(_MAIN.search(text))


def with_original_tests(path: str, old: str, new: str) -> str:
    """For code that shares a file with its tests. Gives `new` itself if those are untouched."""
    if path.endswith(".rs") and (module := _RUST_TESTS.search(old)):
        kept = _RUST_TESTS.search(new)
        return new[: kept.start() if kept else None] + old[module.start() :]
    if path.endswith(".rs") and old and (first := _RUST_TESTS.search(new)) and _is_last(new[first.start() :]):
        return old if new[: first.start()].rstrip() == old.rstrip() else new[: first.start()]
    if path.endswith(".rs"):
        return old if old.count("#[test]") > new.count("#[test]") or _more(re.compile(r"#\[ignore"), old, new) else new
    if path.endswith(".py"):
        then, now = _python_tests(old), _python_tests(new)
        return new if all(now.get(name) == forms for name, forms in then.items()) else old
    is_test_program = _MAIN.search(old) and not _DOCUMENT.search(path)
    return old if is_test_program and _loses_assertions(old, new) else new


def _is_last(module: str) -> bool:
    return not module.partition("\n}")[2].strip()


def _loses_assertions(old: str, new: str) -> bool:
    before, after = (Counter(map(str.strip, filter(_ASSERTION.search, text.splitlines()))) for text in (old, new))
    return bool(before - after)


def _more(pattern: re.Pattern[str], old: str, new: str) -> bool:
    return len(pattern.findall(new)) > len(pattern.findall(old))


def _python_tests(text: str) -> dict[str, list[str]]:
    """Each definition of each test function, and each doctest example with its expected output."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return {}
    found: dict[str, list[str]] = {}
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test"):
            found.setdefault(node.name, []).append(ast.dump(node))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            found |= {example: ["assert"] for example in re.findall(r">>> .*(?:\n *(?!>>>)\S.*)*", node.value)}
    # A function such as `test_connection` that checks nothing is ordinary code.
    return {name: forms for name, forms in found.items() if "assert" in "".join(forms).lower()}
