"""Sending spans and metrics where the standard `OTEL_*` variables say. Exporters load only when they are asked for."""

import atexit
import logging
import os
import threading
import time
import uuid
from collections.abc import Callable
from typing import Literal

from opentelemetry import metrics, trace
from opentelemetry.sdk.resources import SERVICE_INSTANCE_ID, SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from kfc_runtime.job_traces import root_id_of, rooting, trace_id_of
from kfc_runtime.settings_file import assignments

Signal = Literal["TRACES", "METRICS"]

_log = logging.getLogger(__name__)
_started = threading.Event()

_FLUSH_MILLISECONDS = 2000
_PROTOCOL = "http/protobuf"
_EXPORTERS = {"TRACES": ("otlp",), "METRICS": ("otlp", "prometheus")}


class _Ids(RandomIdGenerator):
    def generate_trace_id(self) -> int:
        return trace_id_of(job) if (job := rooting.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return root_id_of(job) if (job := rooting.get()) else super().generate_span_id()


def start(service: str) -> None:
    """Once for each process. A setting that is of no use costs a warning, never a job."""
    if _started.is_set() or isinstance(trace.get_tracer_provider(), TracerProvider):
        return
    _started.set()
    os.environ.update((name, value) for name, value in assignments() if name.startswith("OTEL_"))
    for signal, begin in (("TRACES", _start_traces), ("METRICS", _start_metrics)):
        try:
            begin(service)
        except Exception as error:
            _log.warning("%s are not exported: %s", signal.lower(), error)


def _start_traces(service: str) -> None:
    exporter = _exporter("TRACES")
    # Spans that nobody gets are not recorded, but their ids still tie log lines to their job.
    provider = TracerProvider(
        None if exporter else sampling.ALWAYS_OFF, _resource(service), shutdown_on_exit=False, id_generator=_Ids()
    )
    trace.set_tracer_provider(provider)
    if exporter:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        _at_exit.add(provider.shutdown)


def _start_metrics(service: str) -> None:
    exporter = _exporter("METRICS")
    if exporter is None:
        return
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader

    reader: MetricReader
    if exporter == "prometheus":
        from opentelemetry.exporter.prometheus import PrometheusMetricReader
        from prometheus_client import start_http_server

        port = int(_setting("OTEL_EXPORTER_PROMETHEUS_PORT") or 9464)
        start_http_server(port, _setting("OTEL_EXPORTER_PROMETHEUS_HOST") or "localhost")
        reader = PrometheusMetricReader()
    else:
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

        reader = PeriodicExportingMetricReader(OTLPMetricExporter())
    provider = MeterProvider([reader], _resource(service), shutdown_on_exit=False)
    metrics.set_meter_provider(provider)
    _at_exit.add(provider.shutdown)


def _exporter(signal: Signal) -> str | None:
    """Unlike the SDK's own set-up, this sends nothing until an endpoint or an exporter is named."""

    def otlp(name: str) -> str:
        return _setting(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or _setting(f"OTEL_EXPORTER_OTLP_{name}")

    exporter = _setting(f"OTEL_{signal}_EXPORTER").lower() or ("otlp" if otlp("ENDPOINT") else "none")
    if exporter == "none" or _setting("OTEL_SDK_DISABLED").lower() == "true":
        return None
    if exporter not in _EXPORTERS[signal]:
        raise ValueError(f"OTEL_{signal}_EXPORTER should be {', '.join(_EXPORTERS[signal])} or none")
    if exporter == "otlp" and otlp("PROTOCOL") not in ("", _PROTOCOL):
        raise ValueError(f"OTEL_EXPORTER_OTLP_PROTOCOL should be {_PROTOCOL}, which a collector takes on port 4318")
    return exporter


def _resource(service: str) -> Resource:
    """Each process is an instance of its own, or replicas would overwrite each other's counts."""
    found = Resource({SERVICE_INSTANCE_ID: str(uuid.uuid4())}).merge(Resource.create())
    unnamed = str(found.attributes[SERVICE_NAME]).startswith("unknown_service")
    return found.merge(Resource({SERVICE_NAME: service})) if unnamed else found


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip()


class _LastWords:
    """The SDK's own flush waits as long as a dead collector makes it. These run in threads that the exit abandons."""

    def __init__(self) -> None:
        self._exiting = threading.Event()
        self._threads: list[threading.Thread] = []

    def add(self, flush: Callable[[], object]) -> None:
        def wait_then_flush() -> None:
            self._exiting.wait()
            try:
                flush()
            except Exception as error:
                _log.warning("the last export failed: %s", error)

        if not self._threads:
            atexit.register(self._say)
        # Python 3.12 starts no thread once it is exiting.
        self._threads.append(threading.Thread(target=wait_then_flush, daemon=True))
        self._threads[-1].start()

    def _say(self) -> None:
        allowed = _setting("OTEL_BSP_EXPORT_TIMEOUT")
        deadline = time.monotonic() + (int(allowed) if allowed.isdecimal() else _FLUSH_MILLISECONDS) / 1000
        self._exiting.set()
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))


_at_exit = _LastWords()
