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
from kfc_schemas.values import Verdict
from kfc_text.showing import clip, listed, one_line, readable
from kfc_validator.findings import Doubt, Finding, Flag, Refuted, Remark
from kfc_validator.project import environments
from kfc_validator.project.baseline import DETAIL_CHARS, MAX_LISTED
from kfc_validator.project.builds import Builds
from kfc_validator.project.checks import CHECKS
from kfc_validator.project.judging import Judge, Overruled, Passing, Result
from kfc_validator.project.review import Review, review
from kfc_validator.project.trial import TEST_SECONDS, Course
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.mending import apply_mended
from kfc_workspace.scan import Change, DiffTooLarge
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import TreeStore
from kfc_workspace.workspace import Workspace

_MIN_TEST_SECONDS = 120
_TEST_MARGIN = 10


async def validate(home: Home, request: PatchSubmitted, work: Work) -> ValidationDone:
    baseline, blobs = work.job.project_baseline, work.blobs
    plan, environment = baseline.plan, baseline.environment
    assert plan and environment and work.job.baseline
    if await in_thread(environments.digest_of, environment, plan) != environment.digest:
        raise InfrastructureError("the toolchain or the installed packages differ from the baseline's; start a new job")
    tree = await TreeStore(home.cache).open(work.job.spec.source, work.blobs)
    before = msgspec.json.decode(await blobs.get(baseline.findings), type=Findings) if baseline.findings else Findings()
    course = Course(work, plan, baseline.contract is not None, _test_seconds(baseline, before))
    builds = Builds(home, tree, environment, course)
    evidence = ProjectEvidence()
    found: list[Finding] = []
    try:
        async with builds.storage.scratch() as folder:
            workspace = Workspace(tree, folder)
            actions = await apply_mended(workspace, await blobs.get(request.diff), work.job.spec.source.origin)
            changes = await workspace.changes()
            evidence = ProjectEvidence(diff=await blobs.put(await workspace.diff()), normalisations=actions)
    except (PatchDoesNotApply, DiffTooLarge) as refusal:
        result = Result(Verdict.INVALID, f"the patch does not apply: {one_line(str(refusal))}")
    else:
        ids = (list(baseline.targets), before.suite.tests if before.suite else ())
        reviewed = await in_thread(review, changes, plan, builds.makes, tree.path, *ids)
        result, found = await _checked(Judge(builds, course, before), changes, reviewed)
    if result.flaky and result.is_good:
        found.append(Flag(f"flaky-test: {listed(result.flaky)} failed with the patch, and was not counted"))
    suite = result.findings and result.findings.suite
    return ValidationDone(
        attempt=request.attempt,
        round=request.round,
        verdict=result.verdict,
        reason=result.reason,
        flags=tuple(finding.text for finding in found if isinstance(finding, Flag)),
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
            commands=tuple(course.commands),
            base_reused=result.used_base,
            failure_change=result.failure_change,
        ),
    )


def _test_seconds(baseline: ProjectBaseline, before: Findings) -> float:
    """A suite that ran to its end tells how long to wait for one that hangs."""
    if before.suite is None or before.suite.state == "broken" or not before.suite.passed:
        return TEST_SECONDS
    return max(_MIN_TEST_SECONDS, _TEST_MARGIN * max(run.seconds for run in baseline.commands))


async def _checked(judge: Judge, changes: Sequence[Change], reviewed: Review) -> tuple[Result, list[Finding]]:
    found: list[Finding] = [*reviewed.findings]
    if not changes:
        return Result(Verdict.INVALID, "the patch changes nothing"), found
    result = await judge.result_of(changes, "the patched project")
    patch = Passing(changes, changes if reviewed.control is None else reviewed.control, result, judge)
    for check in CHECKS:
        if result.is_good and not any(isinstance(finding, Refuted | Doubt) for finding in found):
            found += [finding async for finding in check(patch)]
    return _decided(result, found), found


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
