"""A review's request, which follows from the log alone, and the reading of its reply."""

from typing import Any

from msgspec.structs import replace

from kfc_agent.templates import render
from kfc_bus.service import Blobs
from kfc_crash.decoding import program_text
from kfc_llm.prompts import Prompt, question
from kfc_llm.protocols import write_request
from kfc_llm.replies import Completion, objects_in
from kfc_schemas.events import ReviewDone, ReviewRequested
from kfc_schemas.job import Job, Submission
from kfc_text.diffs import changed_files
from kfc_text.showing import clip, one_line, readable

MAX_OBJECTIONS = 5

_POINT_CHARS = 800
_TEXT_CHARS = 8000
_DIFF_CHARS = 20_000
_SOURCE_CHARS = 24_000
_REPRODUCER_CHARS = 4000
_READING_TOOLS = ("view", "edit", "bash", "trace")
_ACCEPTS = {"accept": True, "accepted": True, "approve": True, "reject": False, "rejected": False}


def reviewed(job: Job, request: ReviewRequested) -> Submission:
    submission = job.submission(request.attempt, request.round)
    if submission is None:
        raise ValueError("a review cannot precede its patch's verdict")
    return submission


async def review_body(job: Job, request: ReviewRequested, blobs: Blobs) -> dict[str, Any]:
    """As it was sent, but for the model's name."""
    review = reviewed(job, request).review
    return write_request(await review_prompt(job, request, blobs), (review and review.wire) or job.wire)


async def review_prompt(job: Job, request: ReviewRequested, blobs: Blobs) -> Prompt:
    """It offers no tools, and holds nothing that the author wrote but the patch and its message."""
    submission, repro = reviewed(job, request), job.spec.target.repro
    diff = await blobs.get(submission.patch.diff)
    evidence = render(
        "review_task",
        failure=f"{job.title or ''}\n\n{job.baseline.detail if job.baseline else ''}",
        reproducer=program_text(await blobs.get(repro))[-_REPRODUCER_CHARS:] if repro else "",
        sources=_source_seen(job, submission, changed_files(readable(diff))),
        message=clip(f"{submission.patch.subject}\n\n{submission.patch.explanation}", _TEXT_CHARS),
        diff=clip(readable(diff), _DIFF_CHARS),
        validation=submission.validation,
    )
    return question(render("review"), evidence)


def read_review(request: ReviewRequested, reply: Completion) -> ReviewDone:
    said = "\n".join([reply.text, *(f"{call.name} {call.arguments}" for call in reply.calls)]).strip()
    done = ReviewDone(
        attempt=request.attempt, round=request.round, text=clip(said, _TEXT_CHARS), usage=reply.usage, wire=reply.wire
    )
    for found in objects_in(reply.text.rpartition("</think>")[2]):
        accepts = _ACCEPTS.get(str(found.get("verdict")).strip().lower())
        objections = () if accepts else _points(found.get("objections"))[:MAX_OBJECTIONS]
        if accepts or (accepts is False and objections):
            return replace(done, root_cause="".join(_points(found.get("root_cause"))[:1]), objections=objections)
    return replace(done, problem="the model's reply was not a review")


def _points(value: object) -> tuple[str, ...]:
    points = []
    for item in value if isinstance(value, list) else [value]:
        parts = item.values() if isinstance(item, dict) else [item]
        points.append(one_line(" ".join(part for part in parts if isinstance(part, str)), _POINT_CHARS))
    return tuple(filter(None, points))


def _source_seen(job: Job, submission: Submission, files: list[str]) -> list[str]:
    """What tools showed of the changed files before the patch was submitted. The latest stays if not all fits."""
    patch = submission.patch
    seen: list[str] = []
    room = _SOURCE_CHARS
    for past in reversed(job.attempt(patch.attempt).answered_calls()):
        result = past.result
        is_before = (result.step, result.index) < (patch.step, patch.index)
        is_about = past.call.name in _READING_TOOLS and any(file in past.call.arguments for file in files)
        is_new = "\n" in result.output.strip() and result.output not in seen
        if is_before and is_about and is_new and not result.error and len(result.output) <= room:
            seen.append(result.output)
            room -= len(result.output)
    return seen[::-1]
