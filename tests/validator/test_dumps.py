"""The lab's crash, symbolized and dumped by the validator, and that dump in a user's hands."""

import asyncio
import json
import re
import select
import socket
from dataclasses import replace

import pytest

from kfc_crash.dumps.questions import answer
from kfc_crash.dumps.reading import Dump
from kfc_crash.dumps.values import Question
from kfc_crash.vmlinux import Vmlinux
from kfc_schemas.address import Queue
from kfc_schemas.errors import BadCall, BadInput
from kfc_schemas.events import ToolCall
from kfc_validator.kernel.debugger import guest_dumps
from kfc_validator.kernel.debugger.guest_dumps import GuestDumps
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.vm.guests import Guests
from kfc_validator.kernel.vm.qemu import started
from tests.support import lab
from tests.support.jobs import applying, submitting
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import ModelServer, call

pytestmark = [pytest.mark.kernel, pytest.mark.timeout(lab.KERNEL_TIMEOUT)]


@pytest.fixture(scope="module")
def vmlinux(kernel):
    return kernel[1].vmlinux


@pytest.fixture(scope="module")
def vmcore(job, tmp_path_factory):
    return asyncio.run(guest_dumps.fetch(job.log.job.kernel_baseline.dump, job.blobs, tmp_path_factory.mktemp("dump")))


@pytest.fixture(scope="module")
def dump(vmcore, vmlinux):
    return Dump(vmcore, Vmlinux.read(vmlinux))


@pytest.fixture(scope="module")
def frame(dump):
    return int(re.search(r"#(\d+) eventfd_release ", answer(dump, Question("stack")))[1])


def freed_object(job):
    return "0x" + re.search(r"belongs to the object at (\w+)", job.log.job.baseline.detail)[1]


async def use_tool(job, timeout=600, **arguments):
    request = ToolCall(attempt=1, step=1, index=0, name="dump", arguments=json.dumps(arguments), timeout=timeout)
    return await job.ask(Queue.COMPILER, request)


def test_the_baseline_is_symbolized(job):
    detail = job.log.job.baseline.detail
    assert re.search(rf"spinlock.h:\d+ \[inline\]\n eventfd_release\S+ fs/eventfd.c:{lab.faulty_line()}\n", detail)
    assert " ? " not in detail


async def test_the_tool_reads_the_object_that_the_report_names(job, frame):
    result = await use_tool(job, action="frame", frame=frame)
    assert f"local ctx = (struct eventfd_ctx *){freed_object(job)}" in result.output
    assert not result.error


async def test_the_tool_has_a_time_limit(job):
    result = await use_tool(job, timeout=0.001)
    assert (result.error, result.timed_out) == (True, True)


VALUES = {
    "ctx->kref.refcount.refs.counter": "(int)0",
    "*ctx": ".flags = 1,",
    "container_of(&ctx->wqh, struct eventfd_ctx, wqh)->flags": "(unsigned int)1",
    "((struct eventfd_ctx *)((char *)&ctx[1] - 1 + 1) - 1)->flags": "(unsigned int)1",
    "current->comm": '"reproducer"',
    "(u8)0x101": "1",
    "ctx->flags & 1 << 0 | 2 * 2": "(long)5",
    "!ctx->flags == (-1 < 0)": "(int)0",
    "test_bit(0, &ctx->count) + test_bit(0, (unsigned long *)&ctx->flags) * 2 >> 1": "(long)1",
    "runqueues.curr == current": "(int)1",
    "this_cpu_ptr(&runqueues)->curr == current": "(int)1",
    "per_cpu(runqueues, 1).cpu": "(int)1",
    "per_cpu_ptr(&runqueues, 0)->cpu": "(int)0",
}


@pytest.mark.parametrize(("expression", "value"), VALUES.items())
def test_an_expression(dump, frame, expression, value):
    assert value in answer(dump, Question("print", frame, expression))


MISTAKES = {
    "len('abc')": "Unexpected '('",
    "ctx.__class__": "no member '__class__'",
    "ctx->": "Unexpected end",
    "ctx; 1": "Unexpected ';'",
    "nothing": "no variable named nothing",
    "*(int *)0": "0x0 is not mapped",
    "lock_classes": "too large",
    "(" * 499: "Cannot read that",
    "": "Give `expression`",
}


@pytest.mark.parametrize(("expression", "cause"), MISTAKES.items(), ids=[each[:20] for each in MISTAKES])
def test_a_bad_expression_is_the_models_mistake(dump, frame, expression, cause):
    with pytest.raises(BadCall, match=re.escape(cause)):
        answer(dump, Question("print", frame, expression))


def test_only_the_frame_of_the_crash_is_marked(dump, frame):
    (marked,) = (line for line in answer(dump, Question("cpus")).splitlines() if line.endswith("<- the crash"))
    assert marked.startswith(f"#{frame} eventfd_release ")


def test_other_tasks_and_the_log(dump):
    assert re.search(r"^ +2 S kthreadd$", answer(dump, Question("tasks")), re.MULTILINE)
    assert " schedule kernel/sched/core.c:" in answer(dump, Question("stack", pid=2))
    assert set(re.findall(r"on CPU (\d)", answer(dump, Question("cpus")))) == {"0", "1"}
    assert "Linux version 6.1" in answer(dump, Question("dmesg", expression="Linux version"))
    with pytest.raises(BadCall, match="No task has the pid 99999"):
        answer(dump, Question("stack", pid=99999))
    with pytest.raises(BadCall, match="from 0 to"):
        answer(dump, Question("frame", frame=999))


def test_a_compressed_dump_that_lost_its_end_is_refused(vmcore, vmlinux, tmp_path):
    (tmp_path / "cut").write_bytes(vmcore.read_bytes()[:-100])
    with pytest.raises(BadInput, match="truncated"):
        Dump(tmp_path / "cut", Vmlinux.read(vmlinux))


def test_a_flattened_dump_reads_as_its_converted_copy(dump, vmcore, vmlinux):
    assert Dump(vmcore.with_name("flattened"), Vmlinux.read(vmlinux)).overview() == dump.overview()


def test_a_dump_without_a_build_id_is_held_against_the_banner(vmcore, vmlinux):
    rebuilt = replace(Vmlinux.read(vmlinux), banners=(b"Linux version 6.1 #2",))
    with pytest.raises(BadInput, match=r'comes from "Linux version 6\.1.* #1 .*", but .* is "Linux version 6\.1 #2"'):
        Dump(vmcore, rebuilt)


async def test_a_dump_that_cannot_be_written_is_left_out(kernel, tmp_path):
    _, base, setup = kernel
    await Guests(setup, tmp_path).furnish(base.image)
    (tmp_path / "dump1").symlink_to("no/such/folder")
    async with started(setup.machine, tmp_path, "guest") as qemu:
        assert await GuestDumps(tmp_path).take(qemu, Observation("crash", title="oops")) is None


def test_triage_reads_a_dump_and_asks_no_server(job, vmcore, vmlinux, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        kfcctl = Kfcctl(tmp_path, DEBUGINFOD_URLS=f"http://127.0.0.1:{server.getsockname()[1]}", DEBUGINFOD_TIMEOUT=1)
        found = kfcctl.ok("triage", vmcore, "--vmlinux", vmlinux, "--json").json
        assert not select.select([server], [], [], 0)[0]
    (report,), dump = found["reports"], found["dump"]
    assert (report["title"], report["guilty_file"]) == (lab.TITLE, lab.BUGGY_FILE)
    assert report["suspects"][0]["line"] == lab.faulty_line()
    (release,) = (each for each in dump["crashed"]["frames"] if each["function"] == "eventfd_release")
    assert (release["file"], release["line"]) == (lab.BUGGY_FILE, lab.faulty_line())
    assert list(release["arguments"]) == ["inode", "file"]
    assert release["locals"]["ctx"].endswith(freed_object(job))
    assert [task["cpu"] for task in dump["other_cpus"]] == [1 - dump["crashed"]["cpu"]]
    assert "Kernel panic" in dump["dmesg"]
    assert "local ctx = " in kfcctl.ok("triage", vmcore, "--vmlinux", vmlinux).out


def test_a_users_dump_without_a_reproducer_gives_a_patch_that_is_not_called_fixed(vmcore, vmlinux, frame, tmp_path):
    script = [call("dump", action="print", frame=frame, expression="ctx->flags"), applying("right-fix"), submitting()]
    files = [lab.lab().tree, "--config", lab.lab().config, "--vmcore", vmcore, "--vmlinux", vmlinux]
    aids = ["--no-trace", "--no-planner", "--no-memory", "--no-review", "--no-reproduce"]
    with ModelServer(script) as server:
        result = Kfcctl(tmp_path, KFC_CACHE=lab.CACHE)("fix", *files, *aids, "--json", **server.env)
    assert result.status == 1, result.err
    assert (result.json["verdict"], result.json["title"]) == ("inconclusive", lab.TITLE)
    assert "no reproducer" in result.json["reason"]
    assert "+\teventfd_ctx_put(ctx);" in result.json["patch"]
    assert len(server.requests) == len(script)
    assert f"1. fs/eventfd.c:{lab.faulty_line()} eventfd_release" in server.requests[0]["messages"][1]["content"]
    assert "(unsigned int)1" in server.requests[1]["messages"][-1]["content"]
