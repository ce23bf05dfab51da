"""Chat completions, with the fields for reasoning that compatible servers have added."""

from typing import Any

import msgspec

from kfc_llm.prompts import Message, ModelMessage, Prompt, Reasoning, ToolMessage, UserMessage
from kfc_llm.protocols.reading import as_object, as_objects, as_string, as_text, read_call, read_usage
from kfc_llm.replies import TRUNCATED, Completion
from kfc_schemas.values import Call
from kfc_schemas.wire import Wire

FIRST_REASONING_FIELD = "reasoning_content"
_PLAIN = (FIRST_REASONING_FIELD, "reasoning")
"""DeepSeek's and llama.cpp's, then vLLM's and OpenRouter's."""
_SEALED = ("reasoning_details", "thinking_blocks", "extra_content")
"""OpenRouter's, LiteLLM's and Gemini's."""


class Chat:
    path = "/chat/completions"

    def write(self, prompt: Prompt, wire: Wire) -> dict[str, Any]:
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        body = {
            "messages": [*system, *(_message(message, wire) for message in prompt.messages)],
            "tools": [{"type": "function", "function": msgspec.structs.asdict(tool)} for tool in prompt.tools],
            "reasoning_effort": wire.effort,
            "max_tokens": prompt.max_tokens,
        }
        return {name: value for name, value in body.items() if value}

    def read(self, body: dict[str, Any], request: dict[str, Any]) -> Completion | None:
        if "choices" not in body and "usage" not in body:
            return None
        choice = next(iter(as_objects(body.get("choices"))), {})
        message = as_object(choice.get("message"))
        calls = as_objects(message.get("tool_calls")) or as_objects(message.get("function_call"))
        finish_reason = as_string(choice.get("finish_reason")).lower()
        return Completion(
            text=as_text(message.get("content")) or as_string(message.get("refusal")) or as_string(choice.get("text")),
            calls=tuple(
                read_call(as_object(call.get("function")) or call, call.get("id"), call.get("extra_content"))
                for call in calls
            ),
            reasoning=_reasoning(message),
            finish_reason=TRUNCATED if finish_reason in ("max_tokens", "model_length") else finish_reason or None,
            usage=read_usage(body.get("usage"), request, message),
        )


def _message(message: Message, wire: Wire) -> dict[str, Any]:
    match message:
        case UserMessage():
            return {"role": "user", "content": message.text}
        case ToolMessage():
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        case ModelMessage():
            calls = {"tool_calls": [_call(call, wire) for call in message.calls]} if message.calls else {}
            return {"role": "assistant", "content": message.text, **calls, **_handed_back(message, wire)}


def _call(call: Call, wire: Wire) -> dict[str, Any]:
    extra = {"extra_content": call.extra_content} if call.extra_content and wire.reasoning != "withheld" else {}
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}, **extra}


def _handed_back(message: ModelMessage, wire: Wire) -> dict[str, Any]:
    reasoning = message.reasoning_for(wire)
    fields = {**dict.fromkeys(reasoning.fields, reasoning.text), **reasoning.sealed}
    if wire.reasoning == "padded":
        # Some of DeepSeek's models take an empty string for a missing one.
        fields[FIRST_REASONING_FIELD] = reasoning.text or " "
    return fields


def _reasoning(message: dict[str, Any]) -> Reasoning:
    plain = {name: message[name] for name in _PLAIN if isinstance(message.get(name), str)}
    sealed = {name: message[name] for name in _SEALED if message.get(name)}
    return Reasoning(max(plain.values(), key=len, default=""), tuple(plain), sealed)
