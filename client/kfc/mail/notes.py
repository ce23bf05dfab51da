"""What stands below the `---` line, for the reader and not for the commit: who wrote the patch, and what was shown."""

from collections.abc import Iterator, Sequence

from kfc.mail.prose import single_line
from kfc_schemas.earlier import Backport
from kfc_schemas.evidence import KernelBaseline, KernelEvidence
from kfc_schemas.job import KNOWN_FIX_ATTEMPT, Job, Submission
from kfc_schemas.project import ProjectEvidence
from kfc_schemas.spec import Repair
from kfc_schemas.wording import counted
from kfc_text.showing import listed

_LISTED = 10


def subject_tag(chosen: Submission, labels: Sequence[str]) -> str:
    patch = " ".join(["PATCH", *labels])
    if not chosen.outcome.verdict.passed:
        return f"[RFC {patch} NOT PROVEN]"
    return f"[RFC {patch}]" if chosen.flags or chosen.objections else f"[{patch}]"


def warnings(chosen: Submission) -> Iterator[str]:
    outcome = chosen.outcome
    if not outcome.verdict.passed:
        yield f"NOT PROVEN: this patch is not shown to fix the bug. Its verdict is {outcome.verdict}."
    if chosen.flags:
        yield _listing("FLAGGED: this patch may only hide the symptom.", chosen.flags)
    if chosen.objections:
        yield _listing("A model that reviewed this patch objects:", chosen.objections)
    if chosen.remarks:
        yield _listing("Left to tidy:", chosen.remarks)


def model_of(job: Job) -> str | None:
    return single_line(job.model) if job.model and job.spec.task.traits.uses_model else None


def credit(job: Job, chosen: Submission) -> str:
    """Which jobs and writers a later patch owes this one's code to. Empty for a person's own."""
    task, before = job.spec.task, job.earlier.original.credit if job.earlier else ""
    is_generated = isinstance(task, Repair) and chosen.patch.attempt != KNOWN_FIX_ATTEMPT
    return "; ".join(filter(None, [before, f"in job {job.id}, by {_writer(job)}" if is_generated else ""]))


def disclosure(job: Job, chosen: Submission) -> str:
    before = job.earlier and job.earlier.original.credit
    return _own_part(job, chosen) + (
        f" The patch that it is made from was generated {single_line(before)}." if before else ""
    )


def _writer(job: Job) -> str:
    traits = job.spec.task.traits
    if traits.uses_model:
        return " ".join(filter(None, ["a language model", model_of(job)]))
    return "a recorded model, replayed" if traits.is_recorded else "an outside agent or a person"


def _own_part(job: Job, chosen: Submission) -> str:
    task, tool = job.spec.task, f"the tool KFC (job {job.id})"
    if not isinstance(task, Repair):
        return f"This patch was supplied to {tool}, which tested it and put this mail together."
    if job.earlier and chosen.patch.attempt == KNOWN_FIX_ATTEMPT:
        return f"This patch was applied to this tree and tested by {tool}, which put this mail together."
    if chosen.patch.attempt == KNOWN_FIX_ATTEMPT:
        return f"This patch is an earlier fix that {tool} found and carried over to this tree."
    work = "was adapted to this tree" if isinstance(job.earlier, Backport) else "and its description were generated"
    review = chosen.review and not chosen.review.problem and not chosen.objections
    reviewed = " A model's review in a fresh context found no objection." if review else ""
    return f"This patch {work} with {tool}, by {_writer(job)}.{reviewed}"


def testing(job: Job, chosen: Submission) -> str:
    points = [f"Unpatched: {job.baseline.reason}"] if job.baseline else []
    if job.reproducer:
        points.append("The report had no reproducer. One was written in the same job, and gives the reported crash")
    points.append(f"Patched: {chosen.validation.verdict}, {chosen.validation.reason}")
    if again := chosen.confirmation:
        points.append(f"Run again afresh: {again.verdict}, {again.reason}")
    if chosen.refutation:
        points.append(f"Challenged: {chosen.outcome.verdict}")
    baseline, evidence = job.baseline and job.baseline.evidence, chosen.outcome.evidence
    if isinstance(baseline, KernelBaseline):
        points += _kernel_points(baseline, evidence if isinstance(evidence, KernelEvidence) else KernelEvidence())
    elif isinstance(evidence, ProjectEvidence):
        points.append(f"{counted(evidence.tests_passed, 'test')} of the project's suite passed")
        if evidence.still_failing:
            points.append(f"Still failing: {listed(evidence.still_failing, _LISTED)}")
    return "\n\n".join([_listing("Testing:", tuple(points)), *_claims(chosen)])


def _claims(chosen: Submission) -> Iterator[str]:
    for heading, shown in (("Shown:", True), ("Not shown:", False)):
        if points := tuple(claim.text for claim in chosen.claims if claim.shown == shown):
            yield _listing(heading, points)


def syzbot_draft(repository: str, commit: str | None) -> str:
    """syzbot obeys a line that starts with its command, and it may be among this mail's recipients."""
    tree = f": {repository or '<git URL>'} {commit}" if commit else ""
    return (
        "To have syzbot test it, reply to its report, and to syzbot alone, with this\n"
        "patch and a line that starts with what follows the label:\n\n"
        f"  Draft: #syz test{tree}"
    )


def _kernel_points(baseline: KernelBaseline, evidence: KernelEvidence) -> Iterator[str]:
    if evidence.runs:
        length = f" for {evidence.run_seconds:g} s" if evidence.run_seconds else ""
        yield f"Each run was of the reproducer{length}, in a fresh {baseline.arch} QEMU guest ({baseline.accelerator})"
    if evidence.regression:
        yield f"The regression program {'passed' if evidence.regression.passed else 'failed'}"
    untested = ["other configs", "other architectures", "real hardware"]
    uses = f"valid uses of the changed code{' beyond what is shown below' if evidence.claims else ''}"
    yield f"Not tested: {', '.join(untested if evidence.regression else [uses, *untested])}"


def _listing(heading: str, points: tuple[str, ...]) -> str:
    more = [f"and {len(points) - _LISTED} more"] if len(points) > _LISTED else []
    return "\n".join([heading, *(f"- {single_line(point)}" for point in (*points[:_LISTED], *more))])
