"""Every event of a job. Events are stored in users' logs: a new field needs a default, and none may go away.

A `Request` waits in a service's queue for exactly one `Reply`. The other events are facts that need no answer.
"""

from typing import Any, Literal

import msgspec

from kfc_schemas.bench import Arm, BenchBug, Grade
from kfc_schemas.bisection import Amendment, Blame, Line, Probe, Purpose
from kfc_schemas.codex import CodexOrder, CodexRound
from kfc_schemas.earlier import Response
from kfc_schemas.evidence import Baseline, Evidence, Run
from kfc_schemas.lessons import Lesson
from kfc_schemas.plans import KnownFix, Lead, SimilarCase
from kfc_schemas.spec import ChallengeBudget, Cutoff, Repair, Reporter, Target, Task
from kfc_schemas.values import Blob, Call, Source, ToolMode, ToolSpec, Usage, Value, Verdict
from kfc_schemas.wire import Wire

SCHEMA_VERSION = 1

FailureKind = Literal["input", "infrastructure"]
Sign = Literal["changed-behaviour", "other-crash", "fails-on-both"]


class Event(msgspec.Struct, frozen=True, kw_only=True, tag=True, tag_field="type"):
    v: int = SCHEMA_VERSION


class Request(Event, frozen=True, kw_only=True):
    pass


class Reply(Event, frozen=True, kw_only=True):
    seconds: float = 0.0
    """How long the work took. The worker wrapper fills it in."""


class CrashSubmitted(Event, frozen=True, kw_only=True):
    source: Source
    target: Target
    task: Task
    title: str | None = None
    cutoff: Cutoff = Cutoff()
    reporter: Reporter | None = None
    blame: Blame | None = None
    """From an earlier job's bisection of this failure."""


class DeadlineSet(Event, frozen=True, kw_only=True):
    """The request with the same stage and slot fails if it has no reply after this long."""

    seconds: float


class EndpointCheckRequested(Request, frozen=True, kw_only=True):
    pass


class EndpointChecked(Reply, frozen=True, kw_only=True):
    model: str
    wire: Wire | None = None


class BaselineRequested(Request, frozen=True, kw_only=True):
    repro: Blob | None = None
    """One that the search has found. Unless the reply has a verdict, the two replace the job's own."""


class BaselineDone(Reply, frozen=True, kw_only=True):
    verdict: Verdict | None = None
    """Set when the job cannot go on, as with `not-reproduced`."""
    reason: str
    title: str | None = None
    detail: str = ""
    """The failure as the model should read it, clipped."""
    flaky: bool = False
    evidence: Baseline


class CommitsRequested(Request, frozen=True, kw_only=True):
    """Those that `bad` has and none of `good` has, for a bisection."""

    good: tuple[str, ...]
    bad: str


class CommitsListed(Reply, frozen=True, kw_only=True):
    line: Line


class ProbeRequested(Request, frozen=True, kw_only=True):
    """A commit is to be built, and run until it has shown the bug twice or has had its runs."""

    commit: str
    amendment: Amendment | None = None
    purpose: Purpose = "search"
    place: int = 0
    runs: int


class ProbeDone(Reply, frozen=True, kw_only=True):
    probe: Probe


class BisectionEnded(Event, frozen=True, kw_only=True):
    blame: Blame


class ToolsRequested(Request, frozen=True, kw_only=True):
    pass


class ToolsOffered(Reply, frozen=True, kw_only=True):
    tools: tuple[ToolSpec, ...]


class KnownFixesRequested(Request, frozen=True, kw_only=True):
    early: bool = False
    """Before the baseline, by the user's report. The answer only decides whether the model gets a head start."""


class KnownFixesFound(Reply, frozen=True, kw_only=True):
    fixes: tuple[KnownFix, ...] = ()
    """Best match first."""
    notes: tuple[str, ...] = ()
    """For the user, as when the tree already has a fix."""


class PlanRequested(Request, frozen=True, kw_only=True):
    pass


class PlanReady(Reply, frozen=True, kw_only=True):
    cases: tuple[SimilarCase, ...] = ()
    hypotheses: tuple[Lead, ...] = ()
    strategy: Lead | None = None
    suspects: tuple[Lead, ...] = ()
    steps: tuple[Lead, ...] = ()
    notes: tuple[str, ...] = ()
    """For the user, as when the model's reply was of no use."""
    usage: Usage = Usage()


class MemoryRequested(Request, frozen=True, kw_only=True):
    pass


class MemoryRecalled(Reply, frozen=True, kw_only=True):
    lessons: tuple[Lesson, ...] = ()


class LessonRequested(Request, frozen=True, kw_only=True):
    """The one request that follows `JobFinished`."""


class LessonLearned(Reply, frozen=True, kw_only=True):
    lessons: tuple[Lesson, ...] = ()
    notes: tuple[str, ...] = ()
    usage: Usage = Usage()


class LessonForgotten(Event, frozen=True, kw_only=True):
    """Follows the end of the job that taught the lesson."""

    lesson: str


class BriefRequested(Request, frozen=True, kw_only=True):
    early: bool = False
    """For a head start: from the user's report, to serve until there is a baseline."""


class BriefReady(Reply, frozen=True, kw_only=True):
    """The start of every model request of the job's attempts, or of one challenge."""

    system: str
    task: str
    tools: tuple[ToolSpec, ...]
    text_tools: str = ""
    """Follows `system` in text and mixed mode: the tools, and how to write a call."""


class Compaction(Value, frozen=True, kw_only=True):
    """Which part of the conversation a request leaves out. It changes seldom, so providers can cache the rest."""

    dropped: int = 0
    """This many of the oldest turns are left out."""
    elided: int = 0
    """This many of the oldest turns keep only the first and last lines of their text and tool output."""
    output_chars: int | None = None
    """Every remaining text and tool output is clipped to this."""


class ModelRequested(Request, frozen=True, kw_only=True):
    attempt: int
    step: int
    mode: ToolMode = "native"
    compaction: Compaction = Compaction()
    timeout: float | None = None
    notice: str = ""
    """Added to the last message, as when the steps are nearly spent."""
    codex: CodexOrder | None = None
    early: bool = False
    """It opens with the early brief."""


class ModelReplied(Reply, frozen=True, kw_only=True):
    attempt: int
    step: int
    model: str
    """The model's name, or `external` or `replay`."""
    text: str = ""
    calls: tuple[Call, ...] = ()
    finish_reason: str | None = None
    usage: Usage = Usage()
    reasoning: str = ""
    """As far as the server shows it."""
    reasoning_fields: tuple[str, ...] = ()
    """The fields of the message that held `reasoning`, and in which the server expects it back."""
    sealed: dict[str, Any] | None = None
    """What the server expects back unchanged, such as signed or encrypted reasoning."""
    wire: Wire | None = None
    """How the request was sent."""
    warning: str = ""
    """For the user, as when the server seems to have read only part of the request."""
    codex: CodexRound | None = None
    """A round's usage is in its `CodexEvent`s, not here."""


class CodexEvent(Event, frozen=True, kw_only=True):
    """Something that the Codex CLI reported, or a model reply that was relayed to it."""

    attempt: int
    step: int
    kind: str
    """Codex's type of the event or completed item, `stderr`, or `model_reply`."""
    text: str = ""
    raw: Blob | None = None
    usage: Usage = Usage()


class ModelRefused(Reply, frozen=True, kw_only=True):
    """The request as sent can get no reply. The agent changes it or ends the attempt."""

    attempt: int
    step: int
    kind: Literal["context-overflow", "no-native-tools", "timeout", "trajectory-ended"]
    message: str
    wire: Wire | None = None


class ModelCorrected(Event, frozen=True, kw_only=True):
    """What the model is told about a reply that held no call."""

    attempt: int
    step: int
    text: str


class ToolCall(Request, frozen=True, kw_only=True):
    attempt: int
    step: int
    index: int
    name: str
    arguments: str
    diff: Blob | None = None
    """The workspace that the call runs in; None is the unchanged tree."""
    timeout: float = 120


class ToolResult(Reply, frozen=True, kw_only=True):
    attempt: int
    step: int
    index: int
    output: str
    error: bool = False
    timed_out: bool = False
    full_output: Blob | None = None
    """Set when `output` is clipped."""
    diff: Blob | None = None
    """The workspace's whole diff, set only if the call changed it. Size 0 is the unchanged tree."""
    ends_attempt: str | None = None
    """Why the attempt is over, when this call ends it."""


class PatchSubmitted(Request, frozen=True, kw_only=True):
    attempt: int
    round: int
    diff: Blob
    subject: str = ""
    explanation: str = ""
    step: int = 0
    index: int = 0
    """With `step`, the `submit` call that this came from."""
    confirmation: bool = False
    """Run an already passing patch again in fresh guests."""
    response: Response | None = None
    """Of a revision."""


class ValidationDone(Reply, frozen=True, kw_only=True):
    attempt: int
    round: int
    verdict: Verdict
    reason: str
    flags: tuple[str, ...] = ()
    """Signs that the patch hides the symptom, each as `kind: where and what`."""
    detail: str = ""
    """The compiler error or new crash as the model should read it, clipped."""
    evidence: Evidence | None = None
    best_possible: bool = False
    """The patch did not pass, but none could do better, as when the job has no reproducer."""
    remarks: tuple[str, ...] = ()
    """What to tidy before the patch is sent, each as `compiler: ...` or `checkpatch: ...`. No part of the verdict."""


class ReviewRequested(Request, frozen=True, kw_only=True):
    """A model that has not seen the attempt is to judge this submission against the root cause."""

    attempt: int
    round: int
    timeout: float


class ReviewDone(Reply, frozen=True, kw_only=True):
    """An opinion. It changes neither verdict nor flags."""

    attempt: int
    round: int
    root_cause: str = ""
    objections: tuple[str, ...] = ()
    problem: str = ""
    """Why there is no opinion, if so."""
    text: str = ""
    """The reply as the model wrote it, clipped."""
    usage: Usage = Usage()
    wire: Wire | None = None


class ChallengeRequested(Request, frozen=True, kw_only=True):
    """A fresh context is to try to break a patch that has passed. The reply is its `BriefReady`.

    It then takes the course of an attempt, with the same events.
    """

    attempt: int
    """Challenges count down from -1, in this and in all their events."""
    diff: Blob
    budget: ChallengeBudget


class ComparisonRequested(Request, frozen=True, kw_only=True):
    """A challenger's program is to run with and without a patch."""

    attempt: int
    """The challenge that asks. For a program that is held against another patch, the attempt that wrote this one."""
    diff: Blob
    program: str
    objection: str = ""
    """With which it is held against that patch."""


class ComparisonDone(Reply, frozen=True, kw_only=True):
    attempt: int
    program: Blob
    reason: str
    """What it did on each side, in a line."""
    detail: str = ""
    """What it printed, and any crash, clipped."""
    ran: bool = True
    passes: bool = False
    """With the patch, in every run."""
    meets_bug: bool = False
    """Without the patch it shows the bug. A project's does if it fails there, and passes with the patch."""
    verdict: Verdict | None = None
    """Set if the runs refute the patch."""
    sign: Sign | None = None
    """Set if they show what a right patch may do too. It counts once the challenger objects."""


class ObjectionRaised(Event, frozen=True, kw_only=True):
    """The challenger holds a program against the patch."""

    attempt: int
    program: Blob
    text: str


class SearchRequested(Request, frozen=True, kw_only=True):
    """A model is to write a reproducer. The reply is its `BriefReady`, and it then takes the course of an attempt."""

    attempt: int


class ProgramSubmitted(Request, frozen=True, kw_only=True):
    """One of the search's programs is to run on the unpatched kernel."""

    attempt: int
    step: int
    index: int
    program: str
    watch_seconds: float
    once: bool = False
    options: tuple[str, ...] = ()
    """Of the user's config, which a cut kernel is to have too."""


class ProgramRan(Reply, frozen=True, kw_only=True):
    attempt: int
    program: Blob
    reason: str
    """Follows "the program"."""
    detail: str = ""
    """How far it got, what it printed, and any crash."""
    run: Run | None = None
    """None if it was refused, or does not compile."""
    reproduces: bool = False
    """The kernel itself gave the reported crash."""


class ShrinkRequested(Request, frozen=True, kw_only=True):
    """Of the search's last program, which has given the crash."""

    attempt: int


class ProgramShrunk(Reply, frozen=True, kw_only=True):
    attempt: int
    program: Blob
    statements: int
    original_statements: int
    is_minimal: bool
    """False if the time ran out first."""


class WorkFailed(Reply, frozen=True, kw_only=True):
    """A request could not be served. Never a verdict on a patch."""

    kind: FailureKind
    message: str


class AttemptEnded(Event, frozen=True, kw_only=True):
    attempt: int
    reason: str


class JobFinished(Event, frozen=True, kw_only=True):
    verdict: Verdict
    reason: str
    flags: tuple[str, ...] = ()
    attempt: int | None = None
    round: int | None = None
    """With `attempt`, the submission that was chosen."""
    patch: Blob | None = None
    choice: str = ""
    """Why it was chosen over the other patches that passed."""


class JobFailed(Event, frozen=True, kw_only=True):
    kind: FailureKind
    message: str


class JobCancelled(Event, frozen=True, kw_only=True):
    pass


class JobResumed(Event, frozen=True, kw_only=True):
    """Opens a new epoch after a failure or a cancellation. Unanswered requests are made again in new slots."""


class BudgetSpent(Event, frozen=True, kw_only=True):
    """One of the scraper's submissions of a day. It belongs to no job: its subject names the day and its number."""

    spent_on: str
    """The job."""


class BenchOpened(Event, frozen=True, kw_only=True):
    """This and the next three belong to no job: their subjects name a benchmark run."""

    data_set: str
    bugs: tuple[str, ...]
    options: dict[str, str] = msgspec.field(default_factory=dict)
    """Those that decide how a bug is fetched."""


class BenchBugFetched(Event, frozen=True, kw_only=True):
    id: str
    bug: BenchBug


class BenchBugUnavailable(Event, frozen=True, kw_only=True):
    id: str
    kind: FailureKind
    message: str


class BenchStarted(Event, frozen=True, kw_only=True):
    task: Repair
    """Of the arm `full`."""
    arms: tuple[Arm, ...]
    samples: int
    """Jobs for each bug in each arm."""
    judge: str | None = None
    """The model that grades."""
    learn_from_fix: bool = False
    real_model: bool = False
    """False when the replies may come from a script. Such a run gives no fix rate."""


class PatchGraded(Event, frozen=True, kw_only=True):
    """Follows the end of a benchmark's job: a model has compared the chosen patch with the real fix."""

    grade: Grade | None
    """None when the reply was of no use."""
    reason: str
    model: str
    request: Blob
    usage: Usage = Usage()
    """No part of the job's cost."""


class UnknownEvent(Event, frozen=True, kw_only=True):
    """Stands in for an event that this version cannot read. Never written."""

    original_type: str
    problem: str


JobEnd = JobFinished | JobFailed | JobCancelled

Billed = ModelReplied | CodexEvent | PlanReady | LessonLearned | ReviewDone
"""The events that carry a model's usage."""

AnyEvent = (
    CrashSubmitted
    | DeadlineSet
    | EndpointCheckRequested
    | EndpointChecked
    | BaselineRequested
    | BaselineDone
    | CommitsRequested
    | CommitsListed
    | ProbeRequested
    | ProbeDone
    | BisectionEnded
    | ToolsRequested
    | ToolsOffered
    | KnownFixesRequested
    | KnownFixesFound
    | PlanRequested
    | PlanReady
    | MemoryRequested
    | MemoryRecalled
    | LessonRequested
    | LessonLearned
    | LessonForgotten
    | BriefRequested
    | BriefReady
    | ModelRequested
    | ModelReplied
    | CodexEvent
    | ModelRefused
    | ModelCorrected
    | ToolCall
    | ToolResult
    | PatchSubmitted
    | ValidationDone
    | ReviewRequested
    | ReviewDone
    | ChallengeRequested
    | ComparisonRequested
    | ComparisonDone
    | ObjectionRaised
    | SearchRequested
    | ProgramSubmitted
    | ProgramRan
    | ShrinkRequested
    | ProgramShrunk
    | WorkFailed
    | AttemptEnded
    | JobFinished
    | JobFailed
    | JobCancelled
    | JobResumed
    | BudgetSpent
    | BenchOpened
    | BenchBugFetched
    | BenchBugUnavailable
    | BenchStarted
    | PatchGraded
)
