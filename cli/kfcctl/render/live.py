"""Progress on standard error: a line per notable event, and under them what is going on now."""

import sys
import time
from typing import TYPE_CHECKING, Self

from kfc_bus.progress import Notice
from kfc_schemas import events as ev
from kfc_schemas.address import AID_QUEUES, Queue, Record
from kfc_schemas.job import Job
from kfc_schemas.wording import cost, seat_name, spending, stopwatch
from kfc_text.showing import one_line
from kfcctl.render.events import describe
from kfcctl.render.terminal import note, plain

if TYPE_CHECKING:
    from rich.live import Live

_NOTABLE = (
    ev.CrashSubmitted,
    ev.BaselineRequested,
    ev.BaselineDone,
    ev.CommitsListed,
    ev.ProbeDone,
    ev.KnownFixesFound,
    ev.PlanReady,
    ev.MemoryRecalled,
    ev.ModelRefused,
    ev.ModelCorrected,
    ev.ToolCall,
    ev.PatchSubmitted,
    ev.ValidationDone,
    ev.ReviewDone,
    ev.ChallengeRequested,
    ev.ComparisonDone,
    ev.SearchRequested,
    ev.ProgramRan,
    ev.ProgramShrunk,
    ev.AttemptEnded,
)
_STAGES = {
    ev.PatchSubmitted: "validating",
    ev.BaselineRequested: "reproducing",
    ev.CommitsRequested: "bisecting",
    ev.ProbeRequested: "bisecting",
    ev.KnownFixesRequested: "searching history",
    ev.PlanRequested: "planning",
    ev.LessonRequested: "noting lessons",
    ev.ReviewRequested: "reviewing",
    ev.ComparisonRequested: "running a challenger's program",
    ev.ProgramSubmitted: "running a program",
    ev.ShrinkRequested: "shrinking",
    ev.ToolCall: "running a tool",
    ev.ModelRequested: "waiting for a reply",
    ev.EndpointCheckRequested: "checking the model",
}
# Without a terminal there is no line to rewrite, and every update would be one more line in someone's CI log.
_SECONDS_BETWEEN_UPDATES_IN_A_FILE = 15


def _aid_asked(job: Job, failure: Record) -> str | None:
    asked = (entry.address for entry, _ in job.failures if entry.address.reply == failure.address)
    return next((address.queue for address in asked if address.queue in AID_QUEUES), None)


class LiveView:
    def __init__(self) -> None:
        self._job: Job | None = None
        self._activity = ""
        self._last_line_at = time.monotonic()
        self._live: Live | None = None
        if sys.stderr.isatty():
            from rich import console, live, spinner

            self._spinner = spinner.Spinner("dots")
            self._live = live.Live(self._spinner, console=console.Console(stderr=True), transient=True)

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def event(self, job: Job, record: Record) -> None:
        self._job, self._activity = job, ""
        event = record.event
        if isinstance(event, ev.WorkFailed) and (queue := _aid_asked(job, record)):
            self._line(record.at, f"going on without the {queue} service: {one_line(event.message)}")
        elif isinstance(event, _NOTABLE) and (text := describe(record)):
            if isinstance(event, ev.ToolCall):
                text = one_line(text, 110) + (f" [{cost(job.usage)}]" if job.usage.tokens and job.usage.dollars else "")
            self._line(record.at, text)
        elif isinstance(event, ev.ModelReplied) and event.warning:
            self._line(record.at, f"warning: {event.warning}")
        elif isinstance(event, ev.CodexEvent) and event.kind in ("command_execution", "file_change"):
            self._line(record.at, one_line(describe(record), 110))
        elif record.address.queue == Queue.EXTERNAL and isinstance(event, ev.ModelRequested) and event.step == 1:
            advice = f"`kfcctl tool {job.id}` shows the task and the tools"
            self._line(record.at, f"{seat_name(event.attempt)} is yours: {advice}")
        self._refresh()

    def progress(self, line: str) -> None:
        if isinstance(line, Notice):
            self._line(time.time(), line)
            return
        self._activity = line
        self._refresh()
        if not self._live and time.monotonic() - self._last_line_at > _SECONDS_BETWEEN_UPDATES_IN_A_FILE:
            self._line(time.time(), line)

    def _line(self, at: float, text: str) -> None:
        self._last_line_at = time.monotonic()
        line = f"[{stopwatch(max(at - self._job.submitted_at, 0)):>5}] {text}" if self._job else text
        if self._live:
            self._live.console.print(plain(line), markup=False, emoji=False, highlight=False)
        else:
            note(line)

    def _refresh(self) -> None:
        if not self._live:
            return
        from rich.text import Text

        parts = [self._activity]
        if job := self._job:
            waiting = {type(entry.event) for entry in job.pending.values()}
            parts.insert(0, next((stage for kind, stage in _STAGES.items() if kind in waiting), "working"))
            if job.steps:
                parts.append(spending(job.steps, job.usage))
        text = plain(" | ".join(filter(None, parts)))
        self._spinner.update(text=Text(text, no_wrap=True, overflow="ellipsis"))
