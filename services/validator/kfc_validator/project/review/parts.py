"""A patch as two: its tests, and the rest. No I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from kfc_validator.project import hunks
from kfc_validator.project.contract import CONTRACT_FILES
from kfc_validator.project.review import buildfiles, code, paths
from kfc_validator.project.review.usage import stem_of
from kfc_workspace.files import File
from kfc_workspace.scan import Change

_CHECKS_NOTHING = re.compile(r"\s*(?:$|#|//|(?:import|from|use|using)\b|.*\brequire\()")


@dataclass(frozen=True)
class Parts:
    whole: Sequence[Change]
    code: Sequence[Change]
    tests: Sequence[Change]
    is_cut_clean: bool
    """False if a build file went with the tests, though the code may need it too."""

    @property
    def code_and_new_tests(self) -> list[Change]:
        needed = [c for c in self.tests if buildfiles.is_build_file(c.path) or (not c.old and not _is_harness(c))]
        return [*self.code, *needed]

    @property
    def added_to(self) -> list[str]:
        """The files of test code that are new, or that only gain lines."""
        grown = (change for change in self.tests if change.new and change.path not in self.altered)
        return [c.path for c in grown if paths.is_code(c.path) and not buildfiles.is_build_file(c.path) and _checks(c)]

    @cached_property
    def altered(self) -> list[str]:
        """The old files of tests that do not merely gain more, and whatever decides how all tests run."""
        return [change.path for change in self.tests if _is_harness(change) or (change.old and _alters(change))]


def split(changes: Sequence[Change], control: Sequence[Change]) -> Parts:
    """`control` is that of the patch's review."""
    kept = {change.path: change for change in control}
    tests = [change for change in changes if change.path not in kept]
    names = "|".join(["(?<!la)test", *(re.escape(stem_of(change.path)) for change in tests if not change.old)])
    for change in (change for change in changes if change.path in kept):
        if buildfiles.is_build_file(change.path) and re.search(names, "\n".join(hunks.added_text(change)), re.I):
            tests.append(kept.pop(change.path))
        elif kept[change.path] != change and change.new:
            text = code.with_original_tests(change.path, hunks.text_of(change.new), hunks.text_of(change.old))
            tests.append(Change(change.path, change.old, File(change.new.mode, text.encode())))
    return Parts(changes, list(kept.values()), tests, not any(buildfiles.is_build_file(c.path) for c in tests))


def _is_harness(change: Change) -> bool:
    return change.path in CONTRACT_FILES or paths.is_harness(change.path, is_new=not change.old)


def _checks(change: Change) -> bool:
    return not all(map(_CHECKS_NOTHING.match, hunks.added_text(change)))


def _alters(change: Change) -> bool:
    old, new = hunks.text_of(change.old), hunks.text_of(change.new)
    if buildfiles.is_build_file(change.path):
        return buildfiles.classify(change.path, old, new) == "tests" and bool(hunks.removed_text(change))
    is_rewritten = change.path.endswith(".py") and code.with_original_tests(change.path, old, new) != new
    return is_rewritten or not all(map(_CHECKS_NOTHING.match, hunks.removed_text(change)))
