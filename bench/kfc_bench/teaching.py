"""The real fix, as a lesson for a run's later jobs."""

import hashlib

from kfc_memory.service import LESSON_CHARS
from kfc_memory.situation import situation_of
from kfc_schemas.bench import RealFix
from kfc_schemas.events import LessonLearned, PatchGraded
from kfc_schemas.job import Job
from kfc_schemas.lessons import Lesson
from kfc_text.showing import one_line
from kfc_workspace.diffs import changes


def lesson_from(job: Job, fix: RealFix, diff: bytes, graded: PatchGraded | None) -> LessonLearned:
    """It goes among the job's events, so memory keeps it from other jobs on the same bug."""
    lines = (line for file in changes(diff) for hunk in file for line in hunk if not line.is_context)
    changed = " ".join(f"{line.line_type}{line.value.strip()}" for line in lines)
    parts = [
        f"The real fix was in {', '.join(fix.files[:3])}.",
        fix.subject and f'"{one_line(fix.subject, 120)}"',
        f"It changed: {one_line(changed, 200)}",
        graded and graded.grade and f"Our patch was graded {graded.grade}: {graded.reason}",
    ]
    text = one_line(" ".join(part for part in parts if part), LESSON_CHARS)
    identity = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
    lesson = Lesson(id=identity, text=text, situation=situation_of(job), outcome="from the real fix")
    return LessonLearned(lessons=(lesson,), notes=("from the real fix",))
