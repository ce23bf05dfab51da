"""A job's state and evidence, as text."""

from collections.abc import Iterator

from kfc.session import why_unfinished
from kfc_schemas.events import JobFinished, ReviewDone, ValidationDone
from kfc_schemas.evidence import KernelBaseline, KernelEvidence
from kfc_schemas.job import Job
from kfc_schemas.project import ProjectBaseline, ProjectEvidence
from kfc_schemas.spec import Repair, Reproduce
from kfc_schemas.wording import counted, spending
from kfc_text.showing import readable

REPLAY_NOTICE = "Only the model's replies are replayed from a recording. The tools, the build and the runs are real."

Row = tuple[str, str]


def as_text(job: Job, status: str, patch: bytes | None, reproducer: bytes | None = None) -> str:
    """The patch comes first, so that the verdict is what stays on the screen."""
    parts = [readable(reproducer).strip("\n")] if reproducer and isinstance(job.spec.task, Reproduce) else []
    if isinstance(job.spec.task, Repair) and (chosen := job.chosen) and patch:
        parts += [f"Subject: {chosen.patch.subject}", chosen.patch.explanation.strip(), readable(patch).rstrip("\n")]
    if detail := failure_detail(job):
        parts.append(detail.rstrip())
    # A value's later lines are indented, so that none can pass for a row, such as the verdict.
    parts.append("\n".join(f"{label:<11} {value}".replace("\n", "\n" + " " * 12) for label, value in rows(job, status)))
    return "\n\n".join(filter(None, parts))


def reason_of(job: Job, status: str) -> str:
    return job.end.reason if isinstance(job.end, JobFinished) else why_unfinished(job, status)


def model_warnings(job: Job) -> list[str]:
    """Signs that the model did not get its full chance. Attempts share a server, so one of each kind will do."""
    attempts = job.conversations
    cut = [turn.reply.warning for attempt in attempts for turn in attempt.turns if turn.reply.warning]
    in_text = [
        f"the endpoint refused native tools, so calls were written as text ({refusal.reply.message})"
        for attempt in attempts
        for refusal in attempt.refusals
        if refusal.reply.kind == "no-native-tools"
    ]
    return cut[:1] + in_text[:1]


def opinion(review: ReviewDone) -> str:
    if review.problem:
        return f"none, since {review.problem}"
    return f"objects: {' '.join(review.objections)}" if review.objections else "no objection"


def failure_detail(job: Job) -> str:
    chosen = job.chosen
    if job.baseline and job.baseline.verdict and isinstance(job.baseline.evidence, ProjectBaseline):
        return job.baseline.detail
    return chosen.outcome.detail if chosen and not chosen.outcome.verdict.passed else ""


def rows(job: Job, status: str) -> Iterator[Row]:
    source = job.spec.source
    yield "Job", job.id
    yield "Tree", source.origin + (f" at {source.commit[:12]}" if source.commit else "")
    if job.title:
        yield "Tests" if job.spec.target.kind == "project" else "Crash", job.title
    if job.baseline and isinstance(job.baseline.evidence, ProjectBaseline):
        yield from _project_rows(job.baseline.evidence, "" if job.baseline.verdict else job.baseline.reason)
    if job.baseline and isinstance(job.baseline.evidence, KernelBaseline):
        yield from _baseline_rows(job.baseline.evidence, job.baseline.title, job.baseline.reason)
    yield from _search_rows(job)
    yield from _bisection_rows(job)
    if chosen := job.chosen:
        yield from _validation_rows("Patched", chosen.validation)
        if chosen.confirmation:
            yield from _validation_rows("Confirmed", chosen.confirmation)
        for claim in chosen.claims:
            yield "Shown" if claim.shown else "Not shown", claim.text
            if claim.program:
                yield "Program", f"kfcctl show {job.id} --blob {claim.program.digest[:12]}"
        for held in (each for each in chosen.comparisons if each.is_held):
            if held.is_opinion and held.objection:
                yield "Objection", held.objection
        yield from (("Remark", remark) for remark in chosen.remarks)
        if chosen.review:
            yield "Review", opinion(chosen.review)
        if chosen.challenge_end:
            yield "Challenge", f"ended, since {chosen.challenge_end}"
    if isinstance(job.spec.task, Repair):
        yield from _repair_rows(job, job.spec.task)
    if isinstance(job.end, JobFinished):
        yield from (("Flag", flag) for flag in job.end.flags)
        caution = (
            " (flagged: review it, it may only hide the symptom)" if job.end.flags and job.end.verdict.passed else ""
        )
        yield "Verdict", f"{job.end.verdict}{caution}: {job.end.reason}"
    else:
        yield "Status", f"{status}: {why_unfinished(job, status)}"


def _baseline_rows(baseline: KernelBaseline, title: str | None, reason: str) -> Iterator[Row]:
    if baseline.reported_title and title and baseline.reported_title not in (title, *baseline.alt_titles):
        yield "Reported", baseline.reported_title + ("" if baseline.shows_reported else " (not the crash that occurs)")
    if baseline.added_options:
        yield "Config", f"added for the guest: {' '.join(baseline.added_options)}"
    yield from (("Given up", why) for why in baseline.discarded)
    if baseline.files:
        size = f"{baseline.files:,}" + ("" if baseline.scope == "whole" else f" of {baseline.whole_files:,}")
        yield "Kernel", f"{baseline.scope} config ({size} files), built with {baseline.compiler} for {baseline.arch}"
    yield "Unpatched", f"{reason} ({baseline.accelerator})" if baseline.runs else reason
    if baseline.reused:
        yield "Baseline", str(baseline.reused)


def _search_rows(job: Job) -> Iterator[Row]:
    if found := job.reproducer:
        yield "Reproducer", f"{found.size}; kfcctl show {job.id} --blob {found.program.digest[:12]}"
    elif job.search_failure and not isinstance(job.spec.task, Reproduce):
        yield "Search", job.search_failure


def _bisection_rows(job: Job) -> Iterator[Row]:
    for line in job.bisection.lines[:1]:
        yield "History", f"{counted(line.count, 'commit')}, {line.suspicious} of them touching a suspect"
    for probe in job.bisection.probes:
        yield probe.outcome.capitalize(), f"{probe.name}: {probe.finding}"
    if job.blame and job.blame.commit:
        yield "Fixes", str(job.blame.commit)
    elif job.blame and job.bisect is not job.spec.task:
        yield "Bisection", job.blame.reason


def _project_rows(baseline: ProjectBaseline, reason: str) -> Iterator[Row]:
    if baseline.plan and baseline.environment:
        source = f"from {baseline.contract}" if baseline.contract else "discovered"
        yield "Plan", f"{baseline.plan.system} ({source}), in the {baseline.environment.backend} environment"
    if reason:
        yield "Unpatched", reason


def _validation_rows(label: str, validation: ValidationDone) -> Iterator[Row]:
    evidence = validation.evidence
    if evidence and evidence.normalisations and label == "Patched":
        yield "Diff", "; ".join(evidence.normalisations)
    if isinstance(evidence, ProjectEvidence) and evidence.targets:
        passing = sum(standing == "passed" for standing in evidence.targets.values())
        targets = f"{passing} of {counted(len(evidence.targets), 'target')} passed"
        yield label, f"{targets}; {evidence.tests_passed} passed in the suite"
    if not isinstance(evidence, KernelEvidence):
        return
    if evidence.runs:
        yield label, _runs(evidence)
    if evidence.regression:
        yield "Regression", "passed" if evidence.regression.passed else "failed"


def _runs(evidence: KernelEvidence) -> str:
    text = f"{evidence.clean_runs} of {counted(len(evidence.runs), 'run')} clean"
    if evidence.run_seconds:
        text += f", {evidence.run_seconds:g} s each"
    if evidence.p_value is not None:
        text += f"; p = {evidence.p_value:.2g} (one-sided Fisher exact test)"
    return text


def _repair_rows(job: Job, task: Repair) -> Iterator[Row]:
    if len(job.submissions) > 1:
        for submission in job.submissions:
            flagged = ", flagged" if submission.flags else ""
            where = f"attempt {submission.patch.attempt}, round {submission.patch.round}"
            yield "Tried", f"{where}: {submission.outcome.verdict}{flagged}"
    if job.chosen and (response := job.chosen.patch.response):
        yield from (("Change", change) for change in response.changes)
    if isinstance(job.end, JobFinished) and job.end.choice:
        yield "Chosen", job.end.choice
    if task.traits.has_own_loop:
        yield "Codex", spending(sum(attempt.replies for attempt in job.attempts.values()), job.usage)
    elif task.traits.asks_model:
        yield "Model", (f"{job.model}: " if job.model else "") + spending(job.steps, job.usage)
        yield from (("Warning", warning) for warning in model_warnings(job))
    else:
        notice = REPLAY_NOTICE if task.traits.is_recorded else ""
        yield "Driver", f"{task.driver}, {counted(job.steps, 'step')}. {notice}"
