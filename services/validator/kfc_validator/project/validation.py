"""Judging one patch to a project: apply, build, test, and check what a pass rests on."""

import dataclasses
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from kfc_bus.service import Work
from kfc_runtime.home import Home
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.events import PatchSubmitted, ValidationDone
from kfc_schemas.project import Findings, ProjectBaseline, ProjectEvidence
from kfc_schemas.values import Claim, Verdict
from kfc_text.showing import clip, listed, one_line, readable
from kfc_validator.findings import Doubt, Finding, Flag, Refuted, Remark
from kfc_validator.project import environments, patches, proposals, verdict
from kfc_validator.project.baseline import DETAIL_CHARS, MAX_LISTED
from kfc_validator.project.builds import Builds
from kfc_validator.project.checks import CHECKS, FURTHER
from kfc_validator.project.judging import Judge, Overruled, Passing, Result
from kfc_validator.project.reports.ids import select
from kfc_validator.project.trial import TEST_SECONDS, Course
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.scan import DiffTooLarge
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import TreeStore

_MIN_TEST_SECONDS = 120
_TEST_MARGIN = 10
_MAX_FLAGS = 20


async def findings_before(work: Work) -> Findings:
    blob = work.job.project_baseline.findings
    return msgspec.json.decode(await work.blobs.get(blob), type=Findings) if blob else Findings()


async def builds_of(home: Home, work: Work, before: Findings) -> Builds:
    """With the baseline's plan and environment."""
    baseline = work.job.project_baseline
    plan, environment = baseline.plan, baseline.environment
    assert plan and environment and work.job.baseline
    if await in_thread(environments.digest_of, environment, plan) != environment.digest:
        raise InfrastructureError("the toolchain or the installed packages differ from the baseline's; start a new job")
    tree = await TreeStore(home.cache).open(work.job.spec.source, work.blobs)
    course = Course(work, plan, baseline.contract is not None, _test_seconds(baseline, before))
    return Builds(home, tree, environment, course)


async def validate(home: Home, request: PatchSubmitted, work: Work) -> ValidationDone:
    baseline, blobs, before = work.job.project_baseline, work.blobs, await findings_before(work)
    builds = await builds_of(home, work, before)
    evidence = ProjectEvidence()
    found: list[Finding] = []
    try:
        patch = await patches.read(builds, request.diff, list(baseline.targets), before)
    except (PatchDoesNotApply, DiffTooLarge) as refusal:
        result = Result(Verdict.INVALID, f"the patch does not apply: {one_line(str(refusal))}")
    else:
        evidence = patch.evidence
        result, found = await _checked(Judge(builds, before), patch)
    if result.flaky and result.is_good:
        found.append(Flag(f"flaky-test: {listed(result.flaky)} failed with the patch, and was not counted"))
    suite = result.findings and result.findings.suite
    others = _failing_anyway(result)
    return ValidationDone(
        attempt=request.attempt,
        round=request.round,
        verdict=result.verdict,
        reason=result.reason + (f"; failing with or without the patch: {listed(others)}" if others else ""),
        flags=tuple(finding.text for finding in found if isinstance(finding, Flag))[:_MAX_FLAGS],
        remarks=tuple(finding.text for finding in found if isinstance(finding, Remark)),
        detail=clip(readable(result.output), DETAIL_CHARS),
        evidence=replace(
            evidence,
            targets=dict(list(result.targets.items())[:MAX_LISTED]),
            regressions=tuple(result.regressions[:MAX_LISTED]),
            flaky=tuple(result.flaky[:MAX_LISTED]),
            tests_passed=suite.passed if suite else 0,
            findings=await blobs.put(msgspec.json.encode(result.findings)) if result.findings else None,
            failure_output=await blobs.put(result.output) if result.output else None,
            commands=tuple(builds.course.commands),
            base_reused=result.used_base,
            failure_change=result.failure_change,
            still_failing=(*(name for name, now in result.targets.items() if now == "failed"), *others)[:MAX_LISTED],
            new_tests=tuple(result.new_tests[:MAX_LISTED]),
            changed_tests=tuple(result.changed_tests[:MAX_LISTED]),
            regressions_only=bool(suite) and not result.targets,
            coverage=tuple(result.coverage[:MAX_LISTED]),
            claims=tuple(finding for finding in found if isinstance(finding, Claim)),
        ),
    )


def _test_seconds(baseline: ProjectBaseline, before: Findings) -> float:
    """A suite that ran to its end tells how long to wait for one that hangs."""
    if before.suite is None or before.suite.state == "broken" or not before.suite.passed:
        return TEST_SECONDS
    return max(_MIN_TEST_SECONDS, _TEST_MARGIN * max(run.seconds for run in baseline.commands if not run.timed_out))


def _failing_anyway(result: Result) -> list[str]:
    if not (result.findings and result.findings.suite) or verdict.SUITE in (*result.targets, *result.regressions):
        return []
    told = {*result.regressions, *result.flaky, *result.targets}
    # A target may be a file, or a test with several cases.
    told.update(name for target in result.findings.targets for name in select(target, result.findings.suite.tests))
    return [name for name in verdict.failed_in(result.findings.suite) if name not in told]


async def _checked(judge: Judge, given: patches.Patch) -> tuple[Result, list[Finding]]:
    changes, reviewed, parts = given.changes, given.review, given.parts
    found: list[Finding] = [*reviewed.findings]
    if not changes:
        return Result(Verdict.INVALID, "the patch changes nothing"), found
    if parts:
        result, shown = await proposals.judged(judge, parts)
        # To bring tests is no fault here.
        plain = tuple(f"test-edit: {c.path} " for c in parts.tests if c.path not in (*parts.altered, *given.rewritten))
        found = [each for each in found if not (isinstance(each, Flag) and each.text.startswith(plain))] + shown
    else:
        result = await judge.result_of(changes, "the patched project")
    if _has_lost_its_proof(judge, result, has_own_tests=bool(parts)):
        found.append(Doubt("the tests that showed the bug are not all there, or do not fail without the patch"))
    code = changes if reviewed.control is None else reviewed.control
    patch = Passing(changes, code, result, judge, has_own_tests=bool(parts))
    is_quick = judge.course.work.job.project.effort == "quick"
    for check in CHECKS if is_quick else (*CHECKS, *FURTHER):
        if result.is_good and not any(isinstance(finding, Refuted | Doubt) for finding in found):
            found += [finding async for finding in check(patch)]
    result = _decided(result, found)
    if is_quick and result.is_good:
        found.append(Claim("all", False, "that the changed lines ran, as --quick leaves out the further checks"))
    return result, found


def _has_lost_its_proof(judge: Judge, result: Result, *, has_own_tests: bool) -> bool:
    """An earlier patch's tests may be all that shows the bug. One made from it does not pass by leaving them out."""
    job = judge.course.work.job
    if job.earlier is None or not (job.project.test_ids or job.earlier.original.sighting):
        return False
    if has_own_tests:
        return not result.targets
    return "missing" in job.project_baseline.targets.values() or not judge.once_failing(result.targets)


def _decided(result: Result, found: Sequence[Finding]) -> Result:
    """Only a pass can be taken back: by the first refutation, or else by the first doubt."""
    if not result.is_good:
        return result
    if refuted := next((finding for finding in found if isinstance(finding, Refuted)), None):
        shown = refuted.result if isinstance(refuted, Overruled) else result
        output = refuted.detail.encode() or shown.output
        return dataclasses.replace(shown, verdict=refuted.verdict, reason=refuted.reason, output=output)
    doubt = next((finding for finding in found if isinstance(finding, Doubt)), None)
    return dataclasses.replace(result, verdict=Verdict.INVALID, reason=doubt.reason) if doubt else result
