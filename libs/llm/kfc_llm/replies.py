"""What a model answered, in no protocol's form."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from kfc_llm.loose import as_object, as_string, count, number
from kfc_llm.prompts import Reasoning
from kfc_schemas.values import Call, Usage
from kfc_schemas.wire import Wire

BYTES_PER_TOKEN = 3
"""Source code, addresses and JSON take more tokens than prose, which has about four bytes to a token."""

TRUNCATED = "length"

_SEARCHED_CHARS = 20_000


@dataclass(frozen=True)
class Completion:
    text: str
    usage: Usage
    calls: tuple[Call, ...] = ()
    reasoning: Reasoning = field(default_factory=Reasoning)
    finish_reason: str | None = None
    wire: Wire = field(default_factory=Wire)


@dataclass(frozen=True)
class Refused:
    """The request as sent can get no reply, though another may."""

    kind: Literal["context-overflow", "no-native-tools", "timeout"]
    message: str
    wire: Wire = field(default_factory=Wire)


def objects_in(text: str) -> Iterator[dict[str, Any]]:
    """The JSON objects in a reply, the last one first: models think aloud first, and put JSON in fences."""
    text = text[-_SEARCHED_CHARS:]
    for start in reversed([index for index, character in enumerate(text) if character == "{"]):
        try:
            yield json.JSONDecoder(strict=False).raw_decode(text, start)[0]
        except (ValueError, RecursionError):
            continue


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
