"""What a model is asked, in no protocol's form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kfc_schemas.values import Call, ToolSpec
from kfc_schemas.wire import Wire


@dataclass(frozen=True)
class Reasoning:
    """What a server sent beside a reply, and expects back with it."""

    text: str = ""
    fields: tuple[str, ...] = ()
    """Those that held `text`, which may have been empty."""
    sealed: Mapping[str, Any] = field(default_factory=dict)
    """Signed or encrypted, so it cannot be cut. Only the protocol that read it knows its form."""


@dataclass(frozen=True)
class UserMessage:
    text: str


@dataclass(frozen=True)
class ModelMessage:
    text: str
    calls: tuple[Call, ...] = ()
    reasoning: Reasoning = field(default_factory=Reasoning)
    origin: Wire = field(default_factory=Wire)

    def reasoning_for(self, wire: Wire) -> Reasoning:
        """A server refuses fields that it does not know, and cannot open what another has sealed."""
        is_its_own = self.origin.leads_to(wire) and self.origin.protocol == wire.protocol
        return self.reasoning if is_its_own and wire.reasoning != "withheld" else Reasoning()


@dataclass(frozen=True)
class ToolMessage:
    call_id: str
    text: str


Message = UserMessage | ModelMessage | ToolMessage


@dataclass(frozen=True)
class Prompt:
    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    continued: bool = False
    """A later prompt will start with this one. Only then does a write to the provider's cache pay."""
    max_tokens: int | None = None


def question(system: str, text: str) -> Prompt:
    return Prompt(system, (UserMessage(text),))
