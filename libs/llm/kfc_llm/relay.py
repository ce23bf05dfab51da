"""Passing on another program's streamed Responses requests, with KFC's settings, retries, errors and prices."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kfc_llm.complaints import Complaint, outage, read_complaint
from kfc_llm.endpoint import Endpoint
from kfc_llm.protocols import patched
from kfc_llm.protocols.responses import Responses, end_of_stream, read_stream, with_effort
from kfc_llm.replies import Completion, Refused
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
        request = patched({"model": self.model, **body}, with_effort(self._settings.reasoning_effort))
        request = patched(request, self._settings.fields)
        return await self._obtain(lambda seconds: self._send(request, seconds), price, progress)

    async def _send(self, request: dict[str, Any], seconds: float) -> Completion | Complaint:
        answer = await self._transport.ask(Responses.path, request, seconds)
        if answer.status == 200 and answer.body is None:
            answer = replace(answer, body=end_of_stream(answer.text))
        completion = read_stream(answer.text, answer.body, request) if answer.status == 200 else None
        return completion or read_complaint(answer, request, self._settings)
