"""A job as JUnit XML, in the part of the format that GitLab, Jenkins and GitHub's reporters all read.

GitLab shows a failure's text but not its message, and keeps one case of each class and name. No case has `system-out`,
in which a test's output could name a file for the CI system to attach.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kfc.reports import outcome
from kfc_schemas.events import JobFinished
from kfc_schemas.evidence import KernelEvidence
from kfc_schemas.job import Job
from kfc_schemas.project import ProjectEvidence
from kfc_text.showing import plain

OPENING = '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="kfc"'

_NOT_IN_XML = re.compile("[\ufffe\uffff]")


@dataclass(frozen=True)
class _Case:
    group: str
    name: str
    problem: Literal["failure", "error", "skipped"] | None = None
    message: str = ""
    detail: str = ""
    seconds: float = 0.0


def of(job: Job, status: str) -> str:
    """It has a failure or an error unless the patch passed with no flag."""
    return _document(list(_cases(job, status)), {"job": job.id})


def of_error(message: str) -> str:
    return _document([_Case("job", "verdict", "error", message)], {})


def _cases(job: Job, status: str) -> Iterator[_Case]:
    end = job.end if isinstance(job.end, JobFinished) else None
    yield _Case(
        "job",
        "verdict",
        "error" if end is None else None if end.verdict.passed else "failure",
        f"{end.verdict if end else status}: {outcome.reason_of(job, status)}",
        outcome.as_text(job, status, None),
        max(job.updated_at - job.submitted_at, 0),
    )
    if end and end.verdict.passed:
        yield _Case("job", "no flags", "failure" if end.flags else None, "\n".join(end.flags))
    match evidence := job.chosen and job.chosen.outcome.evidence:
        case ProjectEvidence():
            yield from _project_cases(evidence)
        case KernelEvidence():
            yield from _kernel_cases(evidence)
    # A check may make several claims, and its name alone stays the same from run to run.
    seen: Counter[str] = Counter()
    for claim in job.chosen.claims if job.chosen else ():
        seen[claim.check] += 1
        name = claim.check + (f" ({seen[claim.check]})" if seen[claim.check] > 1 else "")
        yield _Case("checks", name, None if claim.shown else "skipped", str(claim))


def _project_cases(evidence: ProjectEvidence) -> Iterator[_Case]:
    for name, standing in evidence.targets.items():
        yield _Case("targets", name, None if standing == "passed" else "failure", f"with the patch: {standing}")
    for name in evidence.regressions:
        yield _Case("regressions", name, "failure", "does not pass with the patch")
    for name in evidence.flaky:
        yield _Case("flaky", name, "skipped", "fails without the patch too, so it was not counted")


def _kernel_cases(evidence: KernelEvidence) -> Iterator[_Case]:
    if runs := evidence.runs:
        bad = "\n".join(dict.fromkeys(run.title or run.outcome for run in runs if run.outcome != "clean"))
        yield _Case("kernel", "reproducer", "failure" if bad else None, bad)
    if run := evidence.regression:
        message = run.title or f"exit status {run.exit_status}"
        yield _Case("kernel", "regression program", None if run.passed else "failure", message)


def _document(cases: Sequence[_Case], properties: dict[str, str]) -> str:
    problems = Counter(case.problem for case in cases)
    totals = {
        "name": "kfc",
        "tests": str(len(cases)),
        "failures": str(problems["failure"]),
        "errors": str(problems["error"]),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped=str(problems["skipped"]))
    if properties:
        listing = SubElement(suite, "properties")
        for name, value in properties.items():
            SubElement(listing, "property", name=name, value=value)
    for case in cases:
        attributes = {"classname": f"kfc.{case.group}", "name": _text(case.name), "time": f"{case.seconds:.3f}"}
        element = SubElement(suite, "testcase", attributes)
        if case.problem:
            SubElement(element, case.problem, message=_text(case.message)).text = _text(case.detail or case.message)
    indent(root)
    return f"{OPENING.splitlines()[0]}\n{tostring(root, encoding='unicode')}\n"


def _text(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", plain(text))
