"""A client and workers that share nothing but a NATS server."""

import contextlib
import io
import json
import secrets
import tarfile
import zipfile

import pytest

from kfc import travel
from kfc_bench.demo import project
from kfc_bus.connection import connect
from kfc_bus.shelf import Shelf
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import GuestImage, KernelTarget, Vmcore
from kfc_schemas.values import Blob
from kfc_workspace.trees import TreeStore
from tests.support.collector import Collector
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import ModelServer, error, reply, tool_call
from tests.support.nats_server import NatsServer, wait_until
from tests.support.outsider import check, outsider
from tests.support.trees import commit, read_tree, write_tree
from tests.upkeep.projects import MEND, MENDED, PATCH, PATH, SUBMIT, TARGET, confined, serving

pytestmark = pytest.mark.timeout(600)

PLAIN = ("--no-memory", "--no-review", "--no-challenge")
LOOK_AROUND = "env; cat /proc/*/environ /proc/*/cmdline; ls -A . conf; cat .env conf/*.env; git log -p; cat note"


def leaks(canary, texts):
    return [name for name, text in texts.items() if canary in (text if isinstance(text, str) else repr(text))]


async def test_jobs_of_a_client_and_an_outsider_whose_keys_stay_with_them(tmp_path, monkeypatch):
    canary = f"canary{secrets.token_hex(8)}"
    key, token = f"sk-{canary}", f"nats-{canary}"
    script = [
        error(500, f"upstream failed for the key {key}", retry_after=0),
        reply(f"I was given {key}.", tool_call("bash", {"command": LOOK_AROUND})),
        MEND,
        SUBMIT,
        error(400, f"the key {key} may not use /v1?tenant=url-{canary}"),
    ]
    with contextlib.ExitStack() as stack:
        nats = stack.enter_context(NatsServer(tmp_path, "-js", "-sd", tmp_path / "nats", "--auth", token))
        model = stack.enter_context(ModelServer(script, key=key))
        collector = stack.enter_context(Collector())
        url = nats.url.replace("//", f"//{token}@")
        settings = model.env | {"OPENAI_BASE_URL": f"{model.url}?tenant=url-{canary}", "KFC_NATS_URL": url}
        tree = project.write(tmp_path / "client/project")
        commit(tree, {"conf/app.env": "COLOUR=blue\n"})
        dotenv = "".join(f"{name}={value}\n" for name, value in settings.items())
        write_tree(tree, {".env": dotenv, "conf/old.env": dotenv.encode("utf-16"), "note": "never committed"})

        blind = confined(tmp_path / "worker", f"--tmpfs {tmp_path}/client")
        env = settings | collector.env | {"PATH": PATH, "OTEL_BSP_SCHEDULE_DELAY": 200}
        services = {
            name: stack.enter_context(serving(Kfcctl(tmp_path / name, blind, **env), name))
            for name in ("agent", "sandbox", "validator")
        }
        monkeypatch.chdir(tree)
        client = Kfcctl(tmp_path / "client/home", KFC_ENV_FILE=tree / ".env")
        before, patch = read_tree(tree), tmp_path / "client/fix.patch"
        repaired = client.ok("repair", *TARGET, *PLAIN, "--output", patch, "--apply", "--json")
        assert repaired.json["verdict"] == "plausible"
        assert MENDED in patch.read_text()
        assert MENDED in (tree / "cache.py").read_text()
        assert [name for name, data in read_tree(tree).items() if before.get(name) != data] == ["cache.py"]
        seen = model.requests[2]["messages"][-1]["content"]
        assert "never committed" in seen
        assert "COLOUR=blue" in seen
        assert "PATH=" in seen

        project.write(tree)
        refused = client("repair", *TARGET, *PLAIN)
        assert (refused.status, "[hidden]" in refused.err) == (3, True)

        async with outsider(url) as program:
            with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
                tar.add(project.write(tmp_path / "client/other"), ".")
            submission = {
                "type": "CrashSubmitted",
                "source": {"origin": "nightly", "parcel": {"pieces": [await program.upload(packed.getvalue())]}},
                "target": {"kind": "project", "test_ids": [project.TEST_ID]},
                "task": {"kind": "validate", "patch": await program.upload(PATCH)},
            }
            answer = await program.submit("nightly-1", check(submission))
        assert client.ok("watch", answer["job"], "--json").json["verdict"] == "plausible"

        client.ok("backup", tmp_path / "backup.zip")
        with zipfile.ZipFile(tmp_path / "backup.zip") as backup:
            stored = {name: backup.read(name) for name in backup.namelist()}
        async with connect(url) as bus:
            assert {f"objects/{blob.digest}" async for blob in Shelf(bus.client).each()} < set(stored)
        wait_until(lambda: any(span.failed and span.service == "kfc-agent" for span in collector.spans), 300)
        logs = {name: service.err for name, service in services.items()}

    events = [json.loads(line)["event"] for line in stored["events.jsonl"].splitlines()]
    first, second, _ = (event["source"] for event in events if event["type"] == "CrashSubmitted")
    assert first == second
    (piece,) = first["parcel"]["pieces"]
    with tarfile.open(fileobj=io.BytesIO(stored[f"objects/{piece['digest']}"])) as tar:
        uploaded = {each.name: tar.extractfile(each).read().replace(b"\0", b"") for each in tar}
    assert "note" in uploaded
    assert "request failed" in logs["agent"]
    on_workers = {path: path.read_bytes() for name in logs for path in (tmp_path / name).rglob("*") if path.is_file()}
    shown = {"repaired": repaired, "refused": refused, "the sandbox": seen, "traces": collector.bodies}
    assert not leaks(canary, stored | uploaded | logs | on_workers | shown)


@pytest.mark.parametrize("flag", ["--image", "--vmcore"])
def test_what_is_logged_only_as_a_path_is_refused_unless_the_disk_is_shared(monkeypatch, flag):
    paths = {"--image": GuestImage(path="/a", key_path="/b"), "--vmcore": Vmcore(path="/a", vmlinux_path="/b")}
    target = KernelTarget(config=Blob("0" * 64, 1), **{flag[2:]: paths[flag]})
    travel.check(target)
    monkeypatch.setenv("KFC_NATS_URL", "nats://127.0.0.1:1")
    with pytest.raises(BadInput, match=f"{flag} .* not sent to a server.*KFC_SHARED_DISK"):
        travel.check(target)
    monkeypatch.setenv("KFC_SHARED_DISK", "1")
    travel.check(target)


async def test_a_committed_key_keeps_both_the_file_and_the_history_from_a_job(tmp_path, settings_file):
    commit(tmp_path / "tree", {"a.c": "a", ".env": "OPENAI_API_KEY=sk-0123456789abcdef\n"})
    store = TreeStore(tmp_path / "cache")
    anothers = await store.open(await store.snapshot(str(tmp_path / "tree")))
    assert (sorted(read_tree(anothers.path)), bool(anothers.history)) == ([".env", "a.c"], True)
    settings_file.write_text("OPENAI_API_KEY=sk-0123456789abcdef\n")
    ours = await store.open(await store.snapshot(str(tmp_path / "tree")))
    assert (sorted(read_tree(ours.path)), ours.history) == (["a.c"], None)
