"""The Responses API. The server stores nothing: each request holds the whole conversation, as with chat."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from kfc_llm.prompts import Message, ModelMessage, Prompt, Reasoning, ToolMessage, UserMessage
from kfc_llm.protocols.reading import as_object, as_objects, as_string, as_text, read_call, read_usage
from kfc_llm.replies import TRUNCATED, Completion
from kfc_schemas.wire import Effort, Wire


class Responses:
    path = "/responses"

    def write(self, prompt: Prompt, wire: Wire) -> dict[str, Any]:
        body = {
            "instructions": prompt.system,
            "input": [item for message in prompt.messages for item in _items(message, wire)],
            # A strict tool can have no optional argument.
            "tools": [{"type": "function", **msgspec.structs.asdict(tool), "strict": False} for tool in prompt.tools],
            **with_effort(wire.effort),
            "include": prompt.continued and ["reasoning.encrypted_content"],
            "max_output_tokens": prompt.max_tokens,
        }
        return {name: value for name, value in body.items() if value} | {"store": False}

    def read(self, body: dict[str, Any], request: dict[str, Any]) -> Completion | None:
        if "output" not in body:
            return None
        output = as_objects(body["output"])
        messages, calls, thoughts = (
            [item for item in output if item.get("type") == kind] for kind in ("message", "function_call", "reasoning")
        )
        return Completion(
            text="\n\n".join(as_text(message.get("content")) for message in messages),
            calls=tuple(read_call(call, call.get("call_id")) for call in calls),
            reasoning=_reasoning(thoughts, messages),
            finish_reason=_cut_short(body) or ("tool_calls" if calls else "stop"),
            usage=read_usage(body.get("usage"), request, output),
        )


def with_effort(effort: Effort | None) -> dict[str, Any]:
    return {"reasoning": {"effort": effort}} if effort else {}


def end_of_stream(stream: str) -> dict[str, Any]:
    """The event that ends a streamed response, or an error."""
    for line in reversed(re.findall(r"(?m)^data:(.*)$", stream)):
        try:
            event = json.loads(line)
        except ValueError:
            continue
        match event:
            case {"type": "response.completed" | "response.incomplete"}:
                return dict(event)
            case {"type": "response.failed", "response": {"error": error}} | ({"type": "error"} as error):
                return {"error": error}
    return {"error": "the reply is no complete event stream"}


def read_stream(stream: str, end: Any, request: dict[str, Any]) -> Completion | None:
    """Of a stream that is passed on, only the usage is read."""
    match end:
        case {"type": "response.completed" | "response.incomplete", "response": dict(response)}:
            return Completion(stream, read_usage(response.get("usage"), request, response))
    return None


def _items(message: Message, wire: Wire) -> Iterator[dict[str, Any]]:
    match message:
        case UserMessage():
            yield {"role": "user", "content": message.text}
        case ToolMessage():
            yield {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
        case ModelMessage():
            sealed = message.reasoning_for(wire).sealed
            yield from sealed.get("items", ())
            # These go without the server's item ids, with which they could not be clipped.
            if message.text:
                phase = {"phase": sealed["phase"]} if "phase" in sealed else {}
                yield {"type": "message", "role": "assistant", "content": message.text, **phase}
            for call in message.calls:
                yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}


def _reasoning(thoughts: list[dict[str, Any]], messages: list[dict[str, Any]]) -> Reasoning:
    shown = (as_text(item.get("content")) or as_text(item.get("summary")) for item in thoughts)
    sealed = {
        # An item without content is only a reference to what the server was told not to store.
        "items": [
            {name: value for name, value in item.items() if value is not None}
            for item in thoughts
            if item.get("encrypted_content") or item.get("content")
        ],
        "phase": messages and as_string(messages[-1].get("phase")),
    }
    return Reasoning("\n\n".join(filter(None, shown)), sealed={name: value for name, value in sealed.items() if value})


def _cut_short(body: dict[str, Any]) -> str | None:
    if body.get("status") != "incomplete":
        return None
    reason = as_object(body.get("incomplete_details")).get("reason")
    return "content_filter" if reason == "content_filter" else TRUNCATED
