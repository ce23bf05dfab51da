"""A model request as a pure function of the log. Each request of an attempt starts with the one before it."""

import json
import re
from dataclasses import replace
from typing import Any

from kfc_agent.history import read_arguments
from kfc_agent.text_calls import write_call, written_as_text
from kfc_llm.prompts import Message, ModelMessage, Prompt, Reasoning, ToolMessage, UserMessage
from kfc_llm.protocols import write_request
from kfc_llm.protocols.chat import FIRST_REASONING_FIELD
from kfc_schemas.events import ModelReplied, ModelRequested, ToolResult
from kfc_schemas.job import Job, Refusal, Turn
from kfc_schemas.spec import Repair
from kfc_schemas.values import Call
from kfc_schemas.wire import Wire
from kfc_text.showing import clip

ELIDED_CHARS = 300


def request_body(job: Job, request: ModelRequested) -> dict[str, Any]:
    """As it was sent, but for the model's name. One that has no outcome in `job` is as it would first be tried."""
    attempt = job.attempt(request.attempt)
    asked: list[Turn | Refusal] = [*attempt.turns, *attempt.refusals]
    wire = next((each.reply.wire or Wire() for each in asked if each.request == request), job.wire)
    return write_request(prompt_for(job, request), wire)


def prompt_for(job: Job, request: ModelRequested) -> Prompt:
    """`job` may be any state from the request on."""
    if request.codex:
        return Prompt("", (UserMessage(request.codex.prompt),))
    brief, task = job.early_brief if request.early else job.brief_of(request.attempt), job.spec.task
    if brief is None or not isinstance(task, Repair):
        raise ValueError("a model request cannot precede the job's brief")
    native = request.mode != "text"
    compaction = request.compaction
    messages: list[Message] = [UserMessage(brief.task)]
    if compaction.dropped:
        _add_note(
            messages, f"[Your first {compaction.dropped} replies are left out. Your edits are still in the tree.]"
        )
    used_ids: set[str] = set()
    for turn in job.attempt(request.attempt).turns[compaction.dropped : request.step - 1]:
        _add_note(messages, turn.request.notice)
        limit = ELIDED_CHARS if turn.request.step <= compaction.elided else compaction.output_chars
        # A caller's calls and recorded ones may lack ids too, but are not in the text.
        in_text = task.traits.uses_model and written_as_text(turn.reply)
        if native and turn.reply.calls and not in_text:
            messages += _native_turn(turn, limit, used_ids)
        else:
            messages += _text_turn(turn, limit, in_text)
    _add_note(messages, request.notice)
    system = brief.system if request.mode == "native" else f"{brief.system}\n\n{brief.text_tools}"
    return Prompt(system, tuple(messages), brief.tools if native else (), continued=not task.single_shot)


def call_id(step: int, index: int) -> str:
    """Nine letters and digits, the one form that the strictest provider takes."""
    return f"k{step:05d}c{index:02d}"


def _add_note(messages: list[Message], note: str) -> None:
    """A message of its own would break the alternation of roles that many chat templates insist on."""
    if note:
        messages[-1] = replace(messages[-1], text=f"{messages[-1].text}\n\n{note}")


def _native_turn(turn: Turn, limit: int | None, used_ids: set[str]) -> list[Message]:
    reply = turn.reply
    calls, results = [], []
    for index, (call, result) in enumerate(zip(reply.calls, turn.results, strict=True)):
        id = call.id if call.id and call.id not in used_ids else call_id(turn.request.step, index)
        while id in used_ids:
            id += "x"
        used_ids.add(id)
        arguments = json.dumps(_arguments(call, limit), ensure_ascii=False)
        calls.append(Call(name=_name(call), arguments=arguments, id=id, extra_content=call.extra_content))
        results.append(ToolMessage(id, _output(result, limit)))
    return [_said(reply, _clipped(reply.text, limit), tuple(calls), limit), *results]


def _text_turn(turn: Turn, limit: int | None, in_text: bool) -> list[Message]:
    reply = turn.reply
    said = [_clipped(reply.text, limit)]
    if not in_text:
        said += [write_call(_name(call), _arguments(call, limit)) for call in reply.calls]
    told = [
        f"Result of {_name(call)}:\n{_output(result, limit)}"
        for call, result in zip(reply.calls, turn.results, strict=True)
    ]
    return [
        # Some providers refuse an empty message.
        _said(reply, "\n\n".join(said).strip() or "(no reply)", (), limit),
        UserMessage(turn.correction or "\n\n".join(told)),
    ]


def _said(reply: ModelReplied, text: str, calls: tuple[Call, ...], limit: int | None) -> ModelMessage:
    fields = reply.reasoning_fields
    if reply.wire is None and reply.reasoning and calls:
        # Logs without wires knew this one field, which went back with calls.
        fields = (FIRST_REASONING_FIELD,)
    reasoning = Reasoning(_clipped(reply.reasoning, limit), fields, reply.sealed or {})
    return ModelMessage(text, calls, reasoning, reply.wire or Wire())


def _name(call: Call) -> str:
    """Providers refuse a history that holds an ill-formed name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"


def _arguments(call: Call, limit: int | None) -> dict[str, Any]:
    """Servers parse the arguments in the history, so broken JSON would fail every later request."""
    arguments = read_arguments(call.arguments)
    if isinstance(arguments, str):
        return {}
    return {name: _clipped(value, limit) if isinstance(value, str) else value for name, value in arguments.items()}


def _output(result: ToolResult, limit: int | None) -> str:
    return _clipped(result.output, limit) if result.output.strip() else "(no output)"


def _clipped(text: str, limit: int | None) -> str:
    return text if limit is None else min(text, clip(text, limit), key=len)
