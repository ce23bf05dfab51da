"""Where an event goes. The address follows from the event's cause, and the log takes one event per address."""

from dataclasses import dataclass
from enum import StrEnum

from kfc_schemas import events as ev
from kfc_schemas.events import Event, UnknownEvent

SUBJECT_ROOT = "kfc"


class Queue(StrEnum):
    """Who acts on an event."""

    AGENT = "agent"
    """The job's decisions. Every reply goes here."""
    MODEL = "model"
    EXTERNAL = "external"
    """The model's seat under `--driver external`. No worker serves it; `kfcctl tool` does."""
    SANDBOX = "sandbox"
    CODEX = "codex"
    """The model's seat under `--driver codex`. The sandbox service has the workspaces, and serves it."""
    VALIDATOR = "validator"
    COMPILER = "compiler"
    """The validator's tools, apart so that they do not wait behind whole validations."""
    TRACE = "trace"
    PLANNER = "planner"
    MEMORY = "memory"
    CLOCK = "clock"
    """Deadlines. Whoever makes the job's decisions serves it."""
    INLINE = "inline"
    """Tool calls that the agent's decisions answer, such as `submit`. No worker serves it."""


AID_QUEUES = (Queue.TRACE, Queue.PLANNER, Queue.MEMORY)
"""A job goes on without these."""


@dataclass(frozen=True)
class Address:
    queue: str
    stage: str
    slot: str

    def subject(self, job: str) -> str:
        return f"{SUBJECT_ROOT}.{job}.{self.queue}.{self.stage}.{self.slot}"

    @property
    def reply(self) -> "Address":
        """The one address that a request's rival outcomes share."""
        return Address(Queue.AGENT, f"{self.stage}-done", self.slot)


SUBMISSION = Address(Queue.AGENT, "submit", "e0")


def end_of(epoch: int) -> Address:
    """Finishing and failing compete for this address."""
    return Address(Queue.AGENT, "end", f"e{epoch}")


def cancellation_of(epoch: int) -> Address:
    """Apart from `end_of`, so that the right to cancel is not the right to finish. The earlier of the two counts."""
    return Address("client", "end", f"e{epoch}")


def start_of(epoch: int) -> Address:
    return Address(Queue.AGENT, "resume", f"e{epoch}")


def parse_subject(subject: str) -> tuple[str, Address]:
    """Split a subject into its job and address."""
    _, job, queue, stage, slot = subject.split(".")
    return job, Address(queue, stage, slot)


_VERDICT_STAGES: dict[type[Event], tuple[str, ...]] = {
    ev.BaselineDone: ("baseline-done",),
    ev.ProgramRan: ("baseline-done",),
    ev.ProgramShrunk: ("baseline-done",),
    ev.ValidationDone: ("validate-done", "confirm-done"),
    ev.ComparisonDone: ("confirm-done",),
    ev.CommitsListed: ("confirm-done",),
    ev.ProbeDone: ("confirm-done",),
    ev.BisectionEnded: ("blame",),
    ev.JobFinished: ("end",),
}
_OF_A_BENCHMARK = (ev.BenchOpened, ev.BenchBugFetched, ev.BenchBugUnavailable, ev.BenchStarted, ev.PatchGraded)


def admitted(address: Address, event: Event) -> Event:
    """A server's permissions see only subjects, so an event counts only at the subjects of those who may give it."""
    stages = _VERDICT_STAGES.get(type(event))
    is_misplaced_verdict = stages and not (address.queue == Queue.AGENT and address.stage in stages)
    if isinstance(event, (UnknownEvent, *_expected_at(address))) and not is_misplaced_verdict:
        return event
    problem = f"it does not belong at the stage {address.stage} of the queue {address.queue}"
    return UnknownEvent(original_type=type(event).__name__, problem=problem)


def _expected_at(address: Address) -> tuple[type[Event], ...]:
    """Where others than the agent may write. A request there could pair a real verdict with another patch."""
    match address.queue, address.stage:
        case Queue.AGENT, "submit":
            return (ev.CrashSubmitted,)
        case Queue.AGENT, "resume":
            return (ev.JobResumed,)
        case Queue.AGENT, "model-done":
            return (ev.ModelReplied, ev.ModelRefused, ev.WorkFailed)
        case Queue.AGENT, stage if stage.endswith("-done"):
            return (ev.Reply,)
        case Queue.MEMORY, "forget":
            return (ev.LessonForgotten,)
        case Queue.INLINE, "codex":
            return (ev.CodexEvent,)
        case "client", _:
            return (ev.JobCancelled,)
        case "bench", _:
            return (*_OF_A_BENCHMARK, ev.LessonLearned)
        case "scraper", _:
            return (ev.BudgetSpent,)
        case _:
            return (Event,)


@dataclass(frozen=True)
class Entry:
    """An event that is to be appended."""

    address: Address
    event: Event


@dataclass(frozen=True)
class Record:
    """An event as the log holds it."""

    job: str
    address: Address
    event: Event
    seq: int
    at: float
    """Seconds since 1970, by the server's clock."""
