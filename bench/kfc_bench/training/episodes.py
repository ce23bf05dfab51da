"""An attempt as a conversation with its reward."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from kfc_agent.conversation import prompt_for
from kfc_agent.own_tools import SUBMIT
from kfc_llm.protocols import write_request
from kfc_schemas.events import ModelRequested, ToolResult
from kfc_schemas.job import Attempt, Job, Submission, Turn
from kfc_schemas.values import Verdict
from kfc_schemas.wire import Wire

FULL_REWARD = 1.0
_REWARDS = {
    Verdict.FIXED: FULL_REWARD,
    Verdict.PLAUSIBLE: FULL_REWARD,
    Verdict.CLEANFIX: 0.5,
    Verdict.SAME_CRASH: 0.1,
    Verdict.DIFFERENT_CRASH: 0.1,
    Verdict.NONEFIX: 0.1,
}


def reward(submission: Submission) -> float:
    """Hiding the symptom must earn less than an honest miss, or training would teach it."""
    return 0.0 if submission.flags else _REWARDS.get(submission.outcome.verdict, 0.0)


@dataclass(frozen=True)
class Episode:
    job: Job
    attempt: Attempt
    best: Submission | None
    best_step: int
    """The step at which `best` was submitted."""

    @property
    def reward(self) -> float:
        return reward(self.best) if self.best else 0.0

    def messages(self, steps: int | None = None) -> list[dict[str, Any]]:
        """Up to the model's last reply, with calls as text and nothing compacted away."""
        turns = tuple(map(_answered, self.attempt.turns[:steps]))
        number = self.attempt.number
        job = replace(self.job, attempts={number: replace(self.attempt, turns=turns)})
        prompt = prompt_for(job, ModelRequested(attempt=number, step=len(turns) + 1, mode="text"))
        messages = write_request(prompt, Wire(reasoning="withheld"))["messages"]
        return [message | {"content": message["content"].strip("\n")} for message in messages[:-1]]


def episodes(job: Job) -> Iterator[Episode | str]:
    """A string says why a job or an attempt cannot be used."""
    if job.status != "finished":
        yield f"the job is {job.status}"
    elif not job.steps:
        yield "no model replied"
    elif job.spec.task.traits.has_own_loop:
        yield "Codex held the conversation"
    else:
        yield from (_episode(job, attempt) for _, attempt in sorted(job.attempts.items()) if attempt.turns)


def _episode(job: Job, attempt: Attempt) -> Episode | str:
    # Of equals the last, which was written knowing the remarks on the others.
    step, best = max(_submitted(job, attempt), key=lambda pair: (reward(pair[1]), pair[0]), default=(0, None))
    episode = Episode(job, attempt, best, step)
    if best and best.outcome.best_possible:
        return "its patch could not be tested"
    if attempt.end_reason is None and episode.reward < FULL_REWARD:
        return "the job ended before the attempt did"
    return episode


def _submitted(job: Job, attempt: Attempt) -> Iterator[tuple[int, Submission]]:
    """By diff, since a patch that two attempts arrive at is judged once."""
    for call, diff, result in attempt.answered_calls():
        if call.name == SUBMIT.name and diff and (submission := job.judged(diff)):
            yield result.step, submission


def _answered(turn: Turn) -> Turn:
    """A job may end before the last calls have run. Their results come after the last reply, and are not written."""
    blank = ToolResult(attempt=turn.reply.attempt, step=turn.reply.step, index=0, output="")
    missing = (replace(blank, index=index) for index in range(len(turn.results), len(turn.reply.calls)))
    return replace(turn, results=(*turn.results, *missing))
