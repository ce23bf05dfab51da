"""Passing on another program's streamed Responses requests, with KFC's settings, retries, errors and prices."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kfc_llm.complaints import Complaint, outage, read_complaint
from kfc_llm.endpoint import Endpoint
from kfc_llm.protocols import patched
from kfc_llm.protocols.responses import Responses
from kfc_llm.replies import Completion, Refused, read_usage
from kfc_schemas.sizes import MAX_STREAM_BYTES
from kfc_schemas.spec import Price


class RelayClient(Endpoint):
    reply_limit = MAX_STREAM_BYTES

    async def check(self) -> None:
        if not await self._answers_at_all():
            raise outage(self._settings, "does not answer; check OPENAI_BASE_URL")

    async def complete(
        self, body: dict[str, Any], *, price: Price | None, progress: Callable[[str], None]
    ) -> Completion | Refused:
        """The completion's `text` is the whole event stream."""
        request = {"model": self.model, **body}
        if effort := self._settings.reasoning_effort:
            request = patched(request, {"reasoning": {"effort": effort}})
        request = patched(request, self._settings.fields)
        return await self._obtain(lambda seconds: self._send(request, seconds), price, progress)

    async def _send(self, request: dict[str, Any], seconds: float) -> Completion | Complaint:
        answer = await self._transport.post(Responses.path, request, seconds)
        if answer.status == 200 and answer.body is None:
            answer = replace(answer, body=_outcome(answer.text))
        match answer.status, answer.body:
            case 200, {"type": "response.completed" | "response.incomplete", "response": dict(response)}:
                return Completion(answer.text, read_usage(response.get("usage"), request, response))
            case _:
                return read_complaint(answer, request, self._settings)


def _outcome(stream: str) -> dict[str, Any]:
    """The event that ends the stream, or an error."""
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
