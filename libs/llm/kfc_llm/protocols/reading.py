"""Reading JSON in which any field may be missing, or hold anything. Compatible servers bend the formats."""

import json
import math
from typing import Any

from kfc_llm.replies import BYTES_PER_TOKEN
from kfc_schemas.values import Call, Usage

_FAILED_CHOICE = ("error", "insufficient_system_resource")


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in _as_list(value) if isinstance(item, dict)]


def as_string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_text(content: Any) -> str:
    """A string, or the text of its parts."""
    if isinstance(content, str):
        return content
    return "".join(
        as_string(part) or as_string(as_object(part).get("text")) or as_string(as_object(part).get("refusal"))
        for part in _as_list(content)
    )


def number(fields: dict[str, Any], *names: str) -> float | None:
    """Under the first of the names that has a sensible one."""
    for name in names:
        value = fields.get(name)
        if isinstance(value, int | float) and 0 <= value < 1e12:
            return float(value)
    return None


def count(fields: dict[str, Any], *names: str) -> int:
    return int(number(fields, *names) or 0)


def error_within(body: Any) -> Any:
    """A provider that fails after it has sent the status 200 says so in the body, or in a choice."""
    body = as_object(body)
    choices = as_objects(body.get("choices"))
    for choice in choices[:1]:
        if choice.get("error") or choice.get("finish_reason") in _FAILED_CHOICE:
            return choice.get("error") or body.get("error") or f"the reply ended with {choice['finish_reason']}"
    if body.get("status") in ("failed", "cancelled"):
        return body.get("error") or f"the response has the status {body['status']}"
    return None if choices else body.get("error")


def read_call(function: dict[str, Any], id: Any, extra_content: Any = None) -> Call:
    arguments = function.get("arguments")
    if not isinstance(arguments, str):
        arguments = "{}" if arguments is None else json.dumps(arguments, ensure_ascii=False)
    return Call(
        name=as_string(function.get("name")),
        arguments=arguments,
        id=as_string(id),
        extra_content=as_object(extra_content) or None,
    )


def read_usage(reported: Any, request: dict[str, Any], output: Any) -> Usage:
    """`dollars` is what the server reports, or None."""
    usage = as_object(reported)
    read = count(usage, "prompt_tokens", "input_tokens")
    written = count(usage, "completion_tokens", "output_tokens")
    # A server that counts nothing sends zeros throughout.
    is_counted = written or (read and number(usage, "completion_tokens", "output_tokens") is not None)
    if read:
        # Some servers bill for reasoning but show it only in the total.
        written = max(written, count(usage, "total_tokens") - read)
    read = read or _estimate(request)
    details = as_object(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    cached = count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens", "cache_read_input_tokens")
    stored = count(details, "cache_write_tokens") or count(usage, "cache_creation_input_tokens")
    return Usage(
        input_tokens=read,
        cached_tokens=min(cached, read),
        cache_write_tokens=min(stored, max(read - cached, 0)),
        output_tokens=written if written or is_counted else _estimate(output),
        dollars=number(usage, "cost", "estimated_cost"),
    )


def _estimate(value: Any) -> int:
    return math.ceil(len(json.dumps(value)) / BYTES_PER_TOKEN)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if isinstance(value, dict) and value else []
