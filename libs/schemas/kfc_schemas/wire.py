"""How a conversation is put to a model's endpoint."""

from typing import Any, Literal

import msgspec

from kfc_schemas.values import Value

ModelProtocol = Literal["chat", "responses"]

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Wire(Value, frozen=True, kw_only=True):
    """All that a request depends on but the conversation: the settings, and what the endpoint has objected to."""

    model: str = ""
    server: str = ""
    """The endpoint's scheme, host and port. Like `model`, it is empty until one is known."""
    protocol: ModelProtocol = "chat"
    effort: Effort | None = None
    fields: dict[str, Any] = msgspec.field(default_factory=dict)
    """KFC_MODEL_FIELDS."""
    declined: tuple[str, ...] = ()
    """Fields that KFC adds of its own accord, and that the endpoint has refused."""
    reasoning: Literal["returned", "padded", "withheld"] = "returned"
    """What becomes of earlier replies' reasoning. `padded` also gives some to each reply that had none."""

    def leads_to(self, other: "Wire") -> bool:
        """Nothing shows that the two reach different models."""
        return self.model in ("", other.model) and self.server in ("", other.server)
