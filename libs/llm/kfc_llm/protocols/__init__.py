"""A class for each protocol, which writes a request and reads its reply."""

import re
from typing import Any, Protocol

from kfc_llm.prompts import Prompt
from kfc_llm.protocols.chat import Chat
from kfc_llm.protocols.reading import as_object
from kfc_llm.protocols.responses import Responses
from kfc_llm.replies import Completion
from kfc_schemas.wire import ModelProtocol, Wire

OWN_FIELDS = {"model", "messages", "instructions", "input", "tools", "stream"}
"""Of a request in any protocol. A user's further fields may not replace them."""

_CACHED_ON_REQUEST = re.compile("claude|anthropic", re.IGNORECASE)
"""By the model's name, since any gateway may stand before it."""


class WireFormat(Protocol):
    path: str

    def write(self, prompt: Prompt, wire: Wire) -> dict[str, Any]: ...

    def read(self, body: dict[str, Any], request: dict[str, Any]) -> Completion | None:
        """None if the body, which holds no error, is not of this protocol."""


PROTOCOLS: dict[ModelProtocol, WireFormat] = {"chat": Chat(), "responses": Responses()}


def write_request(prompt: Prompt, wire: Wire) -> dict[str, Any]:
    """All but the model's name. Every parameter is refused by some server, so none is added without need."""
    body = PROTOCOLS[wire.protocol].write(prompt, wire)
    if prompt.continued and _CACHED_ON_REQUEST.search(wire.model):
        body["cache_control"] = {"type": "ephemeral"}
    return patched({name: value for name, value in body.items() if name not in wire.declined}, wire.fields)


def patched(body: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    """As in a JSON merge patch: objects are merged, and null takes a field away."""
    result = dict(body)
    for name, value in fields.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = patched(as_object(body.get(name)), value) if isinstance(value, dict) else value
    return result
