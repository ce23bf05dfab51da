"""A backport's table, from the states of its jobs. Pure."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from kfc_schemas.earlier import Backport, Sighting
from kfc_schemas.events import JobFailed, JobFinished
from kfc_schemas.evidence import KernelBaseline
from kfc_schemas.job import KNOWN_FIX_ATTEMPT, Job
from kfc_schemas.project import ProjectBaseline, ProjectEvidence
from kfc_schemas.values import Value, Verdict
from kfc_schemas.wording import counted
from kfc_text.showing import listed

Bug = Literal["affected", "unaffected", "has the fix", "unclear", "not known yet"]
Fix = Literal["applies", "applies, moved", "adapted", "conflicts", "needs adapting", "not needed", "not tried"]


class Row(Value, frozen=True, kw_only=True):
    tree: str
    job: str
    status: str
    """The job's, or `waiting` until its turn."""
    bug: Bug
    evidence: str
    """For what `bug` says."""
    fix: Fix
    verdict: Verdict | None = None
    """Of the patch, if the job ended with one."""
    flags: tuple[str, ...] = ()
    reason: str = ""
    """For the verdict, or why an affected tree has none."""

    @property
    def is_fixed(self) -> bool:
        return self.verdict is not None and self.verdict.passed

    @property
    def is_settled(self) -> bool:
        return self.is_fixed or self.fix == "not needed"

    @property
    def grounds(self) -> list[str]:
        return [text for text in dict.fromkeys((self.evidence, self.reason, *self.flags)) if text]


def table(jobs: Sequence[Job], status: Callable[[str, str], str]) -> list[Row]:
    """A tree that shows the bug is the proof that the reproducer works, which the others need.

    `status` is given a job and its status in the log, which cannot tell that an embedded job was interrupted.
    """
    given = (job.earlier.original.sighting for job in jobs if job.earlier)
    sighting = next(filter(None, (*given, *map(sighting_in, jobs))), None)
    return [
        _row(job, job.earlier, sighting, status(job.id, job.status))
        for job in jobs
        if isinstance(job.earlier, Backport)
    ]


def sighting_in(job: Job) -> Sighting | None:
    """None unless the job has seen its bug on the unpatched tree."""
    if job.baseline is None or job.baseline.verdict:
        return None
    if isinstance(seen := job.baseline.evidence, ProjectBaseline):
        # A tree that does not build fails every test, whatever the reason.
        return Sighting() if (seen.reproduced and seen.findings) or tests_that_show(job) else None
    if not (seen.shows_reported and seen.runs_needed):
        return None
    seconds = min(seen.run_seconds, seen.watch_seconds)
    return Sighting(runs=seen.runs_needed, watch_seconds=seconds, needs_scans=seen.needs_scans)


def tests_that_show(job: Job) -> list[str]:
    """Those that a patch has made pass, and those of the given patch's own that fail without its other changes."""
    names: list[str] = []
    for each in job.submissions:
        if isinstance(evidence := each.outcome.evidence, ProjectEvidence):
            names += evidence.targets if each.outcome.verdict.passed else ()
            is_given = each.patch.attempt == KNOWN_FIX_ATTEMPT
            names += (test.name for test in evidence.new_tests if is_given and test.before == "failed")
    return list(dict.fromkeys(names))


def _row(job: Job, backport: Backport, sighting: Sighting | None, status: str) -> Row:
    bug, evidence = _finding(job, backport, sighting)
    chosen, end = job.chosen, job.end
    reason = end.message if isinstance(end, JobFailed) else end.reason if isinstance(end, JobFinished) else ""
    return Row(
        tree=backport.name,
        job=job.id,
        status="waiting" if job.last_seq == job.first_seq else status,
        bug=bug,
        evidence=evidence,
        fix="not needed" if bug in ("unaffected", "has the fix") else _fix(job, backport),
        verdict=chosen.outcome.verdict if chosen else None,
        flags=chosen.flags if chosen else (),
        reason=reason if chosen or bug == "affected" else "",
    )


def _fix(job: Job, backport: Backport) -> Fix:
    if chosen := job.chosen:
        if chosen.patch.attempt != KNOWN_FIX_ATTEMPT:
            return "adapted"
        if not chosen.outcome.verdict.passed and sighting_in(job):
            return "needs adapting"
        return "applies" if backport.fit == "clean" else "applies, moved"
    return "conflicts" if backport.fit == "conflict" else "not tried"


def _finding(job: Job, backport: Backport, sighting: Sighting | None) -> tuple[Bug, str]:
    done = job.baseline
    if sighting_in(job) and done:
        if isinstance(done.evidence, ProjectBaseline) and not done.evidence.reproduced:
            return "affected", f"the fix's own tests fail without it: {listed(tests_that_show(job))}"
        return "affected", done.reason
    if isinstance(job.end, JobFailed):
        return "unclear", job.end.message
    if done is None or job.status != "finished":
        return "not known yet", ""
    if not (quiet := _quiet(done.evidence) if done.verdict else None):
        is_open = isinstance(done.evidence, ProjectBaseline) and not (done.verdict or done.evidence.reproduced)
        return "unclear", "the fix's own tests were not seen to fail here" if is_open else done.reason
    if doubt := next(_doubts(done.evidence, backport, sighting), None):
        return "unclear", f"{quiet}, but {doubt}"
    if backport.fit == "present":
        return "has the fix", f"{quiet}, and the fix's changes are there"
    return "unaffected", f"{quiet}, and the fix does not apply"


def _quiet(seen: KernelBaseline | ProjectBaseline) -> str | None:
    """What ran to its end without the bug, if everything did."""
    if isinstance(seen, ProjectBaseline):
        has_passed = seen.findings and set(seen.targets.values()) == {"passed"}
        return f"{listed(list(seen.targets))} {'pass' if len(seen.targets) > 1 else 'passes'}" if has_passed else None
    is_clean = {run.outcome for run in seen.runs} == {"clean"}
    return f"no crash in {counted(len(seen.runs), 'run')} of {seen.watch_seconds:g} s" if is_clean else None


def _doubts(seen: KernelBaseline | ProjectBaseline, backport: Backport, sighting: Sighting | None) -> Iterator[str]:
    """Why quiet runs may not mean that the bug is absent."""
    if isinstance(seen, KernelBaseline):
        if status := next((run.exit_status for run in seen.runs if run.exit_status), None):
            yield f"the reproducer fails with exit status {status}"
        if seen.unbuilt:
            yield f"this kernel's config does not build {listed(seen.unbuilt)}"
    if backport.fit == "present":
        return
    if backport.start:
        yield "the code that the fix changes is there"
    if backport.has_cause:
        yield "the tree has the commit that the Fixes tag names"
    if sighting is None:
        yield "the bug has been seen on no tree; add one that has it"
    elif isinstance(seen, KernelBaseline):
        if sighting.needs_scans and seen.usual_leaks is None:
            yield "this kernel cannot be scanned for leaks"
        if len(seen.runs) < sighting.runs or seen.watch_seconds < sighting.watch_seconds:
            yield f"to rule this bug out takes {counted(sighting.runs, 'run')} of {sighting.watch_seconds:g} s"
