"""What every request to a model shares, whatever its form: retries, errors, its price and its span."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

import msgspec

from kfc_llm.complaints import Complaint, as_error, outage
from kfc_llm.prices import cost
from kfc_llm.problems import Problem
from kfc_llm.replies import Completion, Refused
from kfc_llm.retries import Setback, persist
from kfc_llm.settings import ModelSettings
from kfc_llm.spans import model_call
from kfc_llm.transport import NoAnswer, Transport
from kfc_schemas.sizes import MAX_REPLY_BYTES
from kfc_schemas.spec import Price

BUSY_SECONDS = 40.0
"""Some servers load the model on its first request, and answer nothing else meanwhile."""
LONGEST_RETRY_AFTER = 120.0

Send = Callable[[float], Awaitable[Completion | Complaint]]
"""One try, within so many seconds. It may raise `NoAnswer`."""


class Endpoint:
    reply_limit = MAX_REPLY_BYTES

    def __init__(self, settings: ModelSettings) -> None:
        self.model = settings.require_model()
        self._settings = settings
        self._transport = Transport(settings, self.reply_limit)

    async def close(self) -> None:
        await self._transport.close()

    async def _answers_at_all(self) -> bool:
        try:
            await self._transport.list_models(BUSY_SECONDS)
        except NoAnswer:
            return False
        return True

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

        async def attempt() -> Completion | Refused | Setback:
            return await self._try(send, within(self._settings.model_timeout))

        with model_call(self.model, self._settings.origin) as call:
            outcome = await persist(attempt, self._settings.model_retries, lambda: within(longest_pause), progress)
            if isinstance(outcome, Setback):
                outcome = self._give_up(outcome, is_late=time.monotonic() >= deadline)
            if isinstance(outcome, Refused):
                call.failed(outcome.kind)
                return outcome
            dollars = await asyncio.to_thread(cost, outcome.usage, price, self.model, self._settings.url)
            completion = replace(outcome, usage=msgspec.structs.replace(outcome.usage, dollars=dollars))
            call.completed(completion)
            return completion

    async def _try(self, send: Send, seconds: float) -> Completion | Refused | Setback:
        try:
            outcome = await send(seconds)
        except NoAnswer as silence:
            return Setback(str(silence))
        match outcome:
            case Completion():
                return outcome
            case Complaint(problem=Problem.TRANSIENT):
                return Setback(outcome.summary, outcome.retry_after)
            case Complaint(problem=Problem.CONTEXT_OVERFLOW):
                return Refused("context-overflow", outcome.summary)
            case Complaint(problem=Problem.NO_NATIVE_TOOLS):
                return Refused("no-native-tools", outcome.summary)
            case _:
                raise as_error(outcome, self._settings)

    def _give_up(self, setback: Setback, *, is_late: bool) -> Refused:
        # Only a slow model runs out of time. After an earlier setback it is an outage, which can be resumed.
        if is_late and setback.tries == 1:
            return Refused("timeout", "the model did not reply in the time that was left")
        asked = f"; it asks to wait {setback.retry_after:.0f} s" if setback.retry_after else ""
        count = f" {setback.tries} times" if setback.tries > 1 else ""
        raise outage(self._settings, f"failed{count}: {setback.message}{asked}")
