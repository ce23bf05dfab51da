"""The NATS configuration that the manifests ship, on three real servers with TLS, and each user's permissions."""

import asyncio
import contextlib
import dataclasses
import secrets
import subprocess

import httpx
import nats
import pytest

from kfc.wiring import create_services
from kfc_bench.demo import project
from kfc_bench.ledger import GRADE
from kfc_bus.access import Access
from kfc_bus.catalog import open_catalog
from kfc_bus.connection import connect
from kfc_bus.host import hosting
from kfc_bus.intake import Intake
from kfc_bus.log import STREAM
from kfc_bus.patience import patiently, stop
from kfc_bus.provisioning import replicate
from kfc_bus.settings import BusSettings
from kfc_runtime.home import Home
from kfc_schemas import events as ev
from kfc_schemas.address import SUBMISSION, Address, Entry, Queue, cancellation_of, end_of, start_of
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.spec import Aids
from kfc_schemas.values import Verdict
from tests.agent.world import FLAKY, World, comparing, trying
from tests.deploy.fleet import Fleet, logged, replaced
from tests.deploy.shipped import container_of
from tests.support.model_server import ModelServer, call, review
from tests.support.nats_cluster import cluster_program
from tests.support.nats_server import hurry

pytestmark = pytest.mark.timeout(1800)

FIXED = ev.ValidationDone(attempt=1, round=1, verdict=Verdict.FIXED, reason="said so")


@pytest.fixture(scope="module")
def fleet(shipped, tmp_path_factory):
    fleet = Fleet(shipped, tmp_path_factory.mktemp("fleet"))
    with fleet.cluster:
        # Kubernetes too starts it again, as a new cluster may not yet have room for a stream.
        for _ in range(5):
            with fleet.container("provision") as provision:
                if (done := provision.finish()).status == 0:
                    break
        assert done.status == 0, done.err
        assert {line.split()[-1] for line in done.out.splitlines()} == {"3"}
        yield fleet


@pytest.fixture(autouse=True)
def _patience(monkeypatch):
    monkeypatch.setattr("kfc_bus.connection._CONNECT_SECONDS", 300)


def lag(fleet, account, stream, consumer, **_):
    """Read as KEDA reads it: on the node whose name is that of the consumer's leader."""
    led = (
        queue
        for node in fleet.cluster.nodes
        for details in (node.monitor(f"/jsz?acc={account}&consumers=true") or {}).get("account_details") or ()
        for each in details.get("stream_detail") or ()
        for queue in each.get("consumer_detail") or ()
        if (each["name"], queue["name"], queue.get("cluster", {}).get("leader")) == (stream, consumer, node.name)
    )
    return next((queue["num_pending"] + queue["num_ack_pending"] for queue in led), None)


def violations(fleet):
    lines = (line for node in fleet.cluster.nodes for line in node.log_file.read_text().splitlines())
    return {line for line in lines if "Violation" in line}


def test_a_job_wakes_a_validator_from_zero_and_is_repaired_within_everyones_permissions(fleet, shipped, tmp_path):
    before = violations(fleet)
    trigger = shipped.find("ScaledObject", "validator", "kfc-workers")["spec"]["triggers"][0]["metadata"]
    fix = call("bash", command="sed -i 's/if len(self/if key not in self._items and len(self/' cache.py")
    script = [fix, call("submit", subject="cache: keep the others", explanation="An update evicted."), review()]
    client = fleet.kfcctl("client")
    with ModelServer(script) as model, contextlib.ExitStack() as pods:
        # With somewhere to send metrics, the agent also reads the queues' depths.
        env = model.env | {"OTEL_METRICS_EXPORTER": "prometheus", "OTEL_EXPORTER_PROMETHEUS_PORT": "0"}
        services = [pods.enter_context(fleet.container(name, **env)) for name in ("agent", "sandbox", "memory")]
        for service in services:
            logged(service, "serving")
        waiting = services[0].wait_for(lambda: (n := lag(fleet, **trigger)) is not None and [n], "a queue", 600)[0]
        command = ("repair", project.write(tmp_path / "project"), "--test-id", project.TEST_ID, "--review", "--json")
        repair = pods.enter_context(client.started(*command))
        repair.wait_for(lambda: (lag(fleet, **trigger) or 0) > waiting, "a request for a validator", 600)
        assert client.ok("show", "last", "--json").json["missing_services"] == ["validator"]
        dashboard = pods.enter_context(fleet.container("dashboard"))
        repair.wait_for(lambda: "no validator service is running" in repair.err, "the validator to be missed", 600)
        services.append(pods.enter_context(fleet.container("validator")))
        done = repair.finish()
        assert done.status == 0, done.err + "".join(service.err for service in services)
        services[0].wait_for(lambda: "LessonLearned" in services[2].err, "the lesson", 600)
        services[0].wait_for(lambda: lag(fleet, **trigger) == 0, "an empty queue", 600)
        url = dashboard.wait_for(lambda: dashboard.out.strip(), "the dashboard's address", 600)
        with httpx.Client(base_url=url, trust_env=False, timeout=300) as browser:
            assert (browser.get("/healthz").status_code, browser.get("/").status_code) == (200, 401)
            token = shipped.environment("dashboard")["KFC_DASHBOARD_TOKEN"]
            assert done.json["job"] in browser.get("/", auth=("", token)).text
    assert done.json["verdict"] == "plausible"
    assert violations(fleet) == before
    # KEDA takes the nodes' names from their routes only if they advertise no addresses.
    assert not any(node.monitor("/varz").get("connect_urls") for node in fleet.cluster.nodes)


def writes_of(services):
    """Who appends at which addresses: those of a kernel job with every aid, and the rest by name."""
    server = {worker.queue: service.name for service in services for worker in service.workers}
    aids = Aids(trace=True, planner=True, memory=True)
    judges = {"review": True, "challenge": True, "challenger": comparing("strict")}
    world = World(trying("fixed"), baseline=FLAKY, aids=aids, endpoint_checked=False, **judges)
    world.settle(lambda asked: isinstance(asked, ev.KnownFixesRequested | ev.PlanRequested | ev.MemoryRequested))
    asked = [record.address for record in world.log.records if isinstance(record.event, ev.Request)]
    asked += [Address(address.queue, "tool", "e0") for address in asked if address.stage == "tools"]
    asked += [Address(Queue.CODEX, stage, "e0") for stage in ("endpoint", "model")]
    assert {address.queue for address in asked} >= server.keys()
    return {
        *((server.get(address.queue, "agent"), address.reply) for address in asked),
        *(("agent", address) for address in (*asked, SUBMISSION, end_of(0))),
        *(("client", address) for address in (SUBMISSION, start_of(1), cancellation_of(0))),
        ("client", Address(Queue.EXTERNAL, "model", "e0").reply),
        ("client", Address(Queue.MEMORY, "forget", "lesson")),
        ("client", GRADE),
        ("sandbox", Address(Queue.INLINE, "codex", "e0")),
        ("scraper", SUBMISSION),
        ("scraper", Address("scraper", "budget", "0")),
    }


async def test_each_user_may_do_all_of_its_work(fleet, tmp_path):

    before = violations(fleet)
    services = create_services(Home(tmp_path, tmp_path))
    writes = writes_of(services)
    for user in {user for user, _ in writes}:
        async with fleet.connected(user) as bus:
            for address in (address for who, address in writes if who == user):
                await bus.log.append(job := secrets.token_hex(5), Entry(address, ev.JobCancelled()))
                assert await bus.log.at(job, address)
            blobs = await asyncio.gather(*(bus.blobs.put(user.encode()) for _ in range(2)))
            assert await bus.blobs.get(blobs[0]) == user.encode()
            if user == "agent":
                with open_catalog(bus, None) as catalog:
                    await catalog.share(lag=0)
            if user in ("trace", "planner"):
                async with hosting(bus, [service for service in services if service.name == user]):
                    while (await patiently(lambda u=user: bus.client.jetstream().consumer_info(STREAM, u))).num_pending:
                        await asyncio.sleep(0.05)
    for user in ("client", "dashboard", "memory"):
        async with fleet.connected(user) as bus:
            assert len([record async for record in bus.log.scan(0)]) >= len(writes)
    assert violations(fleet) == before


async def test_only_the_validator_can_give_a_verdict_and_nobody_else_can_take_its_work(fleet, shipped, monkeypatch):
    hurry(monkeypatch, 1)
    others = {name.removesuffix("_PASSWORD").lower() for name in shipped.environment("nats") if "_PASS" in name}
    others -= {"admin", "validator", "intake"}
    assert len(others) == 8

    async def refused(operation):
        with pytest.raises(InfrastructureError, match=r"does not let the user \w+ publish to") as raised:
            await patiently(operation)
        assert not raised.value.retryable

    async def try_as(user):
        async with fleet.connected(user) as bus:
            js = bus.client.jetstream()
            stages = ("baseline", "validate", "confirm") if user != "validator" else ("model", "plan")
            replies = [Address(Queue.VALIDATOR, stage, "e0").reply for stage in stages]
            replies += [] if user == "agent" else [end_of(0)]
            queue = Queue.MODEL if user == "validator" else Queue.VALIDATOR
            await asyncio.gather(
                *(refused(lambda where=where: bus.log.append("job", Entry(where, FIXED))) for where in replies),
                refused(lambda: bus.client.request(f"$JS.API.CONSUMER.MSG.NEXT.{STREAM}.{queue}", b"1")),
                refused(lambda: js.delete_consumer(STREAM, queue)),
                refused(lambda: js.purge_stream(STREAM)),
                refused(lambda: js.delete_msg(STREAM, 1)),
                refused(lambda: js.delete_stream(STREAM)),
            )

    await asyncio.gather(*map(try_as, [*others, "validator"]))


async def test_provisioning_raises_replicas_and_never_lowers_them(fleet):
    async with fleet.connected("admin") as bus:
        js = bus.client.jetstream()
        for name in ("KFC_SINGLE", "FOREIGN"):
            await patiently(lambda name=name: js.add_stream(name=name))
        assert (await replicate(bus, 1)).items() >= {STREAM: 3, "KFC_SINGLE": 1}.items()
        raised = await replicate(bus, 3)
        assert (raised["KFC_SINGLE"], "FOREIGN" in raised) == (3, False)


async def test_a_verdict_at_another_services_address_is_not_read_as_one(fleet):
    async with fleet.connected("sandbox") as bus:
        where = Address(Queue.SANDBOX, "tool", "e0").reply
        for job, event in {"a": FIXED, "b": ev.JobFinished(verdict=Verdict.FIXED, reason="said so")}.items():
            await bus.log.append(job, Entry(where, event))
            read = (await bus.log.at(job, where)).event
            assert (type(read), read.original_type) == (ev.UnknownEvent, type(event).__name__)


async def test_another_program_can_submit_but_sees_nothing_of_the_log(fleet):
    errors = asyncio.Queue()
    options = fleet.access("intake").options() | {"inbox_prefix": "_INBOX_intake", "error_cb": errors.put}
    async with await nats.connect(fleet.url.split(","), connect_timeout=60, **options) as program:
        before, answers = violations(fleet), await program.subscribe("kfc-intake.answer.key")
        assert (await patiently(lambda: program.jetstream().publish("kfc-intake.submit.key", b"{}"))).seq
        async with fleet.connected("agent") as bus:
            intake = asyncio.create_task(Intake(bus).serve())
            try:
                assert b"wrong-type" in (await answers.next_msg(timeout=300)).data
            finally:
                await stop(intake)
        assert violations(fleet) == before
        for subject in ("_INBOX.>", "kfc.>"):
            await program.subscribe(subject)
            assert f'subscription to "{subject}"'.lower() in str(await errors.get())


async def test_a_wrong_password_or_authority_is_named(fleet):
    good = fleet.access("client")
    faults = {
        "refused the credentials in KFC_NATS_USER": dataclasses.replace(good, password="wrong"),
        "refused the credentials in KFC_NATS_URL": Access(ca=fleet.ca),
        "is not trusted; check KFC_NATS_CA": dataclasses.replace(good, ca=None),
    }

    async def fails(message, access):
        with pytest.raises(BadInput, match=message):
            async with connect(fleet.url, access=access):
                pass

    await asyncio.gather(*(fails(*fault) for fault in faults.items()))


async def test_secrets_work_as_people_save_them(fleet, tmp_path, monkeypatch):
    (tmp_path / "ca.crt").write_text(f"Für KFC\n{fleet.ca.read_text()}".strip(), encoding="utf-16", newline="\r\n")
    monkeypatch.setenv("KFC_NATS_CA", str(tmp_path / "ca.crt"))
    monkeypatch.setenv("KFC_NATS_USER", "dashboard")
    monkeypatch.setenv("KFC_NATS_PASSWORD", fleet.access("dashboard").password + "\n")
    async with connect(fleet.url, access=BusSettings.load().access) as bus:
        assert await bus.log.job("nothing") is None


def test_the_single_server_of_compose_reads_its_configuration(shipped, tmp_path):
    composed = shipped.composed()
    server = composed["services"]["nats"]
    files = {mount["target"]: mount["source"] for mount in server["volumes"] if mount["type"] == "bind"}
    for target, source in files.items():
        (tmp_path / target.rpartition("/")[2]).write_bytes((shipped.folder / source).read_bytes())
    given = {
        f"/run/secrets/{each['source']}": composed["secrets"][each["source"]]["file"] for each in server["secrets"]
    }
    main = tmp_path / server["command"][-1].rpartition("/")[2]
    main.write_text(replaced(main.read_text(), given))
    subprocess.run([cluster_program(), "-t", "--config", main], env=server["environment"], check=True)
    assert container_of(shipped.workloads["nats"])["args"] == server["command"]
