"""One line of the job list, as a fold that needs none of a job's other state."""

from typing import Literal

from msgspec.structs import replace

from kfc_schemas import events as ev
from kfc_schemas.address import Record
from kfc_schemas.job import Status, status_after
from kfc_schemas.values import Usage, Value, Verdict


class JobSummary(Value, frozen=True, kw_only=True):
    job: str
    task: str
    tree: str
    title: str | None
    submitted_at: float
    status: Status | Literal["interrupted"] = "running"
    """The log never says `interrupted`; a listing does, of an embedded job whose process has gone."""
    verdict: Verdict | None = None
    flags: tuple[str, ...] = ()
    steps: int = 0
    usage: Usage = Usage()
    target: str = "kernel"
    """Or `project`."""
    epoch: int = 0
    """How often the job was resumed."""


def summarize(summary: JobSummary | None, record: Record) -> JobSummary | None:
    event = record.event
    if summary is None:
        if not isinstance(event, ev.CrashSubmitted):
            return None
        task = str((getattr(event.task, "earlier", None) or event.task).__struct_config__.tag)
        return JobSummary(
            job=record.job,
            task=task,
            tree=event.source.origin,
            title=event.title,
            submitted_at=record.at,
            target=event.target.kind,
        )
    # A cancellation can cross a job's own end. As in the fold, the first of an epoch counts.
    can_end = summary.status == "running" and record.address.slot == f"e{summary.epoch}"
    match event:
        case ev.BaselineDone():
            return replace(summary, title=event.title or summary.title)
        case ev.ModelReplied():
            return replace(summary, steps=summary.steps + 1, usage=summary.usage + event.usage)
        case ev.CodexEvent() | ev.PlanReady() | ev.LessonLearned() | ev.ReviewDone():
            return replace(summary, usage=summary.usage + event.usage)
        case ev.JobFinished() if can_end:
            return replace(summary, status=status_after(event), verdict=event.verdict, flags=event.flags)
        case ev.JobFailed() | ev.JobCancelled() if can_end:
            return replace(summary, status=status_after(event))
        case ev.JobResumed():
            return replace(summary, status="running", epoch=summary.epoch + 1)
        case _:
            return summary
