"""Holding a job against the real fix: a model's grade for its patch, and a lesson for the run's later jobs."""

import json
import re
from importlib.resources import files
from typing import get_args

from kfc.wiring import start_exporters
from kfc_bus.service import Blobs
from kfc_llm.client import ModelClient
from kfc_llm.prompts import Prompt, question
from kfc_llm.protocols import write_request
from kfc_llm.replies import Refused, objects_in
from kfc_memory.service import lesson_of
from kfc_memory.situation import situation_of
from kfc_runtime import job_traces
from kfc_schemas.bench import Grade, RealFix
from kfc_schemas.events import JobFinished, LessonLearned, PatchGraded
from kfc_schemas.job import Job
from kfc_schemas.lessons import FROM_THE_REAL_FIX
from kfc_schemas.spec import Price
from kfc_text.showing import clip, one_line, readable

_FAILURE_CHARS = 8000
_DIFF_CHARS = 30_000
_GRADES: dict[str, Grade] = {grade: grade for grade in get_args(Grade)} | {"fully-solved": "solved"}


async def grade(client: ModelClient, price: Price | None, job: Job, fix: RealFix, blobs: Blobs) -> PatchGraded:
    """An outage raises, so that the grade is asked for again."""
    prompt = await _request(job, fix, blobs)
    start_exporters()
    with job_traces.within(job.id):
        reply = await client.complete(prompt, job.wire, price=price)
    request = await blobs.put(json.dumps(write_request(prompt, reply.wire)).encode())
    if isinstance(reply, Refused):
        return PatchGraded(grade=None, reason=one_line(reply.message), model=client.model, request=request)
    given, reason = read_grade(reply.text)
    return PatchGraded(grade=given, reason=reason, model=client.model, request=request, usage=reply.usage)


def read_grade(text: str) -> tuple[Grade | None, str]:
    for found in objects_in(text):
        if given := _GRADES.get(re.sub(r"[\s_]+", "-", str(found.get("grade")).strip().lower())):
            return given, one_line(str(found.get("reason", "")))
    return None, f"the reply held no grade: {one_line(text, 200)}"


async def _request(job: Job, fix: RealFix, blobs: Blobs) -> Prompt:
    """It leaves out the author's own account of the patch, which would sway the judge."""
    assert isinstance(job.end, JobFinished) and job.end.patch
    record = {
        "title": job.title,
        "failure": clip(job.baseline.detail, _FAILURE_CHARS) if job.baseline else "",
        "real_fix": {"subject": fix.subject, "diff": clip(readable(await blobs.get(fix.diff)), _DIFF_CHARS)},
        "candidate": clip(readable(await blobs.get(job.end.patch)), _DIFF_CHARS),
        "test_result": f"{job.end.verdict}: {one_line(job.end.reason)}",
    }
    system = files("kfc_bench").joinpath("grade.md").read_text()
    return question(system, json.dumps(record))


def lesson_from(job: Job, fix: RealFix, diff: bytes, graded: PatchGraded | None) -> LessonLearned:
    """It goes among the job's events, so memory keeps it from other jobs on the same bug."""
    parts = [
        f"The real fix was in {', '.join(fix.files[:3])}.",
        fix.subject and f'"{one_line(fix.subject, 120)}"',
        graded and graded.grade and f"Our patch was graded {graded.grade}: {graded.reason}",
    ]
    lesson = lesson_of(situation_of(job), " ".join(part for part in parts if part), readable(diff), FROM_THE_REAL_FIX)
    return LessonLearned(lessons=(lesson,), notes=(FROM_THE_REAL_FIX,))
