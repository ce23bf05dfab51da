"""Fixing a project's plan and environment, and running its tests unpatched."""

import os
import re
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kfc_bus.service import Work
from kfc_crash.decoding import decode
from kfc_runtime.home import Home
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.events import BaselineDone
from kfc_schemas.project import Environment, Findings, Guide, Plan, ProjectBaseline, Standing
from kfc_schemas.values import Verdict
from kfc_text.diffs import changed_files
from kfc_text.showing import clip, listed, one_line, plain, readable
from kfc_validator.project import patches, planning, renames, steadiness, verdict
from kfc_validator.project.builds import Builds, digest_of
from kfc_validator.project.lacks import lack
from kfc_validator.project.locations import locate
from kfc_validator.project.review import paths
from kfc_validator.project.systems.scripting import PYTHON_SYSTEMS
from kfc_validator.project.trial import BuildFailure, Course, Trial
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.scan import DiffTooLarge
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import Tree, TreeStore

DETAIL_CHARS = 6000
MAX_LISTED = 100

_GUIDES = [
    f"{folder}{name}"
    for name in ("AGENTS.md", "CLAUDE.md", "CONTRIBUTING*", "contributing.*", "HACKING*")
    for folder in ("", ".github/", "docs/")
]
_GUIDE_CHARS = 5000
_NOT_FOUND = 127
_LACKING = re.compile(r"(?m)^.*(?:exec: .*: not found|: No module named \w+)$")
_RUNNER_FAILS = re.compile(
    r"(?m)^INTERNALERROR> \S.*|error: unrecognized arguments: .*|^ERROR: Missing required plugins.*"
)
_BAD_SOURCE = re.compile(r"(?m)^[^/\s]\S*:\d+:\d+: error: ")
_PROBLEMS: dict[Standing, str] = {
    "missing": "there is no test {}",
    "skipped": "{} is skipped without the patch",
    "unverified": "nothing shows that {} ran",
}


async def measure_baseline(home: Home, work: Work) -> BaselineDone:
    source = work.job.spec.source
    tree = await TreeStore(home.cache).open(source, work.blobs)
    return await _measure(home, work, tree, *await planning.settle(home, source, tree, work.job.project))


async def _measure(
    home: Home, work: Work, tree: Tree, plan: Plan, contract: str | None, environment: Environment
) -> BaselineDone:
    target = work.job.project
    course = Course(work, plan, from_contract=contract is not None)
    builds = Builds(home, tree, environment, course)
    evidence = ProjectBaseline(
        plan=plan, plan_digest=digest_of(plan), contract=contract, environment=environment, build_cached=builds.has_base
    )
    failing: dict[str, Standing] = dict.fromkeys(target.test_ids, "failed")
    if target.run_baseline:
        async with builds.trial((), "the unpatched project") as trial:
            if trial.failure:
                is_optional = contract is None and plan.system in PYTHON_SYSTEMS
                if is_optional and not _BAD_SOURCE.search(trial.failure.finished.text):
                    # The environment lacks setuptools, Cython or a header. Tests of the Python code may run anyway.
                    return await _measure(home, work, tree, replace(plan, build=()), contract, environment)
                done = _unbuilt(trial.failure, replace(evidence, targets=failing))
                output = trial.failure.finished.output
            else:
                done, output = await _tested(builds, trial, evidence)
        _require_programs(course, output)
    else:
        reason = "the failure was observed by the caller, and not reproduced"
        done = BaselineDone(reason=reason, evidence=replace(evidence, targets=failing))
        output = decode(await work.blobs.get(target.failure_output)).encode() if target.failure_output else b""
    assert isinstance(done.evidence, ProjectBaseline)
    evidence = replace(
        done.evidence,
        failure_output=await work.blobs.put(output),
        locations=await in_thread(locate, readable(output), tree.path),
        commands=tuple(course.commands),
        guide=await in_thread(_guide, tree.path),
    )
    title = listed([name for name, standing in evidence.targets.items() if standing == "failed"])
    return replace(done, title=title or None, detail=clip(readable(output), DETAIL_CHARS), evidence=evidence)


def _guide(root: Path) -> Guide | None:
    for file in (file for pattern in _GUIDES for file in sorted(root.glob(pattern))):
        if file.is_file() and file.resolve().is_relative_to(root.resolve()):
            text = clip(decode(file.read_bytes()), _GUIDE_CHARS)
            return Guide(path=one_line(readable(os.fsencode(file.relative_to(root)))), text=plain(text))
    return None


def _unbuilt(failure: BuildFailure, evidence: ProjectBaseline) -> BaselineDone:
    """A test that does not compile is a failing test, but only if the user has named it."""
    reason = f"the unpatched project does not build: {failure.cause}"
    if failure.finished.timed_out:
        reason += "; raise --command-timeout, as --test-timeout bounds the tests alone"
    if failure.stage == "setup" or failure.finished.timed_out:
        return BaselineDone(verdict=Verdict.INVALID, reason=reason, evidence=replace(evidence, targets={}))
    targets: dict[str, Standing] = evidence.targets or {verdict.SUITE: "failed"}
    return BaselineDone(reason=reason, evidence=replace(evidence, reproduced=True, targets=targets))


async def _tested(builds: Builds, trial: Trial, evidence: ProjectBaseline) -> tuple[BaselineDone, bytes]:
    plan, test_ids = trial.course.plan, trial.course.work.job.project.test_ids
    findings = await trial.test(test_ids)
    if hung := [test_id for test_id, tally in findings.targets.items() if tally.hung]:
        findings = replace(findings, suite=await trial.suite_without(hung) or findings.suite)
    assert findings.suite and evidence.environment
    suite, outputs = findings.suite, dict(trial.outputs)
    targets = {test_id: verdict.standing_before(plan, test_id, findings) for test_id in test_ids}
    targets = targets or dict.fromkeys(verdict.failures_of(suite), "failed")
    own = {name for test_id in test_ids for name in verdict.own_names(plan, test_id, findings)}
    others = [name for name in verdict.failed_in(suite) if name not in own]
    unsteady = any(verdict.is_unsteady(plan, test_id, findings) for test_id in test_ids)
    problem = None
    if not suite.tests and (refusal := _RUNNER_FAILS.findall(readable(outputs[None]))):
        problem = f"the test runner does not start: {one_line(refusal[-1], 200)}"
    failed = [outputs[name if test_ids else None] for name, standing in targets.items() if standing == "failed"]
    problem = problem or lack(readable(b"\n".join(dict.fromkeys(failed))), evidence.environment)
    is_open = await _is_left_to_the_patch(builds, targets, findings)
    known = {name: standing for name, standing in targets.items() if not (is_open and standing == "missing")}
    if not problem and known and _PROBLEMS.keys().isdisjoint(known.values()):
        findings = await _repeated(trial, findings, known, outputs)
        targets |= {name: "failed" for name, failures in findings.failures.items() if failures}
    failing = [name for name, standing in targets.items() if standing == "failed"]
    if not is_open or not _PROBLEMS.keys().isdisjoint(known.values()):
        problem = problem or _problem(known, findings, others)
    problem = problem or _rarity(findings, failing, is_named=bool(test_ids))
    evidence = replace(
        evidence,
        reproduced=bool(failing),
        targets=targets if test_ids else dict(list(targets.items())[:MAX_LISTED]),
        other_failures=len(others) if test_ids else 0,
        findings=await trial.course.work.blobs.put(msgspec.json.encode(findings)),
    )
    reason = f"{listed(failing) or 'no target'} {'fail' if len(failing) > 1 else 'fails'} without the patch"
    reason = reason if failing or test_ids else f"no test fails without the patch ({suite.passed} pass)"
    if hung or suite.hung:
        reason += f"; timed out: {listed(hung or [verdict.SUITE])}"
    if sometimes := steadiness.unsteady(findings):
        reason += f" ({listed([f'{name} in {_share(findings, name)}' for name in sometimes])})"
    if evidence.other_failures:
        reason += f"; also failing: {listed(others)}"
    done = BaselineDone(
        verdict=Verdict.INVALID if problem else None,
        reason=problem or reason,
        flaky=unsteady or bool(sometimes),
        evidence=evidence,
    )
    shown: list[str | None] = [test_id for test_id in test_ids if problem or test_id in failing]
    output = b"\n".join(dict.fromkeys(outputs[key] for key in (shown + [None] * unsteady) or [None]))
    tallies = {name: findings.targets[name] if name else suite for name in shown or [None]}
    if not problem and (dead := [name for name, tally in tallies.items() if tally.crashed or tally.hung]):
        output += await trial.stack(dead[0], tallies[dead[0]], builds.tree.path)
    return done, output if failing or problem else b""


async def _is_left_to_the_patch(builds: Builds, targets: dict[str, Standing], findings: Findings) -> bool:
    """A person's patch needs no failing test: it may bring its own, or only be judged for what it breaks."""
    job = builds.course.work.job
    if job.given_patch is None or set(targets.values()) == {"failed"}:
        return False
    if not targets and findings.suite and findings.suite.state == "passed":
        return True
    try:
        return bool((await patches.read(builds, job.given_patch, list(targets), findings)).parts)
    except (PatchDoesNotApply, DiffTooLarge):
        # Its verdict will say so. A backport gets none, and may yet be adapted along with its tests.
        changed = changed_files(readable(await builds.course.work.blobs.get(job.given_patch)))
        return job.earlier is None or any(map(paths.is_test, changed))


async def _repeated(
    trial: Trial, first: Findings, targets: dict[str, Standing], outputs: dict[str | None, bytes]
) -> Findings:
    """Counts how often each target fails. One that passed at first takes the results and output of a failure."""
    plan, test_ids = trial.course.plan, [name for name in first.targets if name in targets]
    alone = replace(first, suite=None)
    needs_suite = not test_ids or any(verdict.standing_before(plan, name, alone) != targets[name] for name in test_ids)
    failures = {name: int(standing == "failed") for name, standing in targets.items()}
    findings = replace(first, failures=failures, needs_suite=needs_suite)
    hangs = any(tally and tally.hung for tally in (*first.targets.values(), first.suite if needs_suite else None))
    while steadiness.wants_more(findings, hangs=hangs):
        async with trial.anew() as again:
            again.purpose = "does it always fail?"
            now = await again.test(test_ids, with_suite=needs_suite)
        if test_ids:
            standings = {name: verdict.standing_before(plan, name, now) for name in test_ids}
        else:
            suite = renames.aligned(first, now, renames.changed(first, now)).suite
            assert first.suite and suite
            standings = verdict.standings_in_suite(plan, first.suite, suite)
        for name in (name for name, standing in standings.items() if standing == "failed"):
            if not failures[name]:
                findings.targets[name], outputs[name] = now.targets[name], again.outputs[name]
            failures[name] += 1
        findings = replace(findings, runs=findings.runs + 1)
    return findings


def _share(findings: Findings, name: str) -> str:
    return f"{findings.failures[name]} of {findings.runs} runs"


def _rarity(findings: Findings, failing: list[str], *, is_named: bool) -> str | None:
    """A job that names no target can do without such a test."""
    rare = steadiness.too_rare(findings)
    if not rare or (not is_named and len(rare) < len(failing)):
        return None
    return f"{one_line(rare[0])} fails in only {_share(findings, rare[0])}, too seldom to tell a fix from luck"


def _problem(targets: dict[str, Standing], findings: Findings, others: list[str]) -> str | None:
    assert findings.suite
    hint = f"; failing now: {listed(others)}" if others else ""
    for test_id, standing in targets.items():
        if standing in _PROBLEMS:
            note = f": {findings.targets[test_id].note}" if standing == "unverified" else hint
            return _PROBLEMS[standing].format(one_line(test_id)) + note
    if not targets:
        return f"no test fails without the patch{': ' * bool(findings.suite.note)}{findings.suite.note}"
    if "failed" not in targets.values():
        passes = "passes" if len(targets) == 1 else "pass"
        return f"{listed(list(targets))} already {passes} without the patch, so no fix can be shown{hint}"
    if findings.suite.state == "unverified":
        return verdict.blind_spot(findings.suite)
    return None


def _require_programs(course: Course, output: bytes) -> None:
    """A missing runner is not a failing test."""
    lacking = _LACKING.fullmatch(readable(output).strip().partition("\n")[0])
    failed = next((run for run in course.commands if run.status), None)
    if not (lacking and failed) or (failed.status != _NOT_FOUND and "-m" not in failed.argv):
        return
    cause = f"`{failed.argv[0]}` is not there" if failed.status == _NOT_FOUND else one_line(lacking[0])
    if "/" in failed.argv[0] and failed.status == _NOT_FOUND:
        raise BadInput(f"cannot run the project's commands: {cause}")
    advice = "KFC installs nothing, so put the project's toolchain on PATH or in its image"
    raise InfrastructureError(f"cannot run the project's commands: {cause}. {advice}", retryable=False)
