"""Lessons that the log's facts give without a model."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby

from kfc_memory.tiers import succeeded
from kfc_schemas.events import JobFinished
from kfc_schemas.job import Attempt, Job, Submission
from kfc_schemas.lessons import LessonKind
from kfc_schemas.values import Blob, Call, Verdict
from kfc_text.diffs import changed_files
from kfc_text.showing import one_line

Texts = dict[LessonKind, str]
Diffs = Mapping[Blob, str]

_FUNCTION = re.compile(r"^@@ [^@\n]+ @@ [^(\n]*?(\w+)\s*\(", re.M)
_PROGRAM = re.compile(r"\s*(?:cd \S+\s*(?:&&|;)\s*)?((?:git )?[\w.-]{1,24})(?:\s|$)")
_SHOWN = 3
_LONGEST_SEQUENCE = 12


def from_facts(job: Job, end: JobFinished, diffs: Diffs) -> Texts:
    fix = job.submission(end.attempt, end.round) if succeeded(end) else None
    texts: Texts = {
        "experience": _experience(job, end, fix, diffs),
        "technique": " ".join(_techniques(job, fix, diffs)),
        "tools": _sequence(job.attempt(fix.patch.attempt)) if fix else _failing_tools(job),
    }
    return {kind: text for kind, text in texts.items() if text}


def outcome(verdict: Verdict, flags: tuple[str, ...]) -> str:
    return f"{verdict}, but flagged as hiding the symptom" if verdict.passed and flags else str(verdict)


def _experience(job: Job, end: JobFinished, fix: Submission | None, diffs: Diffs) -> str:
    rejected = [each for each in job.submissions if each is not fix and (each.flags or not each.outcome.verdict.passed)]
    tried = "; ".join(f"{_patch(each, diffs)}: {outcome(each.outcome.verdict, each.flags)}" for each in rejected[-2:])
    parts = [
        fix and f"The fix was {_patch(fix, diffs)}. {one_line(fix.patch.explanation, 200)}",
        tried and f"Tried: {tried}.",
        not job.submissions and f"No patch came of {job.steps} steps: {one_line(end.reason, 200)}",
    ]
    return " ".join(part for part in parts if part)


def _patch(submission: Submission, diffs: Diffs) -> str:
    files = ", ".join(changed_files(diffs[submission.patch.diff])[:_SHOWN])
    subject = f'"{one_line(submission.patch.subject, 80)}"' if submission.patch.subject else "a patch"
    return f"{subject} in {files}" if files else subject


def _techniques(job: Job, fix: Submission | None, diffs: Diffs) -> Iterator[str]:
    functions = _FUNCTION.findall(diffs[fix.patch.diff]) if fix else []
    if functions and job.baseline:
        if not set(functions).isdisjoint(re.findall(r"\w+", job.title or "")):
            yield "The fault was in the function that the title names, so read that one first."
        elif not set(functions).isdisjoint(re.findall(r"\w+", job.baseline.detail)):
            yield "The fault was not in the function that the title names, but in another that the report shows."
        else:
            yield "The fault was in a function that the report does not show, so follow the data beyond the stack."
    verdicts = {each.outcome.verdict for each in job.submissions}
    if Verdict.BUILD_FAILED in verdicts:
        yield "A round was lost to a patch that did not build: compile before you submit."
    if Verdict.REGRESSION in verdicts:
        yield "A patch stopped the failure by breaking the feature: keep the normal path working."
    if Verdict.DIFFERENT_CRASH in verdicts:
        yield "A patch only moved the crash: check every other use of the same object."
    if flags := sorted({flag.partition(":")[0] for each in job.submissions for flag in each.flags}):
        yield f"Patches were flagged ({', '.join(flags)}): mend the cause, not the symptom."


def _sequence(attempt: Attempt) -> str:
    worked = (_name(call) for call, _, result in attempt.answered_calls() if not result.error)
    names = [name for name, _ in groupby(worked)]
    if len(names) > _LONGEST_SEQUENCE:
        names = [*names[: _LONGEST_SEQUENCE // 2], "...", *names[-_LONGEST_SEQUENCE // 2 :]]
    return f"These calls led to the fix: {' > '.join(names)}" if names else ""


def _failing_tools(job: Job) -> str:
    failed = Counter(
        _name(call)
        for attempt in job.attempts.values()
        for call, _, result in attempt.answered_calls()
        if (result.error or result.timed_out) and call.name != "submit"
    )
    names = sorted(name for name, times in failed.most_common(_SHOWN) if times > 1)
    return f"These calls failed or timed out again and again: {', '.join(names)}" if names else ""


def _name(call: Call) -> str:
    """`bash` says too little, and a whole command fits only its own job."""
    try:
        program = _PROGRAM.match(json.loads(call.arguments)["command"]) if call.name == "bash" else None
    except (ValueError, KeyError, TypeError, RecursionError):
        program = None
    return f"bash({program[1]})" if program else one_line(call.name, 40)
