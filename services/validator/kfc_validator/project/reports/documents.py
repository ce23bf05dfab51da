"""Report files: JUnit XML, TRX, and the JSON of Jest and RSpec."""

import json
import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from kfc_text.decoding import decode
from kfc_validator.project.reports.ids import Outcome, Result, node_id
from kfc_validator.project.reports.report import outcome_of

_WORST_FIRST = ("failed", "skipped", "passed")
_NOT_RUN = ("notrun", "disabled", "skipped", "suppressed")
# Runners copy a test's output into the report, with characters that XML forbids.
_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(?:x0*1?[0-9a-fA-F]|0*[12]?\d|0*3[01]);")


def read(data: bytes) -> list[Result]:
    """A report that was cut short counts as none."""
    text = decode(data, "replace").lstrip()
    try:
        if text.startswith("{"):
            document = json.loads(text)
            return [*_jest(document), *_rspec(document)]
        root = ElementTree.fromstring(_FORBIDDEN.sub(" ", text))
    except (ValueError, ElementTree.ParseError, KeyError, TypeError, AttributeError, RecursionError):
        return []
    return [*_junit(root), *_trx(root)]


def _junit(root: Element) -> Iterator[Result]:
    """pytest has no namesakes. It lists a test again when its teardown fails, and for each try of a rerun plug-in."""
    is_pytest = any(suite.get("name") == "pytest" for suite in root.iter("testsuite"))
    merged: dict[str, Outcome] = {}
    previous = None
    for case in root.iterfind(".//{*}testcase"):
        name, outcome = result = _junit_id(case), _junit_outcome(case)
        if is_pytest or case.get("file", "").endswith(".py"):
            merged[name] = min(merged.get(name, "passed"), outcome, key=_WORST_FIRST.index)
        elif result != previous or case.find("{*}error") is None:
            yield result
        previous = result
    yield from merged.items()


def _junit_id(case: Element) -> str:
    name, owner, file = case.get("name", ""), case.get("classname", ""), case.get("file", "")
    if file.endswith(".py"):
        return _pytest_id(name, owner, file)
    return name if owner in ("", name) else f"{owner}::{name}"


def _pytest_id(name: str, owner: str, file: str) -> str:
    module = file.removesuffix(".py").replace("/", ".")
    if not owner:
        return file if name == module else name
    if f"{owner}.".startswith(f"{module}."):
        return "::".join([file, *owner.removeprefix(module).split(".")[1:], name])
    # `file` is where an inherited test was defined, not where it was collected.
    return f"{node_id(owner)}::{name}"


def _junit_outcome(case: Element) -> Outcome:
    status = case.get("status", "").lower()
    if status.startswith("fail") or any(case.find(f"{{*}}{tag}") is not None for tag in ("failure", "error")):
        return "failed"
    skipped = case.find("{*}skipped")
    if skipped is not None:
        # CTest fails a test that it cannot start, but files it as skipped.
        unstartable = re.match("Unable to find|Required Files|Fixture dependency", skipped.get("message", ""))
        return "failed" if status == "notrun" and unstartable else "skipped"
    return "skipped" if status in _NOT_RUN or case.get("result") in _NOT_RUN else "passed"


def _trx(root: Element) -> Iterator[Result]:
    owners = {
        test.get("id"): method.get("className", "").partition(",")[0]
        for test in root.iterfind(".//{*}UnitTest")
        for method in test.iterfind("{*}TestMethod")
    }
    for result in root.iterfind(".//{*}UnitTestResult"):
        name, owner = result.get("testName", ""), owners.get(result.get("testId"), "")
        whole = name if name.startswith(owner) else f"{owner}.{name}"
        yield whole, outcome_of(result.get("outcome", ""))


def _jest(document: dict[str, Any]) -> Iterator[Result]:
    for file in document.get("testResults", ()):
        # Anywhere but at /src, the path differs from one copy of the project to the next.
        path = file["name"]
        name = path.removeprefix("/src/") if path.startswith("/src/") else path.rpartition("/")[2]
        for test in file["assertionResults"]:
            title = " > ".join([*test["ancestorTitles"], test["title"]])
            yield f"{name}::{title}", outcome_of(test["status"])
        if file["status"] == "failed" and not any(test["status"] == "failed" for test in file["assertionResults"]):
            yield name, "failed"


def _rspec(document: dict[str, Any]) -> Iterator[Result]:
    for test in document.get("examples", ()):
        test_id = f"{test['file_path'].removeprefix('./')}::{test['full_description']}"
        yield test_id, outcome_of(test["status"])
