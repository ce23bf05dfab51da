"""All that a job's page shows, from the job's events and a few of its objects. No I/O."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec

from kfc_bus.progress import Doing
from kfc_crash.excerpt import excerpt
from kfc_crash.parser import parse
from kfc_crash.report import Report, Suspect
from kfc_dashboard import attempts
from kfc_dashboard.activity import Activity, activities
from kfc_dashboard.funnel import Narrowing, narrowings
from kfc_dashboard.timeline import Timeline, timeline
from kfc_schemas import events as ev
from kfc_schemas.address import Record
from kfc_schemas.backports import Row
from kfc_schemas.earlier import Revision
from kfc_schemas.errors import BadInput
from kfc_schemas.evidence import KernelBaseline, SuspectFunction
from kfc_schemas.job import Job
from kfc_schemas.spec import Repair
from kfc_schemas.values import Blob, Usage
from kfc_schemas.wording import seat_name
from kfc_text.diffs import Line, lines_of
from kfc_text.showing import readable, visible

_SUSPECTS = 6
# Any other event, such as a newer version's, is shown field by field.
_PLACED = (
    ev.Request
    | ev.JobEnd
    | ev.CrashSubmitted
    | ev.JobResumed
    | ev.DeadlineSet
    | ev.EndpointChecked
    | ev.BaselineDone
    | ev.CommitsListed
    | ev.ProbeDone
    | ev.BisectionEnded
    | ev.ToolsOffered
    | ev.KnownFixesFound
    | ev.PlanReady
    | ev.MemoryRecalled
    | ev.LessonLearned
    | ev.BriefReady
    | ev.ModelReplied
    | ev.ModelRefused
    | ev.ModelCorrected
    | ev.CodexEvent
    | ev.ToolResult
    | ev.ValidationDone
    | ev.ReviewDone
    | ev.ComparisonDone
    | ev.ObjectionRaised
    | ev.ProgramRan
    | ev.ProgramShrunk
    | ev.AttemptEnded
)


@dataclass(frozen=True)
class JobPage:
    job: Job
    records: Sequence[Record]
    objects: Mapping[Blob, bytes]
    status: str
    now: float
    doings: Sequence[Doing] = ()
    backports: Sequence[Row] = ()

    @property
    def wanted_objects(self) -> list[Blob]:
        program = self.job.reproducer.program if self.job.reproducer else None
        return [*(patch.diff for patch in self._patches), *filter(None, [self.report_blob, program])]

    @property
    def reproducer_text(self) -> str:
        found = self.job.reproducer
        return visible(readable(self.objects.get(found.program, b""))) if found else ""

    @property
    def repair(self) -> Repair | None:
        return self.job.spec.task if isinstance(self.job.spec.task, Repair) else None

    @property
    def revision(self) -> Revision | None:
        return self.job.earlier if isinstance(self.job.earlier, Revision) else None

    @property
    def finished(self) -> ev.JobFinished | None:
        return self.job.end if isinstance(self.job.end, ev.JobFinished) else None

    @cached_property
    def patch(self) -> attempts.Patch | None:
        """The chosen one, or the newest while none is."""
        if not self.finished:
            return self._patches[-1] if self._patches else None
        chosen = self.finished.attempt, self.finished.round
        return next((p for p in self._patches if (p.submitted.attempt, p.submitted.round) == chosen), None)

    @cached_property
    def courses(self) -> dict[int, list[tuple[int, attempts.Step | attempts.Patch]]]:
        return attempts.courses(self.job, self.records)

    @cached_property
    def timeline(self) -> Timeline:
        return timeline(self.records, self.now if self.status == "running" else None)

    @cached_property
    def funnel(self) -> list[Narrowing]:
        return narrowings(self.job.bisection)

    @property
    def told_text_tools(self) -> bool:
        return any(turn.request.mode != "native" for attempt in self.job.attempts.values() for turn in attempt.turns)

    @property
    def activities(self) -> list[Activity]:
        return activities(self.job, self.records, self.doings, self.now) if self.status == "running" else []

    @property
    def report_blob(self) -> Blob | None:
        """Of the crash that occurs, or until then the user's."""
        return (self.job.baseline and self.job.baseline.evidence.report) or self.job.spec.target.report

    @cached_property
    def report(self) -> Report | None:
        data = self.objects.get(self.report_blob) if self.report_blob else None
        try:
            return next(iter(parse(data)), None) if data else None
        except BadInput:
            return None

    @property
    def was_green(self) -> bool:
        """A patch may be checked on a project in which nothing fails."""
        done = self.job.baseline
        return bool(done and not done.verdict and done.evidence.kind == "project" and not done.evidence.targets)

    @property
    def failure_text(self) -> str:
        return excerpt(self.report) if self.report else self.job.baseline.detail if self.job.baseline else ""

    @property
    def suspects(self) -> list[Suspect | SuspectFunction]:
        """The ranking also guesses at files that the report does not name, which this tree may not have."""
        evidence = self.job.baseline and self.job.baseline.evidence
        located = evidence.suspects if isinstance(evidence, KernelBaseline) else ()
        ranked: Sequence[Suspect | SuspectFunction] = located or (self.report.suspects if self.report else ())
        return [each for each in ranked if each.function or each.line][:_SUSPECTS]

    @cached_property
    def costs(self) -> dict[str, Usage]:
        rows: dict[str, Usage] = {}
        for record in self.records:
            if isinstance(event := record.event, ev.Billed) and event.usage.tokens:
                name = record.address.stage.removesuffix("-done")
                if isinstance(event, ev.ModelReplied | ev.CodexEvent):
                    name = seat_name(event.attempt)
                rows[name] = rows.get(name, Usage()) + event.usage
        return rows

    @cached_property
    def other_records(self) -> list[Record]:
        unplaced = {kind for kind in {type(record.event) for record in self.records} if not issubclass(kind, _PLACED)}
        return [record for record in self.records if type(record.event) in unplaced]

    def diff_lines(self, diff: Blob) -> list[Line] | None:
        return list(lines_of(visible(readable(self.objects[diff])))) if diff in self.objects else None

    @cached_property
    def _patches(self) -> list[attempts.Patch]:
        return attempts.patches(self.job, self.records)


def type_of(event: ev.Event) -> str:
    return event.original_type if isinstance(event, ev.UnknownEvent) else type(event).__name__


def fields_of(event: ev.Event) -> Iterator[tuple[str, str | Blob]]:
    """Those that say something."""
    for name, value in msgspec.structs.asdict(event).items():
        if name in ("v", "original_type", "seconds") or value is None or value in ("", (), Usage()):
            continue
        if isinstance(value, tuple) and all(isinstance(part, str) for part in value):
            value = "\n".join(value)
        shown = value if isinstance(value, str | Blob) else json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
        yield name.replace("_", " "), shown
