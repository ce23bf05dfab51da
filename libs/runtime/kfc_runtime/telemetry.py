"""Structured logs that carry the trace they belong to. They go where the context says, and by default nowhere."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TextIO

from opentelemetry import trace

# structlog loads rich if it can, for a renderer that we do not use.
_hides_rich = sys.modules.setdefault("rich", None) is None  # type: ignore[arg-type]
try:
    import structlog
    from structlog.typing import EventDict, FilteringBoundLogger, Processor, WrappedLogger
finally:
    if _hides_rich:
        del sys.modules["rich"]

_sink: ContextVar[TextIO | None] = ContextVar("sink", default=None)


class _Router:
    """A stream that writes to the context's sink, or else to that of the process."""

    fallback: TextIO | None = None

    def write(self, text: str) -> None:
        if (sink := _sink.get() or self.fallback) and not sink.closed:
            sink.write(text)
            sink.flush()

    def flush(self) -> None:
        pass


def _add_trace_ids(_logger: WrappedLogger, _level: str, entry: EventDict) -> EventDict:
    context = trace.get_current_span().get_span_context()
    if context.is_valid:
        entry["trace_id"] = trace.format_trace_id(context.trace_id)
        entry["span_id"] = trace.format_span_id(context.span_id)
    return entry


_router = _Router()
_SHARED: list[Processor] = [
    structlog.contextvars.merge_contextvars,
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso"),
    _add_trace_ids,
    structlog.processors.format_exc_info,
]
_JSON = structlog.processors.JSONRenderer()
_LEVEL = structlog.make_filtering_bound_logger(logging.INFO)
_writer = structlog.WriteLogger(_router)  # type: ignore[arg-type]

log: FilteringBoundLogger = structlog.wrap_logger(_writer, [*_SHARED, _JSON], _LEVEL, dict)
"""It neither reads nor changes structlog's global configuration, which belongs to the program that embeds us."""

bound = structlog.contextvars.bound_contextvars


@contextlib.contextmanager
def logging_to(sink: TextIO) -> Iterator[None]:
    token = _sink.set(sink)
    try:
        yield
    finally:
        _sink.reset(token)


def configure(service: str, sink: TextIO) -> None:
    """For a process of KFC's own: log to `sink`, with our libraries' warnings, and start any exporters."""
    from kfc_runtime import exporters

    _router.fallback = sink
    handler = logging.StreamHandler(_router)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=_JSON, foreign_pre_chain=_SHARED))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    exporters.start(service)
