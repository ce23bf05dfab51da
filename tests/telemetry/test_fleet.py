"""Real project jobs on separate processes, seen through their spans and every query of the Grafana dashboard."""

import asyncio
import contextlib
import json
import math
import time
from collections import Counter
from pathlib import Path

import pytest

from kfc_bench.demo import project
from kfc_bus.connection import connect
from kfc_bus.log import STREAM
from kfc_runtime.job_traces import trace_id_of
from tests.support.collector import Collector
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import MODEL, ModelServer, error, reply, tool_call
from tests.support.nats_server import NatsServer, wait_until
from tests.support.prometheus import Prometheus

PANELS = json.loads((Path(__file__).parents[2] / "deploy/grafana/kfc.json").read_text())["panels"]
KEY = "sk-not-for-any-span-1234"
SAID = "a-thought-of-the-model"
USAGE = {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 600}}
MEND = "sed -i 's/if len(self._items) >=/if key not in self._items and len(self._items) >=/' cache.py"
REPAIR = [
    reply(SAID, tool_call("bash", {"command": MEND}), usage=USAGE),
    reply(SAID, tool_call("submit", {"subject": "cache: mend it", "explanation": SAID}), usage=USAGE),
]
PLAIN = ("--no-memory", "--no-review", "--no-challenge")
QUEUES = ("agent", "model", "sandbox", "validator")


def panel(prometheus, title, seconds=7200, at=None):
    """The answers to its queries, with Grafana's variables filled in."""
    (found,) = (each for each in PANELS if each["title"] == title)
    span = f"{seconds * 1000:.0f}ms"
    queries = (target["expr"].replace("$__range", span).replace("$window", span) for target in found["targets"])
    return [prometheus.query(query, at) for query in queries]


def until(prometheus, title, condition):
    """A scrape that fails on a busy machine empties a gauge until the next."""
    wait_until(lambda: condition(*panel(prometheus, title)) or time.sleep(0.5), 300, f"the panel {title}")


@contextlib.contextmanager
def serving(kfcctl, *services, **env):
    with kfcctl.started("serve", *services, **env) as running:
        yield running
        running.wait_for(lambda: '"serving"' in running.err, "the service")
        running.process.terminate()
        assert running.finish().status == 0, running.err


async def forget_what_was_delivered(url):
    async with connect(url) as bus:
        for queue in QUEUES:
            await bus.client.jetstream().delete_consumer(STREAM, queue)


@pytest.mark.timeout(1800)
def test_a_fleet_is_seen_once_and_whole(tmp_path):
    with (
        Collector() as collector,
        Prometheus(tmp_path / "prometheus", collector.address) as prometheus,
        NatsServer(tmp_path / "store") as nats,
        ModelServer([*REPAIR, error(400, f"cannot read {SAID}"), *REPAIR], key=KEY) as model,
    ):
        client = Kfcctl(tmp_path / "home", KFC_NATS_URL=nats.url)
        worker = Kfcctl(client.home, KFC_NATS_URL=nats.url, **collector.env, **model.env)
        repair = ("repair", project.write(tmp_path / "cache"), "--test-id", project.TEST_ID, *PLAIN, "--json")
        often = {"OTEL_METRIC_EXPORT_INTERVAL": 1000}

        client.ok("provision")
        with serving(worker, "agent", **often), serving(worker, "agent", **often):
            priced = client.ok(*repair, "--price", "100,2000", "--detach").json["job"]
            replicas = 'count(kfc_queue_depth{queue="validator", state="waiting"} == 1)'
            wait_until(lambda: prometheus.query(replicas) == {"": 2} or time.sleep(0.5), 600, "both replicas")
            until(prometheus, "Requests waiting", lambda queues: queues.get("validator") == 1)
            # This process exports its metrics only when it exits.
            with serving(worker, "sandbox", "validator", OTEL_METRIC_EXPORT_INTERVAL=3_600_000):
                assert client.ok("watch", priced, "--json").json["verdict"] == "plausible"
                until(prometheus, "Jobs ended", lambda jobs: jobs == {"": 1})
                after_the_first = time.time()
                prometheus.wait_for_a_scrape()
                failed = client(*repair)
                assert failed.status == 3, failed.err

        asyncio.run(forget_what_was_delivered(nats.url))
        with serving(worker, "agent", "sandbox", "validator"):
            resumed = client.ok("resume", failed.json["job"], "--json").json["job"]
        prometheus.wait_for_a_scrape()

        check_panels(prometheus)
        now = time.time()
        assert panel(prometheus, "Jobs ended", now - after_the_first, now) == [{"": 2}]
        check_traces(collector, priced, resumed)


def check_panels(prometheus):
    for title in (each["title"] for each in PANELS):
        until(prometheus, title, lambda *answers: all(a and all(map(math.isfinite, a.values())) for a in answers))
    exact = {
        "Jobs ended": [{"": 3}],
        "Fixes": [{"": 2}],
        "Jobs by verdict": [{"false plausible": 2}, {"failed": 1}],
        "Patches by verdict": [{"plausible": 2}],
        "Failed requests": [{"infrastructure model": 1}],
        "Failed model calls": [{"InfrastructureError": 1}],
        "Tokens": [{"input": 1600, "cached": 2400, "output": 200}],
        "Dollars by model": [{MODEL: pytest.approx(0.4)}],
        "Dollars per fix": [{"": pytest.approx(0.2)}],
        "Replies without a price": [{"": 2}],
    }
    assert {title: panel(prometheus, title) for title in exact} == exact
    builds, prompts = panel(prometheus, "Cache hits")
    assert (builds.keys(), prompts) == ({"project-baseline", "project-validation"}, {"": 0.6})
    assert panel(prometheus, "Stage time, median")[0].keys() >= {"baseline", "model", "tool", "validate"}


def check_traces(collector, priced, resumed):
    assert {span.trace for span in collector.spans} == {f"{trace_id_of(job):032x}" for job in (priced, resumed)}
    for job, calls in ((priced, 3), (resumed, 4)):
        spans = {span.id: span for span in collector.spans if int(span.trace, 16) == trace_id_of(job)}
        (root,) = (span for span in spans.values() if not span.parent)
        assert (root.name, root.attributes["kfc.job"], root.failed) == ("job", job, job == resumed)
        assert all(span.parent in spans for span in spans.values() if span is not root)
        assert all(link in spans for span in spans.values() for link in span.links)
        assert {span.service for span in spans.values()} >= {"kfc-agent", "kfc-sandbox+validator"}
        names = Counter(span.name for span in spans.values())
        assert (names[f"chat {MODEL}"], names["resumed job"]) == (calls, job == resumed)
        assert names.keys() >= {"validator BaselineRequested", "execute_tool bash", "validator PatchSubmitted"}

    chat = next(span for span in collector.spans if "kfc.dollars" in span.attributes)
    assert chat.attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": MODEL,
        "gen_ai.response.finish_reasons": ["tool_calls"],
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.cache_read.input_tokens": 600,
        "gen_ai.usage.output_tokens": 50,
        "kfc.dollars": pytest.approx(0.2),
        "server.address": "127.0.0.1",
        "server.port": chat.attributes["server.port"],
    }
    sent = b"".join(collector.bodies)
    assert [text for text in (KEY, SAID, "self._items", project.TEST_ID) if text.encode() in sent] == []
