"""Sending one prompt, in another form each time that the server objects to its form."""

import time
from typing import Any

from msgspec.structs import replace

from kfc_llm.complaints import Complaint, read_complaint
from kfc_llm.problems import Problem
from kfc_llm.prompts import Prompt
from kfc_llm.protocols import PROTOCOLS, write_request
from kfc_llm.protocols.reading import error_within
from kfc_llm.protocols.remedies import remedies
from kfc_llm.replies import Completion
from kfc_llm.settings import ModelSettings
from kfc_llm.transport import Transport
from kfc_schemas.wire import Wire


class Exchange:
    """`wire` is the form that has got furthest. A retry starts from it."""

    def __init__(self, transport: Transport, settings: ModelSettings, prompt: Prompt, known: Wire | None) -> None:
        """The settings count as they are now, and what is known counts only if it is of this model and server."""
        model, server = settings.require_model(), settings.origin
        wire = Wire(model=model, server=server, effort=settings.reasoning_effort, fields=settings.fields)
        if known and known.leads_to(wire):
            wire = replace(wire, protocol=known.protocol, declined=known.declined, reasoning=known.reasoning)
        if settings.model_protocol != "auto":
            wire = replace(wire, protocol=settings.model_protocol)
        self._transport, self._settings = transport, settings
        self.prompt, self.wire = prompt, wire

    async def send(self, seconds: float) -> Completion | Complaint:
        deadline, may_switch = time.monotonic() + seconds, self._settings.model_protocol == "auto"
        tried: list[dict[str, Any]] = []
        earlier: tuple[Wire, Complaint] | None = None
        while True:
            tried.append(self._request(self.wire))
            outcome = await self._post(tried[-1], seconds)
            if isinstance(outcome, Completion):
                return outcome
            others = remedies(outcome.problem, outcome.wording, self.wire, may_switch=may_switch)
            if remedy := next((wire for wire in others if self._request(wire) not in tried), None):
                earlier, self.wire = (self.wire, outcome), remedy
                seconds = deadline - time.monotonic()
                continue
            if earlier and outcome.problem is Problem.NO_ROUTE:
                # The other protocol is not served, so the first complaint stands.
                self.wire, outcome = earlier
            return outcome

    def _request(self, wire: Wire) -> dict[str, Any]:
        return {"model": wire.model, **write_request(self.prompt, wire)}

    async def _post(self, request: dict[str, Any], seconds: float) -> Completion | Complaint:
        protocol = PROTOCOLS[self.wire.protocol]
        answer = await self._transport.ask(protocol.path, request, seconds)
        is_sound = answer.status == 200 and isinstance(answer.body, dict) and not error_within(answer.body)
        completion = protocol.read(answer.body, request) if is_sound else None
        return completion or read_complaint(answer, request, self._settings)
