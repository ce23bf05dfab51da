"""Whether a file is the code under test or belongs to the tests. Its name is only the first evidence."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import Literal

from kfc_validator.project.reports.ids import dotted
from kfc_validator.project.review import buildfiles, code, paths
from kfc_validator.project.review.usage import PLAN, Usage, names, stem_of

Role = Literal["code", "test", "doubtful"]
"""`doubtful`: only tests use it, and nothing shows that they are about it."""

_PRODUCT_FOLDER = re.compile(r"(^|/)(src|lib|libs|source|include|app|pkg|internal|cmd|bin)/")
_HELPER_NAME = re.compile(
    r"(?i)(?<![a-z])(helpers?|support|fixtures?|mocks?|fakes?|stubs?|expect\w*|golden|oracle|harness|cases|vectors"
    r"|assert\w*|matchers?|factories|test(?:ing|util\w*|lib|helper\w*|kit|case\w*)|minunit|unity|tap)(?![a-z])"
)
_DATA_FOLDER = re.compile(r"(?i)(^|/)(data|samples?|inputs?|outputs?|results|answers|refs?|references?|baselines?)/")
_VAGUE_NAME = re.compile(r"(?i)_?(common|utils?|lib|shared|base|compare|check\w*)")
_USES_FRAMEWORK = re.compile(
    r"""(?m)^\s*(?:import|from) +(?:pytest|unittest|hypothesis)\b|["'](?:node:test|chai|sinon|@jest/\w+|testing)["']"""
    r"|\bdef (?:assert|check|expect|verify)\w*\(.*\n(?:[ \t].*\n|\n){0,20}?[ \t]+(?:assert\b|raise AssertionError)"
)
_DEFINITION = re.compile(
    r"(?m)\b(?:def|class|function|func|fn|sub)\s+(\w+)|^(?:[\w*]+[ *]+)*(\w+)\s*\([^;()]*\)\s*\{"
    r"|\b(\w+) = (?:\(|function)"
)
_LINKED = (*paths.C_SOURCE, ".go", ".rs", ".java", ".kt", ".cs", ".swift")
_MAX_DEPTH = 2


class Roles:
    def __init__(self, usage: Usage, scripts: set[str], targets: Sequence[str], results: Iterable[str]) -> None:
        """`scripts` are what the plan starts, and `results` the ids that the unpatched suite gave."""
        self._usage = usage
        self._scripts = scripts
        self._ids = [dotted(test_id) for test_id in (*targets, *results)]
        self._targets = [_words(test_id) for test_id in targets]
        self._test_names = {part for test_id in self._ids if "::" in test_id for part in re.split(r"::|\[", test_id)}

    def of(self, path: str, text: str, depth: int = 0) -> Role:
        """`text` is the file's before the patch, unless it is new."""
        if path in self._scripts or paths.SURELY_TEST.search(path):
            return "test"
        is_code, is_run = paths.is_code(path, text), self._is_run(path, text)
        looks_so = paths.is_test(path)
        is_hinted = looks_so or bool(_HELPER_NAME.search(path))
        if "src/main/" in path or (self._is_among_product(path) and not (is_run or is_hinted)):
            return "code"
        if is_code and (is_run or code.holds_tests(path, text, is_named_so=looks_so)):
            return self._of_tests(path, text, looks_so, depth)
        if is_run:
            return "test"
        if is_code and paths.only_ends_like_test(path):
            return "code"
        tests, product = self._users(path, is_code, depth)
        if product:
            return "code"
        if not tests:
            return "test" if looks_so and not (is_code and self._is_named_by_target(path, text)) else "code"
        if not paths.TESTS_FOLDER.search(path) and self._is_subject(path, text, tests, is_code):
            return "code"
        if looks_so or _USES_FRAMEWORK.search(text):
            return "test"
        if self._is_among_product(path):
            return "doubtful"
        if not (is_hinted or is_code):
            # Tests also check what a project ships, such as its manifests.
            is_beside = posixpath.dirname(path) in map(posixpath.dirname, tests) and not path.startswith(".")
            is_theirs = is_beside or _DATA_FOLDER.search(path) or self._has_other_subject(path, tests)
            return "test" if is_theirs else "doubtful"
        if is_hinted or (path.endswith(".py") and not _DEFINITION.search(text)):
            return "test"
        if not self._has_other_subject(path, tests):
            return "code"
        return "test" if _VAGUE_NAME.fullmatch(stem_of(path)) else "doubtful"

    def is_aimed_at(self, path: str, text: str) -> bool:
        return paths.is_code(path, text) and self._is_named_by_target(path, text)

    def _of_tests(self, path: str, text: str, looks_so: bool, depth: int) -> Role:
        """Code may share a file with its tests. `code.with_original_tests` then tells the two apart."""
        if path.endswith(".rs") and not looks_so:
            return "code"
        tests, product = self._users(path, True, depth)
        if product and not paths.TESTS_FOLDER.search(path):
            return "code"
        if looks_so or (path.endswith(paths.C_SOURCE) and code.is_program(text)):
            return "test"
        is_about_other_code = any(self._code_used_by(user, but=path) for user in (path, *tests))
        return "test" if is_about_other_code and not self._defines_target(text) else "code"

    def _is_run(self, path: str, text: str) -> bool:
        """Whether the runner finds a test in it. A doctest, or a linter's result, is not one of its functions."""
        module = path.removesuffix(".py").replace("/", ".")
        own = [test_id for test_id in self._ids if test_id.startswith((f"{path}::", f"{module}."))]
        if not path.endswith(".py"):
            return any(test_id.startswith(f"{path}::") for test_id in own)
        functions = {each.partition("[")[0].rpartition("::" if "::" in each else ".")[2] for each in own}
        return "assert" in text and not functions.isdisjoint(re.findall(r"\bdef (\w+)", text))

    def _is_among_product(self, path: str) -> bool:
        folder = posixpath.dirname(path)
        return bool(_PRODUCT_FOLDER.search(path)) or (bool(folder) and self._usage.has(f"{folder}/__init__.py"))

    def _users(self, path: str, is_code: bool, depth: int) -> tuple[list[str], list[str]]:
        """The tests that refer to it, and the other files that do. A build names the tests' code too."""
        tests, product = [], []
        for user in self._usage.users(path, is_code=is_code):
            text = self._usage.texts[user]
            if buildfiles.is_build_file(user):
                if names(user, buildfiles.test_commands(user, text), path, is_code=is_code):
                    tests.append(user)
                elif not (is_code or paths.is_test(path) or _HELPER_NAME.search(path)):
                    product.append(user)
            elif self._is_of_tests(user, depth):
                tests.append(user)
            else:
                product.append(user)
        return tests, product

    def _is_of_tests(self, path: str, depth: int) -> bool:
        if path in (PLAN, *self._scripts) or paths.is_harness(path, is_new=False) or paths.SURELY_TEST.search(path):
            return True
        text, looks_so = self._usage.texts[path], paths.is_test(path)
        if self._is_run(path, text) or code.holds_tests(path, text, is_named_so=looks_so):
            return looks_so or not self._defines_target(text)
        if not (looks_so or _HELPER_NAME.search(path) or _USES_FRAMEWORK.search(text)):
            return False
        return self.of(path, text, depth + 1) == "test" if depth < _MAX_DEPTH else bool(paths.TEST_FOLDER.search(path))

    def _is_subject(self, path: str, text: str, tests: list[str], is_code: bool) -> bool:
        """Whether tests are about it: they are named after it, or use nothing else."""
        stem = stem_of(path)
        has_namesake = any(_words(stem) in _words(stem_of(test)) for test in tests)
        if is_code and (has_namesake or self._is_named_by_target(path, text)):
            return True
        helped = [user for test in tests if _HELPER_NAME.search(test) for user in self._usage.users(test, is_code=True)]
        others = {other for test in (*tests, *helped) for other in self._code_used_by(test, but=path)} - set(tests)
        is_hinted = paths.is_test(path) or _HELPER_NAME.search(path)
        if not others:
            return is_code or not is_hinted
        return has_namesake and not is_hinted and stem not in map(stem_of, others)

    def _has_other_subject(self, path: str, tests: list[str]) -> bool:
        others = {other for test in tests for other in self._code_used_by(test, but=path)}
        return any(self._is_named_by_target(other, self._usage.texts[other]) for other in others)

    def _code_used_by(self, user: str, *, but: str) -> list[str]:
        """A test that is linked, or that a build runs, may use any compiled file."""
        text = self._usage.texts.get(user, "")
        is_linked = user.endswith(_LINKED) or buildfiles.is_build_file(user) or "./" in text
        return [
            path
            for path in self._usage.texts
            if path not in (user, but, PLAN, *self._scripts)
            and not (paths.is_test(path) and not paths.only_ends_like_test(path))
            and not (buildfiles.is_build_file(path) or paths.is_harness(path, is_new=False))
            and ((is_linked and path.endswith(_LINKED)) or names(user, text, path, is_code=True))
            and (self._is_among_product(path) or not self._only_tests(path))
        ]

    def _only_tests(self, path: str) -> bool:
        text = self._usage.texts[path]
        return code.holds_tests(path, text, is_named_so=paths.is_test(path)) and not self._defines_target(text)

    def _is_named_by_target(self, path: str, text: str) -> bool:
        return any(_words(stem_of(path)) in target for target in self._targets) or self._defines_target(text)

    def _defines_target(self, text: str) -> bool:
        """Whether a target is named after one of its functions, which is not itself a test."""
        defined = {"".join(found) for found in _DEFINITION.findall(text)} - self._test_names
        wanted = [name for name in map(_words, defined) if name.strip() and not re.search(r" tests? ", name)]
        return any(name in target for name in wanted for target in self._targets)


def _words(name: str) -> str:
    """In lower case, each with a space on both sides, so that `in` finds whole words."""
    return f" {' '.join(re.findall(r'[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])', name)).lower()} "
