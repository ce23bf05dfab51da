"""Model calls in OpenTelemetry's GenAI conventions. Messages and error texts, which may quote them, are left out."""

import contextlib
import re
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

from opentelemetry import metrics, trace

from kfc_llm.replies import Completion

# The bounds that the conventions advise.
_SECONDS = [0.01 * 2**power for power in range(14)]
_TOKENS = [4**power for power in range(14)]
_FINISH_REASON = re.compile(r"[a-z_]{1,32}")

_tracer = trace.get_tracer("kfc_llm")
_meter = metrics.get_meter("kfc_llm")
_seconds = _meter.create_histogram(
    "gen_ai.client.operation.duration",
    "s",
    "A model call with its retries",
    explicit_bucket_boundaries_advisory=_SECONDS,
)
_tokens = _meter.create_histogram(
    "gen_ai.client.token.usage", "{token}", "Tokens of a model call", explicit_bucket_boundaries_advisory=_TOKENS
)


class ModelCall:
    def __init__(self, span: trace.Span, labels: dict[str, str | int]) -> None:
        self._span = span
        self._labels = labels

    def completed(self, completion: Completion) -> None:
        usage = completion.usage
        for kind, count in (("input", usage.input_tokens), ("output", usage.output_tokens)):
            self._span.set_attribute(f"gen_ai.usage.{kind}_tokens", count)
            _tokens.record(count, {**self._labels, "gen_ai.token.type": kind})
        self._span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens)
        if usage.cache_write_tokens:
            self._span.set_attribute("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_tokens)
        if usage.dollars is not None:
            self._span.set_attribute("kfc.dollars", usage.dollars)
        if completion.finish_reason and _FINISH_REASON.fullmatch(completion.finish_reason):
            self._span.set_attribute("gen_ai.response.finish_reasons", [completion.finish_reason])

    def failed(self, kind: str) -> None:
        self._labels["error.type"] = kind
        self._span.set_attribute("error.type", kind)
        self._span.set_status(trace.StatusCode.ERROR)


@contextlib.contextmanager
def model_call(model: str, origin: str) -> Iterator[ModelCall]:
    server = urlsplit(origin)
    labels: dict[str, str | int] = {
        "gen_ai.operation.name": "chat",
        # The API that is spoken. Who is behind a compatible server cannot be known.
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": model,
        "server.address": server.hostname or "",
        "server.port": server.port or (443 if server.scheme == "https" else 80),
    }
    started = time.monotonic()
    with _tracer.start_as_current_span(
        f"chat {model}",
        kind=trace.SpanKind.CLIENT,
        attributes=labels,
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        call = ModelCall(span, labels)
        try:
            yield call
        except Exception as error:
            call.failed(type(error).__name__)
            raise
        finally:
            _seconds.record(time.monotonic() - started, labels)
