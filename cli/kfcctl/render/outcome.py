"""A job's state and evidence, as text and as JSON."""

from collections.abc import Iterator
from typing import Any

import msgspec

from kfc_schemas.events import JobFailed, JobFinished, ValidationDone
from kfc_schemas.evidence import KernelBaseline, KernelEvidence
from kfc_schemas.job import Job, Submission
from kfc_schemas.project import ProjectBaseline, ProjectEvidence, ProjectTarget
from kfc_schemas.spec import Repair
from kfc_schemas.wording import counted, iso_time, spending
from kfc_text.showing import readable
from kfcctl.render.events import opinion

REPLAY_NOTICE = "Only the model's replies are replayed from a recording. The tools, the build and the runs are real."

Row = tuple[str, str]


def as_json(job: Job, status: str, patch: bytes | None) -> dict[str, Any]:
    finished = job.end if isinstance(job.end, JobFinished) else None
    chosen = _chosen(job)
    evidence = chosen.outcome.evidence if chosen else None
    result: dict[str, Any] = msgspec.to_builtins(
        {
            "job": job.id,
            "status": status,
            "verdict": finished and finished.verdict,
            "flags": finished.flags if finished else [],
            "reason": finished.reason if finished else why_unfinished(job, status),
            "title": job.title,
            "submitted_at": iso_time(job.submitted_at),
            "source": job.spec.source,
            "driver": job.spec.task.driver if isinstance(job.spec.task, Repair) else None,
            "subject": chosen and chosen.patch.subject,
            "explanation": chosen and chosen.patch.explanation,
            "patch": None if patch is None else readable(patch),
            "p_value": evidence.p_value if isinstance(evidence, KernelEvidence) else None,
            "baseline": job.baseline and job.baseline.evidence,
            "evidence": evidence,
            "remarks": chosen.remarks if chosen else [],
            "review": chosen and chosen.review,
            "choice": finished.choice if finished else "",
            "steps": job.steps,
            "usage": job.usage,
            "warnings": _model_warnings(job),
            "submissions": [
                {
                    "attempt": s.patch.attempt,
                    "round": s.patch.round,
                    "verdict": s.outcome.verdict,
                    "flags": s.outcome.flags,
                }
                for s in job.submissions
            ],
        }
    )
    return result


def as_text(job: Job, status: str, patch: bytes | None) -> str:
    """The patch comes first, so that the verdict is what stays on the screen."""
    parts: list[str] = []
    if isinstance(job.spec.task, Repair) and (chosen := _chosen(job)) and patch:
        parts += [f"Subject: {chosen.patch.subject}", chosen.patch.explanation.strip(), readable(patch).rstrip("\n")]
    if detail := _failure_detail(job):
        parts.append(detail.rstrip())
    # A value's later lines are indented, so that none can pass for a row, such as the verdict.
    parts.append(
        "\n".join(f"{label:<11} {value}".replace("\n", "\n" + " " * 12) for label, value in _rows(job, status))
    )
    return "\n\n".join(filter(None, parts))


def why_unfinished(job: Job, status: str) -> str:
    if isinstance(job.end, JobFailed):
        retry = f" (then: kfcctl resume {job.id})" if job.end.kind == "infrastructure" else ""
        return f"{job.end.message}{retry}"
    if status == "running":
        return f"job {job.id} is still running"
    return f"job {job.id} was {status}; continue with: kfcctl resume {job.id}"


def _chosen(job: Job) -> Submission | None:
    return job.submission(job.end.attempt, job.end.round) if isinstance(job.end, JobFinished) else None


def _failure_detail(job: Job) -> str:
    chosen = _chosen(job)
    if job.baseline and job.baseline.verdict and isinstance(job.baseline.evidence, ProjectBaseline):
        return job.baseline.detail
    return chosen.outcome.detail if chosen and not chosen.outcome.verdict.passed else ""


def _rows(job: Job, status: str) -> Iterator[Row]:
    source = job.spec.source
    yield "Job", job.id
    yield "Tree", source.origin + (f" at {source.commit[:12]}" if source.commit else "")
    if job.title:
        yield "Tests" if isinstance(job.spec.target, ProjectTarget) else "Crash", job.title
    if job.baseline and isinstance(job.baseline.evidence, ProjectBaseline):
        yield from _project_rows(job.baseline.evidence, "" if job.baseline.verdict else job.baseline.reason)
    if job.baseline and isinstance(job.baseline.evidence, KernelBaseline):
        yield from _baseline_rows(job.baseline.evidence, job.baseline.title, job.baseline.reason)
    if chosen := _chosen(job):
        yield from _validation_rows("Patched", chosen.validation)
        if chosen.confirmation:
            yield from _validation_rows("Confirmed", chosen.confirmation)
        yield from (("Remark", remark) for remark in chosen.remarks)
        if chosen.review:
            yield "Review", opinion(chosen.review)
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
        yield "Kernel", f"{baseline.scope} config ({size} files), built with {baseline.compiler}"
    yield "Unpatched", f"{reason} ({baseline.accelerator})" if baseline.runs else reason


def _project_rows(baseline: ProjectBaseline, reason: str) -> Iterator[Row]:
    if baseline.plan and baseline.environment:
        source = f"from {baseline.contract}" if baseline.contract else "discovered"
        yield "Plan", f"{baseline.plan.system} ({source}), in the {baseline.environment.backend} environment"
    if reason:
        yield "Unpatched", reason


def _patched_project_rows(label: str, evidence: ProjectEvidence) -> Iterator[Row]:
    if evidence.targets:
        passing = sum(standing == "passed" for standing in evidence.targets.values())
        targets = f"{passing} of {counted(len(evidence.targets), 'target')} passed"
        yield label, f"{targets}; {evidence.tests_passed} passed in the suite"


def _validation_rows(label: str, validation: ValidationDone) -> Iterator[Row]:
    evidence = validation.evidence
    if evidence and evidence.normalisations and label == "Patched":
        yield "Diff", "; ".join(evidence.normalisations)
    if isinstance(evidence, ProjectEvidence):
        yield from _patched_project_rows(label, evidence)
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


def _model_warnings(job: Job) -> list[str]:
    """Signs that the model did not get its full chance. Attempts share a server, so one of each kind will do."""
    attempts = job.attempts.values()
    cut = [turn.reply.warning for attempt in attempts for turn in attempt.turns if turn.reply.warning]
    in_text = [
        f"the endpoint refused native tools, so calls were written as text ({refusal.reply.message})"
        for attempt in attempts
        for refusal in attempt.refusals
        if refusal.reply.kind == "no-native-tools"
    ]
    return cut[:1] + in_text[:1]


def _repair_rows(job: Job, task: Repair) -> Iterator[Row]:
    if len(job.submissions) > 1:
        for submission in job.submissions:
            flagged = ", flagged" if submission.outcome.flags else ""
            where = f"attempt {submission.patch.attempt}, round {submission.patch.round}"
            yield "Tried", f"{where}: {submission.outcome.verdict}{flagged}"
    if isinstance(job.end, JobFinished) and job.end.choice:
        yield "Chosen", job.end.choice
    if task.driver == "codex":
        yield "Codex", spending(sum(attempt.replies for attempt in job.attempts.values()), job.usage)
    elif task.driver == "model":
        name = task.model or (job.endpoint and job.endpoint.model)
        yield "Model", (f"{name}: " if name else "") + spending(job.steps, job.usage)
        yield from (("Warning", warning) for warning in _model_warnings(job))
    else:
        yield (
            "Driver",
            f"{task.driver}, {counted(job.steps, 'step')}. {REPLAY_NOTICE if task.driver == 'replay' else ''}",
        )
