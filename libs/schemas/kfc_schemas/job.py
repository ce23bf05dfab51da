"""The state of a job. `kfc_schemas.fold` derives it from the job's events."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from kfc_schemas.address import Address, Entry
from kfc_schemas.bisection import Bisection, Blame
from kfc_schemas.challenges import Comparison, claims_of
from kfc_schemas.earlier import Earlier
from kfc_schemas.events import (
    BaselineDone,
    BriefReady,
    ChallengeRequested,
    CrashSubmitted,
    EndpointChecked,
    JobCancelled,
    JobEnd,
    JobFailed,
    JobFinished,
    KnownFixesFound,
    LessonLearned,
    LessonRequested,
    MemoryRecalled,
    ModelRefused,
    ModelReplied,
    ModelRequested,
    PatchSubmitted,
    PlanReady,
    ReviewDone,
    ToolResult,
    ValidationDone,
    WorkFailed,
)
from kfc_schemas.evidence import KernelBaseline
from kfc_schemas.programs import Candidate, Reproducer
from kfc_schemas.project import ProjectBaseline, ProjectTarget
from kfc_schemas.spec import Bisect, KernelTarget, Limits, Repair, Reproduce, Validate, bisect_in
from kfc_schemas.values import SEARCH, Blob, Call, Claim, ToolSpec, Usage
from kfc_schemas.wire import Wire
from kfc_schemas.wording import counted

T = TypeVar("T")

Status = Literal["running", "finished", "failed", "cancelled"]

KNOWN_FIX_ATTEMPT = 0
"""The attempt of a patch that comes from history."""


class Turn(Struct, frozen=True):
    """One reply of the model, and what it was told in return."""

    request: ModelRequested
    reply: ModelReplied
    results: tuple[ToolResult, ...] = ()
    correction: str | None = None


class Refusal(Struct, frozen=True):
    request: ModelRequested
    reply: ModelRefused


class PastCall(NamedTuple):
    call: Call
    diff: Blob | None
    """The workspace that it ran in."""
    result: ToolResult


class Attempt(Struct, frozen=True):
    number: int
    turns: tuple[Turn, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    diff: Blob | None = None
    seconds: float = 0.0
    end_reason: str | None = None
    challenge: ChallengeRequested | None = None
    """Set if it tries to break a patch, and not to write one. It then has a brief of its own."""
    brief: BriefReady | None = None
    start: Blob | None = None
    """The workspace before the first step."""

    @property
    def replies(self) -> int:
        """Of the model. One round of Codex takes many."""
        return sum(turn.reply.codex.replies if turn.reply.codex else 1 for turn in self.turns)

    def answered_calls(self) -> list[PastCall]:
        past = []
        diff = self.challenge.diff if self.challenge else self.start
        for turn in self.turns:
            if turn.reply.codex:
                diff = turn.reply.codex.diff
            for call, result in zip(turn.reply.calls, turn.results, strict=False):
                past.append(PastCall(call, diff, result))
                if result.diff is not None:
                    diff = result.diff if result.diff.size else None
        return past


class Submission(Struct, frozen=True):
    """A patch that has been judged."""

    patch: PatchSubmitted
    validation: ValidationDone
    confirmation: ValidationDone | None = None
    review: ReviewDone | None = None
    comparisons: tuple[Comparison, ...] = ()
    challenge_end: str | None = None
    """Why its challenger stopped, once it has."""

    @property
    def refutation(self) -> Comparison | None:
        return next((each for each in self.comparisons if each.done.verdict), None)

    @property
    def outcome(self) -> ValidationDone:
        """The validator's last word, unless a challenger's program has overturned it."""
        judged, refutation = self.confirmation or self.validation, self.refutation
        if not (refutation and refutation.done.verdict):
            return judged
        return replace(judged, verdict=refutation.done.verdict, reason=refutation.text, detail=refutation.evidence)

    @property
    def flags(self) -> tuple[str, ...]:
        raised = tuple(each.flag for each in self.comparisons if each.flag)
        return tuple(dict.fromkeys(self.validation.flags + self.outcome.flags + raised))

    @property
    def remarks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.validation.remarks + self.outcome.remarks))

    @property
    def claims(self) -> tuple[Claim, ...]:
        return (*getattr(self.outcome.evidence, "claims", ()), *self.challenge_claims)

    @property
    def challenge_claims(self) -> tuple[Claim, ...]:
        return tuple(claims_of(self.comparisons, self.challenge_end))

    @property
    def objections(self) -> tuple[str, ...]:
        raised = tuple(each.text for each in self.comparisons if each.is_opinion)
        return (self.review.objections if self.review else ()) + raised


class Job(Struct, frozen=True):
    id: str
    spec: CrashSubmitted
    submitted_at: float
    first_seq: int
    last_seq: int
    updated_at: float
    epoch: int = 0
    pending: Mapping[Address, Entry] = field(default_factory=dict)
    """Unanswered requests, by the address of their reply."""
    endpoint: EndpointChecked | None = None
    wire: Wire = field(default_factory=Wire)
    """How the endpoint was last reached, which is how the next request tries it first."""
    baseline: BaselineDone | None = None
    tools: Mapping[str, tuple[ToolSpec, ...]] = field(default_factory=dict)
    """By the queue that serves them."""
    bisection: Bisection = field(default_factory=Bisection)
    known_fixes: KnownFixesFound | None = None
    plan: PlanReady | None = None
    recalled: MemoryRecalled | None = None
    brief: BriefReady | None = None
    early_fixes: KnownFixesFound | None = None
    early_brief: BriefReady | None = None
    """Both are of a head start."""
    attempts: Mapping[int, Attempt] = field(default_factory=dict)
    challenges: Mapping[int, Attempt] = field(default_factory=dict)
    submissions: tuple[Submission, ...] = ()
    usage: Usage = field(default_factory=Usage)
    known_dollars: float = 0.0
    """Of the replies that have a price. One without must not lift the cap from them."""
    failures: tuple[tuple[Entry, WorkFailed], ...] = ()
    """The requests of this epoch that could not be served."""
    end: JobEnd | None = None
    learned: LessonLearned | None = None
    search: Attempt | None = None
    """For a reproducer."""
    candidates: tuple[Candidate, ...] = ()
    reproducer: Reproducer | None = None
    """What the search has found."""

    def attempt(self, number: int) -> Attempt:
        """Attempts count up from 1 and challenges down from -1. Both exist before their first event."""
        if number == SEARCH:
            return self.search or Attempt(number)
        start = self.earlier.start if self.earlier and number > 0 else None
        known = (self.challenges if number < 0 else self.attempts).get(number)
        return known or Attempt(number, diff=start, start=start)

    @property
    def earlier(self) -> Earlier | None:
        return self.spec.task.earlier if isinstance(self.spec.task, Repair) else None

    @property
    def given_patch(self) -> Blob | None:
        """The one that the job came with, to judge it or to start from it."""
        if self.earlier:
            return self.earlier.start or self.earlier.original.diff
        return self.spec.task.patch if isinstance(self.spec.task, Validate) else None

    @property
    def conversations(self) -> list[Attempt]:
        """The search, the attempts in their order, and then the challenges in theirs."""
        every = (*self.attempts.values(), *self.challenges.values())
        return [*filter(None, [self.search]), *sorted(every, key=lambda each: (each.number < 0, abs(each.number)))]

    @property
    def is_searching(self) -> bool:
        """For a reproducer, or will be once the kernel is built."""
        task, target = self.spec.task, self.spec.target
        if not (isinstance(task, Repair) and task.traits.makes_attempts and target.kind == "kernel") or target.repro:
            return False
        is_wanted = isinstance(task, Reproduce) or (task.reproduce and not (task.single_shot or task.earlier))
        return is_wanted and self.attempt(SEARCH).end_reason is None

    @property
    def search_failure(self) -> str | None:
        """Why a search that is over has found nothing."""
        if self.reproducer or not (self.search and self.search.end_reason):
            return None
        ran = [each.ran for each in self.candidates if each.ran.run]
        found = f"no reproducer in {counted(len(ran), 'program')}"
        if lucky := [each.program for each in ran if each.reproduces]:
            found += f", though one ({lucky[-1].digest[:12]}) gave the crash in its first run and in no later one"
        return f"{found}; {self.search.end_reason}"

    def brief_of(self, attempt: int) -> BriefReady | None:
        return self.attempt(attempt).brief if attempt < 0 else self.brief or self.early_brief

    def judged(self, diff: Blob) -> Submission | None:
        return next((submission for submission in self.submissions if submission.patch.diff == diff), None)

    def challenged(self, attempt: int) -> Submission | None:
        """What that challenge tries to break."""
        challenge = self.attempt(attempt).challenge
        return self.judged(challenge.diff) if challenge else None

    def is_current(self, address: Address) -> bool:
        """A slow replica may append an event of an epoch that is over. Every slot starts with its epoch."""
        return address.slot.partition("-")[0] == f"e{self.epoch}"

    def awaits(self, request: Address) -> bool:
        asked = self.pending.get(request.reply)
        return asked is not None and (self.end is None or isinstance(asked.event, LessonRequested))

    @property
    def learning(self) -> bool:
        """The job has finished, and memory has yet to hear of it."""
        task = self.spec.task
        has_tried = any(attempt.turns for attempt in self.attempts.values())
        wanted = isinstance(self.end, JobFinished) and isinstance(task, Repair) and task.aids.memory and has_tried
        failed = any(isinstance(asked.event, LessonRequested) for asked, _ in self.failures)
        return wanted and self.learned is None and not failed

    def cap_reached(self, limits: Limits) -> str | None:
        """Of those that all of the job's model requests share."""
        # Sums of floats fall just short: ten times $0.10 is less than $1.
        if self.known_dollars > 0 and round(self.known_dollars, 9) >= limits.dollars:
            return f"the cost cap of ${limits.dollars:.2f} was reached"
        if self.usage.tokens >= limits.tokens:
            return f"the token cap of {limits.tokens:,} was reached"
        return None

    def submission(self, attempt: int | None, round: int | None) -> Submission | None:
        return next((s for s in self.submissions if (s.patch.attempt, s.patch.round) == (attempt, round)), None)

    @property
    def chosen(self) -> Submission | None:
        return self.submission(self.end.attempt, self.end.round) if isinstance(self.end, JobFinished) else None

    @property
    def kernel(self) -> KernelTarget:
        """With any reproducer that was found. This and the next three are for code that serves one kind of target."""
        target = _narrowed(self.spec.target, KernelTarget)
        return replace(target, repro=self.reproducer.program) if self.reproducer else target

    @property
    def kernel_baseline(self) -> KernelBaseline:
        return _narrowed(self.baseline and self.baseline.evidence, KernelBaseline)

    @property
    def project(self) -> ProjectTarget:
        return _narrowed(self.spec.target, ProjectTarget)

    @property
    def project_baseline(self) -> ProjectBaseline:
        return _narrowed(self.baseline and self.baseline.evidence, ProjectBaseline)

    @property
    def bisect(self) -> Bisect | None:
        return bisect_in(self.spec.task)

    @property
    def blame(self) -> Blame | None:
        return self.bisection.blame or self.spec.blame

    @property
    def status(self) -> Status:
        return status_after(self.end)

    @property
    def title(self) -> str | None:
        return (self.baseline and self.baseline.title) or self.spec.title

    @property
    def model(self) -> str | None:
        """The one that was asked for, or else the one that the agent's endpoint has."""
        return getattr(self.spec.task, "model", None) or (self.endpoint.model if self.endpoint else None)

    @property
    def steps(self) -> int:
        return sum(len(attempt.turns) for attempt in self.conversations)


def _narrowed(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"the job has no {kind.__name__}")
    return value


def status_after(end: JobEnd | None) -> Status:
    match end:
        case JobFinished():
            return "finished"
        case JobFailed():
            return "failed"
        case JobCancelled():
            return "cancelled"
        case None:
            return "running"
