"""What every request to a model shares, whatever its form: retries, errors, its price and its span."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Self

import msgspec

from kfc_llm.complaints import Complaint, as_error
from kfc_llm.prices import cost
from kfc_llm.problems import Problem
from kfc_llm.replies import Completion, Refused
from kfc_llm.retries import persist
from kfc_llm.settings import ModelSettings
from kfc_llm.spans import model_call
from kfc_llm.transport import SILENCE, Transport
from kfc_schemas.sizes import MAX_REPLY_BYTES
from kfc_schemas.spec import Price

BUSY_SECONDS = 40.0
"""Some servers load the model on its first request, and answer nothing else meanwhile."""
LONGEST_RETRY_AFTER = 120.0

Send = Callable[[float], Awaitable[Completion | Complaint]]
"""One try, within so many seconds."""


class Endpoint:
    reply_limit = MAX_REPLY_BYTES

    def __init__(self, settings: ModelSettings) -> None:
        self.model = settings.require_model()
        self._settings = settings
        self._transport = Transport(settings, self.reply_limit)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def _answers_at_all(self) -> bool:
        return (await self._transport.ask("/models", None, BUSY_SECONDS)).status != SILENCE

    async def _obtain(
        self,
        send: Send,
        price: Price | None,
        progress: Callable[[str], None],
        timeout: float | None = None,
        longest_pause: float = LONGEST_RETRY_AFTER,
    ) -> Completion | Refused:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)

        def within(seconds: float) -> float:
            return min(seconds, deadline - time.monotonic())

        async def attempt() -> Completion | Complaint:
            return await send(within(self._settings.model_timeout))

        with model_call(self.model, self._settings.origin) as call:
            retries = self._settings.model_retries
            outcome = await persist(attempt, _is_transient, retries, lambda: within(longest_pause), progress)
            if isinstance(outcome, Complaint):
                refused = self._refusal(outcome, is_late=time.monotonic() >= deadline)
                call.failed(refused.kind)
                return refused
            dollars = await asyncio.to_thread(cost, outcome.usage, price, self.model, self._settings.url)
            completion = replace(outcome, usage=msgspec.structs.replace(outcome.usage, dollars=dollars))
            call.completed(completion)
            return completion

    def _refusal(self, complaint: Complaint, *, is_late: bool) -> Refused:
        """Raises unless another request could do better."""
        match complaint.problem:
            case Problem.CONTEXT_OVERFLOW:
                return Refused("context-overflow", complaint.summary)
            case Problem.NO_NATIVE_TOOLS:
                return Refused("no-native-tools", complaint.summary)
            # Only a slow model runs out of time. After an earlier setback it is an outage, which can be resumed.
            case Problem.TRANSIENT if is_late and complaint.tries == 1:
                return Refused("timeout", "the model did not reply in the time that was left")
        raise as_error(complaint, self._settings)


def _is_transient(complaint: Complaint) -> bool:
    return complaint.problem is Problem.TRANSIENT
