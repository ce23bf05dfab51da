import asyncio
import contextlib
import copy
import gzip
import json
import random
import subprocess
import sys

import jsonschema
import nats.errors
import pytest

from kfc.admitting import check_files
from kfc_bus import asyncapi, intake
from kfc_bus.connection import connect
from kfc_bus.patience import stop
from kfc_runtime.git_remotes import GitRemotes
from kfc_schemas.intake import Rejected, admit
from tests.support.nats_server import NatsServer
from tests.support.outsider import DOCUMENT, DOCUMENT_FILE, address, check, outsider

EXAMPLE = DOCUMENT["components"]["messages"]["CrashSubmitted"]["examples"][0]["payload"]
BLOB = EXAMPLE["target"]["config"]
COMMIT = EXAMPLE["source"]["commit"]


def changed(path, value):
    message = copy.deepcopy(EXAMPLE)
    *parents, name = path.split(".")
    place = message
    for parent in parents:
        place = place.setdefault(parent, {})
    place[name] = value
    return message


def admitted(message):
    return admit(message if isinstance(message, bytes) else json.dumps(message).encode(), GitRemotes.load().allow)


def test_the_committed_document_is_current():
    assert DOCUMENT_FILE.read_text() == asyncapi.rendered(), "run: kfcctl asyncapi > docs/asyncapi.json"


def test_the_documents_example_passes_its_schema_and_the_intake():
    assert admitted(check(EXAMPLE)).source.from_commit


def project(**fields):
    return changed("target", {"kind": "project", **fields})


@pytest.mark.parametrize(("kind", "driver"), [("kernel", "model"), ("project", "model"), ("kernel", "external")])
def test_the_document_says_what_an_absent_field_becomes(kind, driver):
    message = (project() if kind == "project" else EXAMPLE) | {"task": {"kind": "repair", "driver": driver}}
    task = admitted(check(message)).task
    for value in (task, task.aids, task.limits):
        for name, field in DOCUMENT["components"]["schemas"][type(value).__name__]["properties"].items():
            if rule := field.get("description", "").partition("If absent, it is true for")[2]:
                assert ("default" in field, getattr(value, name)) == (False, kind in rule or driver in rule), name
            elif "default" in field and name != "driver":
                assert getattr(value, name) == field["default"], name


NO_PLANNER = {"kind": "repair", "driver": "history", "aids": {"planner": False}}
BISECT = {"kind": "bisect", "good": "a" * 40}
REJECTED = {
    "not JSON": (b"{", "not-json", ""),
    "not UTF-8": (json.dumps(EXAMPLE).encode("utf-16"), "not-json", "UTF-8"),
    "nested for ever": (b"[" * 100_000, "not-json", ""),
    "a list": (b"[]", "wrong-type", "CrashSubmitted"),
    "another event": (changed("type", "JobFinished"), "wrong-type", "CrashSubmitted"),
    "a later version": (changed("v", 2), "unsupported-version", "1"),
    "a long title": (changed("title", "x" * 300_000), "too-large", "256 KiB"),
    "a huge report": (changed("target.report", BLOB | {"size": 33 << 20}), "too-large", "$.target.report"),
    "no config": (changed("target", {"kind": "kernel"}), "bad-field", "config"),
    "no crash": (changed("target.repro", None), "bad-field", "`repro` or `report`"),
    "a branch": (changed("source.commit", "master"), "bad-field", "$.source.commit"),
    "no commit": (changed("source.commit", None), "bad-field", "`commit`"),
    "a wildcard for a digest": (changed("target.repro.digest", "*"), "bad-field", "$.target.repro.digest"),
    "no attempts": (changed("task.attempts", 0), "bad-field", "from 1 to 64"),
    "fewer experiments than none": (changed("task.limits.experiments", -1), "bad-field", "experiments"),
    "a day that never was": (changed("cutoff.before", "2023-02-29"), "bad-field", "$.cutoff.before"),
    "known fixes with no planner": (changed("task", NO_PLANNER), "bad-field", "planner"),
    "an invisible test": (project(test_ids=["a\u200b"]), "bad-field", "test_ids"),
    "an option for a test": (project(test_ids=["--help"]), "bad-field", "test_ids"),
    "a path for a compiler": (changed("target.compiler", "/tmp/cc"), "bad-field", "compiler"),
    "a second line for a mail": (changed("reporter.address", "a@example.org\nBcc: b"), "bad-field", "address"),
    "a misspelt field": (changed("target.reproducer", BLOB), "unknown-field", "$.target.reproducer"),
    "a folder": (changed("source.origin", "/srv/linux"), "local-path", "$.source.origin"),
    "a relative folder": (changed("source.origin", "a.b:c"), "local-path", "$.source.origin"),
    "a file URL": (changed("source.origin", "file:///srv/linux"), "local-path", "$.source.origin"),
    "a folder as base": (changed("source.parcel.base", {"url": "/srv/x", "commit": COMMIT}), "local-path", "base"),
    "a disk image": (changed("target.image", {"path": "/a", "key_path": "/b"}), "local-path", "image"),
    "a vmcore": (changed("target.vmcore", {"path": "/a", "vmlinux_path": "/b"}), "local-path", "vmcore"),
    "a bisection from a tag": (changed("task", BISECT | {"good": "v6.1"}), "bad-field", "$.task.good"),
    "a bisected upload": (
        changed("source", {"origin": "x", "parcel": {"pieces": [BLOB]}}) | {"task": BISECT},
        "bad-field",
        "a bisection needs a git server",
    ),
    "a bisection on trust": (
        project(run_baseline=False, test_ids=["a"], failure_output=BLOB) | {"task": BISECT},
        "bad-field",
        "run_baseline",
    ),
    "no sandbox": (project(environment={"backend": "current"}), "local-path", "backend"),
    "a container": (project(environment={"container": "database"}), "local-path", "container"),
    "another server": (changed("source.origin", "https://example.org/linux"), "remote-not-allowed", "KFC_GIT_REMOTES"),
}


@pytest.mark.parametrize(("message", "reason", "words"), REJECTED.values(), ids=list(REJECTED))
def test_a_bad_submission_gets_a_named_rejection(message, reason, words):
    with pytest.raises(Rejected) as caught:
        admitted(message)
    assert caught.value.answer.reason == reason
    assert words in caught.value.answer.message


@pytest.mark.parametrize("case", ["no config", "a branch", "no attempts", "a misspelt field", "a disk image"])
def test_the_document_refuses_what_the_intake_does(case):
    with pytest.raises(jsonschema.ValidationError):
        check(REJECTED[case][0])


@pytest.mark.parametrize(
    "url", ["https://a.org.b.org/us/x", "https://a.org@b.org/us/x", "https://a.org/us/../x", "https://a.org/use/x"]
)
def test_a_url_that_only_looks_listed_is_not(url):
    remotes = GitRemotes.load(git_remotes="https://a.org/us")
    assert remotes.allow("https://a.org/us/x.git")
    assert not remotes.allow(url)


def test_an_uploads_claims_about_the_workers_files_are_dropped():
    claims = {"tree_id": "a" * 64, "origin": "/srv/linux", "commit": COMMIT, "parcel": {"pieces": [BLOB]}}
    source = admitted(changed("source", claims)).source
    assert (source.tree_id, source.origin, source.commit) == ("", "upload:srv linux", None)


@contextlib.asynccontextmanager
async def served(url, replicas=2):
    async with connect(url) as bus:
        await intake.Intake(bus).create()
        tasks = [asyncio.create_task(intake.Intake(bus, check_files).serve()) for _ in range(replicas)]
        try:
            yield bus
        finally:
            await stop(*tasks)


async def test_files_arrive_in_chunks_and_a_key_makes_one_job(tmp_path):
    config, repro = random.randbytes(1_200_000), b"int main(){}\n"
    with NatsServer(tmp_path) as server:
        async with served(server.url) as bus, outsider(server.url) as program:
            assert (await program.submit("bug-1", b"{"))["reason"] == "not-json"
            assert (await program.submit("bug.1", EXAMPLE))["reason"] == "bad-key"
            assert (await program.submit("bug-1", EXAMPLE))["reason"] == "missing-object"
            await program.client.publish(address("object", digest=BLOB["digest"], offset=0), bytes(BLOB["size"]))
            assert (await program.submit("bug-1", EXAMPLE))["reason"] == "damaged-object"
            assert await bus.log.last_seq() == 0

            files = {"config": await program.upload(config), "repro": await program.upload(repro)}
            message = check(changed("target", {"kind": "kernel", **files}))
            answers = await asyncio.gather(*(program.submit("bug-1", message) for _ in range(4)))
            answers.append(await program.submit("bug-1", message))
            (job_id,) = {answer["job"] for answer in answers}
            assert await bus.log.last_seq() == 1
            target = (await bus.log.job(job_id)).kernel
            assert (await bus.blobs.get(target.config), await bus.blobs.get(target.repro)) == (config, repro)

            assert (await program.submit("bug-2", message))["job"] != job_id
            reused = await program.submit("bug-2", message | {"title": "another"})
            assert reused["reason"] == "key-reused"


async def test_a_file_that_kfcctl_refuses_is_rejected_by_its_field(tmp_path):
    with NatsServer(tmp_path) as server:
        async with served(server.url, 1) as bus, outsider(server.url) as program:
            text, blank = await program.upload(b"words\n"), await program.upload(b" \n")
            packed = await program.upload(gzip.compress(b"x" * (1 << 20)) * 33)
            kernel, repair = {"kind": "kernel", "config": text, "repro": text}, {"kind": "repair"}
            refused = [
                (kernel | {"config": blank}, repair, "bad-field", "$.target.config is empty"),
                (kernel | {"report": packed}, repair, "too-large", "$.target.report unpacks"),
                (kernel | {"repro": None, "report": text}, repair, "bad-field", "$.target.report holds no crash"),
                (kernel, repair | {"driver": "replay", "trajectory": text}, "bad-field", "$.task.trajectory is not"),
                ({"kind": "project"}, {"kind": "validate", "patch": text}, "bad-field", "$.task.patch"),
            ]
            for target, task, reason, words in refused:
                answer = await program.submit("key", EXAMPLE | {"target": target, "task": task})
                assert (answer["reason"], words in answer["message"]) == (reason, True), answer
            assert await bus.log.last_seq() == 0


@pytest.mark.timeout(60)
async def test_the_intake_outlives_its_server_and_its_consumer(hurried, server, monkeypatch):
    monkeypatch.setattr(intake, "_PAUSE_SECONDS", 0.1)

    async def is_answered():
        async with outsider(server.url) as program:
            return (await program.submit("key", b"{"))["reason"] == "not-json"

    async with served(server.url, 1) as bus:
        assert await is_answered()
        server.kill()
        await asyncio.to_thread(server.start)
        assert await is_answered()
        await bus.client.jetstream().delete_consumer(intake.STREAM, intake.CONSUMER)
        assert await is_answered()


async def test_a_closed_connection_ends_the_intake(server, bus):
    await intake.Intake(bus).create()
    serving = asyncio.create_task(intake.Intake(bus).serve())
    async with outsider(server.url) as program:
        await program.submit("key", b"{")
    await bus.client.close()
    with pytest.raises(nats.errors.ConnectionClosedError):
        await serving


def test_only_a_served_intake_loads_faststream():
    code = "import sys, kfc_bus.host, kfc_bus.provisioning; sys.exit('faststream' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
