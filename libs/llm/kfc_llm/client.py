"""A model at any OpenAI-compatible endpoint, in the protocol that it needs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kfc_llm.complaints import Complaint, as_error, outage, tools_refused
from kfc_llm.endpoint import LONGEST_RETRY_AFTER, Endpoint
from kfc_llm.exchange import Exchange
from kfc_llm.problems import Problem
from kfc_llm.prompts import Prompt, UserMessage
from kfc_llm.replies import Completion, Refused
from kfc_llm.retries import persist
from kfc_llm.settings import ModelSettings
from kfc_llm.spans import model_call
from kfc_llm.transport import SILENCE
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import Price
from kfc_schemas.values import ToolSpec
from kfc_schemas.wire import Wire

PROBE = "Reply with OK."
PROBE_TOOL = ToolSpec(
    name="note",
    description="Not needed here.",
    parameters={"type": "object", "properties": {"text": {"type": "string"}}},
)
PROBE_TOKENS = 16
"""The least that the Responses API takes."""
PROBE_SECONDS = 8.0
PROBE_RETRIES = 5
DEAD_BEHIND_GATEWAY = (502, 503, 504)


class ModelClient(Endpoint):
    """It remembers nothing of the endpoint. Each outcome has its `wire`, which the caller may give to the next."""

    async def complete(
        self,
        prompt: Prompt,
        known: Wire | None = None,
        *,
        price: Price | None = None,
        timeout: float | None = None,
        longest_pause: float = LONGEST_RETRY_AFTER,
        progress: Callable[[str], None] = lambda line: None,
    ) -> Completion | Refused:
        """Retries end when the next one would have to wait for more than `longest_pause` seconds."""
        exchange = Exchange(self._transport, self._settings, prompt, known)
        outcome = await self._obtain(exchange.send, price, progress, timeout, longest_pause)
        return replace(outcome, wire=exchange.wire)

    async def check(self, tool_mode: str = "auto", known: Wire | None = None) -> Wire:
        """Raise if no request could succeed. Any other trouble is left to the retries of the real requests."""
        tools = () if tool_mode == "text" else (PROBE_TOOL,)
        probe = Prompt("", (UserMessage(PROBE),), tools, max_tokens=PROBE_TOKENS)
        exchange = Exchange(self._transport, self._settings, probe, known)
        with model_call(self.model, self._settings.origin) as call:
            outcome = await self._probe(exchange)
            # A server looks at the account only once it has accepted the parameters.
            while isinstance(outcome, Complaint) and (plainer := _plainer(exchange.prompt, outcome, tool_mode)):
                exchange.prompt = plainer
                outcome = await self._probe(exchange)
            if isinstance(outcome, Completion):
                call.completed(outcome)
            else:
                call.failed(str(outcome.status) if outcome.status != SILENCE else "timeout")
        if isinstance(outcome, Complaint):
            self._require_passing(outcome)
        return exchange.wire

    async def _probe(self, exchange: Exchange) -> Completion | Complaint:
        """Silence passes if the server is there, as while it loads the model."""
        retries = min(self._settings.model_retries, PROBE_RETRIES)
        outcome = await persist(partial(exchange.send, PROBE_SECONDS), _is_down, retries)
        if isinstance(outcome, Complaint) and _is_down(outcome):
            raise outage(self._settings, f"is down: {outcome.summary}")
        if isinstance(outcome, Complaint) and outcome.status == SILENCE and not await self._answers_at_all():
            raise outage(self._settings, f"does not answer: {outcome.summary}; check OPENAI_BASE_URL")
        return outcome

    def _require_passing(self, complaint: Complaint) -> None:
        if complaint.answer.status == 200 and complaint.answer.text.lstrip().startswith("<"):
            raise BadInput(f"{self._settings.origin} sent a web page; check OPENAI_BASE_URL, which usually ends in /v1")
        match complaint.problem:
            case Problem.TRANSIENT | Problem.CONTEXT_OVERFLOW:
                return
            case Problem.NO_NATIVE_TOOLS:
                raise tools_refused(complaint.summary)
            case Problem.REJECTED:
                raise BadInput(
                    f"{self._settings.origin} rejects even a short request for {self.model}; "
                    f"check the reasoning effort and KFC_MODEL_FIELDS, if set ({complaint.summary})"
                )
            case _:
                raise as_error(complaint, self._settings)


def _is_down(complaint: Complaint) -> bool:
    return complaint.answer.status in DEAD_BEHIND_GATEWAY


def _plainer(probe: Prompt, complaint: Complaint, tool_mode: str) -> Prompt | None:
    """The probe without what was refused, if real requests can do without it too."""
    if complaint.problem is Problem.NO_NATIVE_TOOLS and tool_mode == "auto" and probe.tools:
        return replace(probe, tools=())
    if complaint.problem is Problem.REJECTED and probe.max_tokens:
        return replace(probe, max_tokens=None)
    return None


async def check_endpoint(settings: ModelSettings, tool_mode: str = "auto") -> Wire:
    """How the model is reached, found with a tiny request. An endpoint may lack `/models`."""
    async with ModelClient(settings) as client:
        return await client.check(tool_mode)
