"""Each attempt as its steps and patches, in the order in which they happened."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from kfc_schemas import events as ev
from kfc_schemas.address import Record
from kfc_schemas.job import Job, Submission
from kfc_schemas.values import SEARCH, Blob, Call


@dataclass(frozen=True)
class Action:
    name: str
    arguments: dict[str, str]
    result: ev.ToolResult | None

    @property
    def gist(self) -> str:
        return next(iter(self.arguments.values()), "")


@dataclass
class Step:
    reply: ev.ModelReplied | None = None
    actions: list[Action] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)
    """Each a heading and its text: refusals, corrections, and what Codex reported."""
    told: str = ""
    """What the request added to the conversation: a notice, or the whole prompt of a round of Codex."""


@dataclass(frozen=True)
class Patch:
    submitted: ev.PatchSubmitted
    judged: Submission | None

    @property
    def diff(self) -> Blob:
        """In the form in which it was applied, once that is known."""
        evidence = self.judged.outcome.evidence if self.judged else None
        return (evidence and evidence.diff) or self.submitted.diff


def patches(job: Job, records: Sequence[Record]) -> list[Patch]:
    """A confirmation or a resume submits a patch again. It is still one patch."""
    events = (record.event for record in records)
    found = {(e.attempt, e.round): e for e in events if isinstance(e, ev.PatchSubmitted) and not e.confirmation}
    judged = {(each.patch.attempt, each.patch.round): each for each in job.submissions}
    return [Patch(judged[key].patch if key in judged else patch, judged.get(key)) for key, patch in found.items()]


def courses(job: Job, records: Sequence[Record]) -> dict[int, list[tuple[int, Step | Patch]]]:
    """By attempt or challenge, each with the number of its step. A patch follows the step that submitted it."""
    placed: list[tuple[tuple[int, int], Step | Patch]] = [*_steps(job, records).items()]
    placed += [((patch.submitted.attempt, patch.submitted.step), patch) for patch in patches(job, records)]
    briefed = (each.number for each in job.conversations if each.brief)
    items: defaultdict[int, list[tuple[int, Step | Patch]]] = defaultdict(list, {number: [] for number in briefed})
    for (attempt, step), item in sorted(placed, key=lambda pair: pair[0]):
        items[attempt].append((step, item))
    return dict(sorted(items.items(), key=lambda pair: (pair[0] != SEARCH, pair[0] < 0, abs(pair[0]))))


def _steps(job: Job, records: Sequence[Record]) -> dict[tuple[int, int], Step]:
    steps: defaultdict[tuple[int, int], Step] = defaultdict(Step)
    for attempt in job.conversations:
        for turn in attempt.turns:
            answered = zip_longest(turn.reply.calls, turn.results[: len(turn.reply.calls)])
            actions = [Action(call.name, _arguments(call), result) for call, result in answered]
            steps[attempt.number, turn.reply.step] = Step(turn.reply, actions)
    for record in records:
        match event := record.event:
            case ev.ModelRequested() if event.codex or event.notice:
                steps[event.attempt, event.step].told = event.codex.prompt if event.codex else event.notice
            case ev.ModelRefused():
                steps[event.attempt, event.step].notes.append((event.kind, event.message))
            case ev.ModelCorrected():
                steps[event.attempt, event.step].notes.append(("correction", event.text))
            case ev.CodexEvent() if event.text:
                steps[event.attempt, event.step].notes.append((f"Codex {event.kind}", event.text))
    return steps


def _arguments(call: Call) -> dict[str, str]:
    try:
        given = json.loads(call.arguments)
        if isinstance(given, dict):
            return {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}
    except (ValueError, RecursionError):
        pass
    return {"arguments": call.arguments}
