"""What a model answered, in no protocol's form."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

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
