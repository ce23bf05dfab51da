"""What a test command says it did, from its report files or else its output."""

import re
from collections.abc import Mapping

from kfc_validator.project.reports import documents, native, scripting, tap, unittest
from kfc_validator.project.reports.report import Counts, Report, subtests_of

# A runner prints the output of its failed tests, which may be in another runner's format. So those that wrap others
# come first, and the first that knows the output is the only one heard.
_READERS = (
    native.bazel,
    native.ctest,
    native.meson,
    scripting.pytest,
    native.cargo,
    native.go,
    tap.automake,
    native.googletest,
    tap.tap,
    scripting.node_spec,
    unittest.unittest,
    scripting.minitest,
    tap.plain,
)
_TAP_POINT = re.compile(r"(?m)^(?:not )?ok \d")
_TAP_COMMENT = re.compile(r"(?m)^ *# .*")
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def read(output: str, files: Mapping[str, bytes]) -> Report:
    """`output` is standard output and standard error together. Files that are no report are passed over."""
    results = [result for name in sorted(files) for result in documents.read(files[name])]
    text = _ESCAPES.sub("", output).replace("\r\n", "\n").replace("\r", "\n")
    printed = _printed(text)
    failed = {name for name, outcome in printed.results if outcome == "failed"}
    inner = ((name, *part) for name, log in printed.logs if name in failed for part in _printed(log).results)
    subtests = {**subtests_of(inner), **printed.subtests}
    if not results:
        return Report(printed.results, printed.counts, subtests)
    return Report(results, Counts.of(results), subtests, is_from_files=True)


def _printed(text: str) -> Report:
    # TAP's comments may quote anything. Node's summary is in them, and its reader has all of the text.
    bare = _TAP_COMMENT.sub("", text) if _TAP_POINT.search(text) else text
    reports = (reader(text if reader in (tap.tap, tap.automake) else bare) for reader in _READERS)
    return next((report for report in reports if report.results or report.counts), Report())
