import os
import socket
import subprocess
import sys

import pytest

from kfc_runtime.job_traces import trace_id_of
from tests.support.collector import Collector
from tests.support.kfcctl import Kfcctl

pytestmark = pytest.mark.timeout(600)

DEMO = ("demo", "project", "--replay", "--json")
START = "from kfc_runtime import exporters; exporters.start('test')\n"


def python(code, **env):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True, check=True
    )
    return done.stdout.strip(), done.stderr.strip()


def test_an_embedded_job_is_sent_at_exit_by_the_settings_in_the_users_file(tmp_path, settings_file):
    with Collector() as collector:
        never = {"OTEL_BSP_SCHEDULE_DELAY": 3_600_000, "OTEL_METRIC_EXPORT_INTERVAL": 3_600_000}
        named = {"OTEL_SERVICE_NAME": "laptop", "OTEL_EXPORTER_OTLP_HEADERS": "x-key=sesame"}
        lines = (f"{name}={value}\r\n" for name, value in (collector.env | never | named).items())
        settings_file.write_bytes("".join(lines).encode("utf-16"))
        job = Kfcctl(tmp_path / "home").ok(*DEMO).json["job"]
    assert {(int(span.trace, 16), span.service) for span in collector.spans} == {(trace_id_of(job), "laptop")}
    (root,) = (span for span in collector.spans if not span.parent)
    assert root.attributes["kfc.verdict"] == "plausible"
    (ended,) = next(family for family in collector.collect() if family.name == "kfc_jobs_ended").samples
    assert (ended.labels["verdict"], ended.value) == ("plausible", 1)
    assert {headers["x-key"] for headers in collector.headers} == {"sesame"}
    assert f'"trace_id": "{root.trace}"' in (tmp_path / f"home/service-logs/{job}.jsonl").read_text()


def test_a_collector_that_never_answers_holds_up_nothing(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        done = Kfcctl(tmp_path / "home").ok(
            *DEMO,
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{deaf.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_TIMEOUT=86_400,
            OTEL_BSP_SCHEDULE_DELAY=50,
            OTEL_METRIC_EXPORT_INTERVAL=50,
        )
        with deaf.accept()[0] as asked:
            assert asked.recv(9) == b"POST /v1/"
    assert done.json["verdict"] == "plausible"
    assert "Traceback" not in done.err


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": ""}, ""),
        ({"OTEL_SDK_DISABLED": "true"}, ""),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "OTEL_EXPORTER_OTLP_PROTOCOL should be http/protobuf"),
        ({"OTEL_TRACES_EXPORTER": "zipkin", "OTEL_METRICS_EXPORTER": "none"}, "should be otlp or none"),
    ],
)
def test_unless_it_can_export_a_process_loads_and_starts_nothing(settings, warning):
    report = "import sys, threading; print([m for m in sys.modules if '.exporter.' in m], threading.active_count())"
    with Collector() as collector:
        out, err = python(START + report, **{"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{collector.address}"} | settings)
    assert out == "[] 1"
    assert warning in err if warning else not err


def test_sampling_keeps_or_drops_whole_jobs():
    code = """
from opentelemetry import trace
from kfc_runtime.job_traces import within
for job in 2 * [str(number) for number in range(40)]:
    with within(job):
        trace.get_tracer("test").start_span(job).end()
"""
    with Collector() as collector:
        sampling = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.5"}
        python(START + code, **{name: str(value) for name, value in collector.env.items()}, **sampling)
    kept = [span.name for span in collector.spans]
    assert all(int(span.trace, 16) == trace_id_of(span.name) for span in collector.spans)
    assert 10 < len(set(kept)) < 30
    assert all(kept.count(job) == 2 for job in kept)


def test_prometheus_can_scrape_a_process_itself():
    code = """
import httpx, psutil
from kfc_bus import meters
from kfc_schemas import address, events
failure = events.WorkFailed(kind="input", message="no")
meters.appended(address.Entry(address.Address("agent", "plan-done", "e0"), failure), None)
(port,) = (each.laddr.port for each in psutil.Process().net_connections())
print(httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, timeout=100).text)
"""
    listen = {"OTEL_EXPORTER_PROMETHEUS_HOST": "127.0.0.1", "OTEL_EXPORTER_PROMETHEUS_PORT": "0"}
    out, _ = python(START + code, OTEL_METRICS_EXPORTER="prometheus", **listen)
    (line,) = (line for line in out.splitlines() if line.startswith("kfc_stage_failures_total{"))
    assert line.endswith('stage="plan"} 1.0')
