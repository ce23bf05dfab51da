"""What the log's facts say of a fix, and whether it is one to learn from."""

from kfc_memory.tiers import succeeded
from kfc_schemas.events import JobFinished
from kfc_schemas.job import Job, Submission
from kfc_text.diffs import changed_files
from kfc_text.showing import one_line

_FILES_SHOWN = 5


def sound_fix(job: Job, end: JobFinished) -> Submission | None:
    """The job's patch, if it was given to every check and none had anything against it."""
    fix = job.submission(end.attempt, end.round) if succeeded(end) else None
    return fix if fix and not fix.objections and job.spec.target.effort != "quick" else None


def summary(fix: Submission, diff: str) -> str:
    subject = f'"{one_line(fix.patch.subject)}"' if fix.patch.subject else "a patch"
    files = ", ".join(changed_files(diff)[:_FILES_SHOWN])
    return f"The fix was {subject}{files and f' in {files}'}."
