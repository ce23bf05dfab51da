"""Where a job's time went: a bar for each request, from its append to its reply."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kfc_schemas import events as ev
from kfc_schemas.address import Address, Queue, Record
from kfc_schemas.job import KNOWN_FIX_ATTEMPT
from kfc_schemas.wording import seat_name

_LANES = {"endpoint": "set-up", "tools": "set-up", "brief": "set-up", "recall": "memory", "learn": "memory"}
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400)
_MOST_TICKS = 8


class Bar(NamedTuple):
    """Times are seconds since the submission, less any spent between an end and a resume."""

    kind: str
    label: str
    link: str
    asked: float
    started: float
    ended: float
    outcome: str = ""
    """`failed`, `unanswered`, or nothing."""


@dataclass(frozen=True)
class Timeline:
    lanes: dict[str, list[Bar]]
    seconds: float

    @property
    def ticks(self) -> range:
        step = next((step for step in _TICK_SECONDS if self.seconds / step <= _MOST_TICKS), int(self.seconds / 4))
        # A label at the very end would not fit.
        return range(0, int(self.seconds * 0.95) + 1, step)

    def percent(self, seconds: float) -> str:
        return f"{100 * seconds / (self.seconds or 1):.3f}%"


def timeline(records: Sequence[Record], now: float | None) -> Timeline:
    """`now` is None unless the job is being worked on."""
    lanes: dict[str, list[Bar]] = {}
    waiting: dict[Address, tuple[Record, float]] = {}
    paused = at = total = 0.0
    ended_at: float | None = None

    def add(request: Record, asked: float, ended: float, reply: ev.Reply | None) -> None:
        lanes[_lane(request)].append(_bar(request, asked, ended, reply))

    def abandon(ended: float) -> None:
        for request, asked in waiting.values():
            add(request, asked, ended, None)
        waiting.clear()

    for record in records:
        event = record.event
        if isinstance(event, ev.JobResumed) and ended_at is not None:
            paused, ended_at = paused + record.at - ended_at, None
        at = record.at - records[0].at - paused
        # An inline call only waits for the validation that it starts.
        if isinstance(event, ev.Request) and record.address.queue != Queue.INLINE:
            lanes.setdefault(_lane(record), [])
            waiting[record.address.reply] = record, at
        elif isinstance(event, ev.Reply) and record.address in waiting:
            add(*waiting.pop(record.address), at, event)
        elif isinstance(event, ev.JobEnd):
            ended_at = record.at
            abandon(at)
        elif ended_at is not None:
            continue
        total = at
    if now is not None:
        total = max(now - records[0].at - paused, total)
    abandon(total)
    return Timeline(lanes, total)


def _lane(request: Record) -> str:
    if isinstance(request.event, ev.CommitsRequested | ev.ProbeRequested):
        return "bisection"
    attempt = getattr(request.event, "attempt", None)
    if attempt is None:
        return _LANES.get(request.address.stage, request.address.stage.replace("-", " "))
    return "known fixes" if attempt == KNOWN_FIX_ATTEMPT else seat_name(attempt)


def name_of(request: Record) -> str:
    return _shown(request)[1]


def _shown(request: Record) -> tuple[str, str, str]:
    """The kind, label and link of its bar."""
    match event := request.event:
        case ev.ModelRequested():
            return "model", f"step {event.step}: model", f"#a{event.attempt}s{event.step}"
        case ev.ToolCall():
            return "tool", f"step {event.step}: {event.name}", f"#a{event.attempt}s{event.step}"
        case ev.PatchSubmitted():
            label = f"{'confirming' if event.confirmation else 'validating'} patch {event.round}"
            return "validation", label, f"#a{event.attempt}r{event.round}"
        case ev.ReviewRequested():
            return "model", f"reviewing patch {event.round}", f"#a{event.attempt}r{event.round}"
        case ev.ChallengeRequested():
            return "other", "briefing the challenger", f"#a{event.attempt}"
        case ev.ComparisonRequested():
            return "validation", "running a challenger's program", f"#a{event.attempt}"
        case ev.ProgramSubmitted():
            return "validation", f"step {event.step}: running a program", f"#a{event.attempt}s{event.step}"
        case ev.ShrinkRequested():
            return "validation", "shrinking the reproducer", "#reproducer"
        case ev.CommitsRequested():
            return "other", "listing commits", "#bisection"
        case ev.ProbeRequested():
            return "validation", f"trying {event.commit:.12} {event.amendment or ''}".strip(), "#bisection"
        case ev.BaselineRequested():
            return "validation", "reproducing on the unpatched tree", "#evidence"
        case _:
            return "other", request.address.stage, f"/jobs/{request.job}/events#e{request.seq}"


def _bar(request: Record, asked: float, ended: float, reply: ev.Reply | None) -> Bar:
    started = max(ended - reply.seconds, asked) if reply and reply.seconds else asked
    outcome = "unanswered" if reply is None else "failed" if isinstance(reply, ev.WorkFailed) else ""
    return Bar(*_shown(request), asked, started, ended, outcome)
