"""Kernel data sets, with every real service but the validator, and a loopback stand-in for syzbot."""

import dataclasses
import json
import re
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from kfc import wiring
from kfc.session import open_session
from kfc_bench import planted as suite
from kfc_bench.ledger import Slot
from kfc_bench.sets import common, kbench
from kfc_bus.service import Service, Worker, blob_of
from kfc_schemas import events as ev
from kfc_schemas.address import Queue
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.values import Verdict
from kfc_validator.kernel import fitness
from kfcctl.commands import bench
from kfcctl.commands.task import RepairOptions
from tests.agent.world import BASELINE
from tests.scraper import samples
from tests.scraper.site import Site, Status
from tests.support.model_server import ModelServer, call, reply, step_of, tool_call
from tests.support.trees import commit, git, write_tree

pytestmark = pytest.mark.timeout(600)

CONFIG = "CONFIG_X86_64=y\nCONFIG_CC_IS_GCC=y\nCONFIG_GCC_VERSION=100100\n"
TASK = RepairOptions(trace=False, review=False, challenge=False)


def model(request):
    system, task = (message["content"] for message in request["messages"][:2])
    if "You repair" not in system:
        return reply('{"grade": "helpful", "reason": "half of it"}')
    name = re.search(r"Read in ([a-z]+)", task)[1]
    if step_of(request) == 1:
        return reply(None, tool_call("git_log", {}), tool_call("bash", {"command": f"echo mended >> {name}.c"}))
    return call("submit", subject="mend", explanation="It was broken.")


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """The toy validator passes any patch, but is out of order for the bugs in `broken`."""
    lab = SimpleNamespace(broken=set(), records=tmp_path / "records", clone=tmp_path / "linux")

    async def judge(request, work):
        title = work.job.spec.title
        if any(name in title for name in lab.broken):
            raise InfrastructureError("out of order", retryable=False)
        match request:
            case ev.BaselineRequested():
                # One stack for all, so that memory finds the bugs alike.
                return replace(BASELINE, title=title, detail=samples.report("common"))
            case ev.ToolsRequested():
                return ev.ToolsOffered(tools=())
        return ev.ValidationDone(attempt=request.attempt, round=request.round, verdict=Verdict.FIXED, reason="toy")

    real = wiring.create_services
    toy = Service("validator", [Worker(Queue.VALIDATOR, judge), Worker(Queue.COMPILER, judge)])
    names = ("agent", "sandbox", "memory", "planner")
    monkeypatch.setattr(wiring, "create_services", lambda home: [*real(home, names), toy])
    with Site() as lab.site, ModelServer(model) as lab.server:
        settings = {"KFC_HOME": tmp_path / "home", "KFC_SCRAPER_INTERVAL": 0, "KFC_SEARXNG_URL": lab.site.url}
        settings["KFC_MODEL_RETRIES"] = 0
        for name, value in (lab.site.env | lab.server.env | settings).items():
            monkeypatch.setenv(name, str(value))
        lab.site.pages |= {
            "/config": CONFIG,
            "/repro": lambda query: f"int {query['x']}, main;\n",
            "/syz": "getpid()\n",
        }
        yield lab


def add_record(lab, name, **crash):
    parent = commit(lab.clone, {f"{name}.c": "broken\n"}, f"add {name}")
    fix = commit(lab.clone, {f"{name}.c": f"the_{name}_answer\n"}, f"fix {name} for good")
    patch = git(lab.clone, "show") + "\n"
    (lab.clone / f"{name}.c").unlink()
    lab.site.pages[f"/report?x={name}&y=1"] = samples.report(name)
    links = {
        "kernel-config": "/config",
        "c-reproducer": f"/repro?x={name}",
        "crash-report-link": f"/report?x={name}&amp;y=1",
    }
    record = {
        "version": 1,
        "id": f"id-{name}",
        "title": samples.title(name),
        "fix-commits": [{"title": f"fix {name} for good", "hash": fix}],
        "crashes": [links | crash],
        "parent_of_fix_commit": parent,
        "patch": patch,
    }
    write_tree(lab.records, {f"{name}.json": json.dumps(record)})
    return parent, fix


async def run(lab, capsys, *, data_set="kbench", **given):
    places = {"path": lab.records, "clone": str(lab.clone)} if data_set == "kbench" else {}
    page = lab.clone.parent / "page.html"
    status = await bench.run(data_set=data_set, name="run", repair=TASK, output=page, json=True, **places, **given)
    return status, json.loads(capsys.readouterr().out)


async def job_of(bug, arm="full", sample=1):
    async with open_session() as session:
        return await session.current(Slot("run", bug, arm, sample).job)


async def test_a_record_becomes_a_job_that_cannot_see_its_fix(lab, capsys):
    parent, fix = add_record(lab, "foo")
    assert await run(lab, capsys, fetch_only=True) == (0, {"run": "run", "fetched": ["foo"], "unavailable": {}})
    assert not lab.server.probes
    lab.site.pages.clear()
    status, report = await run(lab, capsys)
    assert status == 0 and report["counts"]["full"]["scored"] == 1
    job = await job_of("foo")
    assert (job.spec.source.commit, job.kernel.config, job.kernel.compiler) == (parent, blob_of(CONFIG.encode()), None)
    assert fix in job.spec.cutoff.excluded_fixes and job.spec.cutoff.before
    assert "web_search" not in [tool.name for tool in job.brief.tools]
    seen = json.dumps([request for request in lab.server.requests if "real_fix" not in json.dumps(request)])
    assert not [secret for secret in ("the_foo_answer", "for good", fix[:7]) if secret in seen]


async def test_what_cannot_run_is_counted_apart_and_tried_again(lab, capsys, tmp_path):
    for name in ("foo", "bar"):
        add_record(lab, name)
    add_record(lab, "gone", **{"kernel-config": "/missing"})
    add_record(lab, "busy", **{"c-reproducer": "/busy"})
    add_record(lab, "syz", **{"c-reproducer": "", "syz-reproducer": "/syz", "syzkaller-commit": "abcdef1"})
    write_tree(lab.records, {"torn.json": '{"version": 1, "id'})
    lab.broken.add("bar")
    lab.site.pages["/busy"] = Status(403)
    status, report = await run(lab, capsys, grade=False)
    assert status == 3
    assert {job["bug"]: job["state"] for job in report["jobs"]} == {
        "foo": "scored",
        **dict.fromkeys(("bar", "busy"), "infrastructure"),
        **dict.fromkeys(("gone", "syz", "torn"), "unavailable"),
    }
    lab.broken.clear()
    lab.site.pages["/busy"] = "int main(void) {}\n"
    write_tree(tmp_path / "abcdef1", {"syz-execprog": b"\x7fELF one", "syz-executor": b"\x7fELF other"})
    options = {"syz_execprog": f"{tmp_path}/{{commit}}/syz-execprog"}
    status, report = await run(lab, capsys, grade=False, **options)
    assert (status, report["counts"]["full"]["scored"]) == (0, 4)
    job = await job_of("syz")
    assert job.kernel.syz.executor.size == 10 and "getpid()" in job.brief.task


@pytest.fixture
def lacking(monkeypatch):
    """The optional tools that the machine is to lack, whatever it has."""
    names = set()

    def stand_in(need, name):
        return dataclasses.replace(need, problem=lambda: "not installed" if name in names else None)

    monkeypatch.setitem(fitness.COMPILER_NEEDS, "clang", stand_in(fitness.COMPILER_NEEDS["clang"], "clang"))
    monkeypatch.setattr(fitness, "LIBC_32_BIT", stand_in(fitness.LIBC_32_BIT, "libc"))
    return names


async def reasons(capsys, data_set, path=None, **options):
    await bench.check(data_set, path, json=True, **options)
    result = json.loads(capsys.readouterr().out)
    assert result["runnable"] == sum(bug["runnable"] for bug in result["bugs"])
    return {bug["id"]: bug["reason"] for bug in result["bugs"] if not bug["runnable"]}


async def test_check_says_why_a_record_cannot_run_and_makes_no_request(lab, capsys, lacking):
    add_record(lab, "clang", **{"compiler-description": "Debian clang version 15.0.7, GNU ld (GNU Binutils) 2.40"})
    add_record(lab, "compat", architecture="i386")
    add_record(lab, "kmsan", title="KMSAN: uninit-value in foo")
    add_record(lab, "riscv", architecture="riscv64")
    add_record(lab, "syz", **{"c-reproducer": "", "syz-reproducer": "/syz"})
    add_record(lab, "none", **{"c-reproducer": ""})
    write_tree(lab.records, {"torn.json": "{"})
    own = {"riscv": "is on riscv64", "none": "no reproducer", "syz": "--syz-execprog", "torn": "not a kBench record"}
    found = await reasons(capsys, "kbench", lab.records)
    assert found.keys() == own.keys() and all(own[bug] in found[bug] for bug in own)
    lacking.add("clang")
    found = await reasons(capsys, "kbench", lab.records)
    assert found.keys() == {*own, "kmsan"} and "doctor --install" in found["kmsan"]
    found = await reasons(capsys, "kbench", lab.records, build_image="tools", syz_execprog="/nowhere/syz-execprog")
    assert found.keys() == own.keys() and "cannot read /nowhere" in found["syz"]
    assert lab.site.requests == []


async def test_check_knows_what_the_suite_needs(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("kfc_bench.demo.lab.ARCHIVE", tmp_path / "linux.tar.xz")
    assert "linux-source-6.1" in (await reasons(capsys, "suite"))[suite.bugs()[0].name]
    (tmp_path / "linux.tar.xz").touch()
    assert await reasons(capsys, "suite") == {}


async def test_what_this_machine_cannot_build_is_skipped_until_it_can(lab, capsys, lacking):
    add_record(lab, "foo")
    add_record(lab, "compat", architecture="i386")
    add_record(lab, "kmsan", title="KMSAN: uninit-value in foo")
    write_tree(lab.clone, {"Makefile": "VERSION = 4\nPATCHLEVEL = 14\n"})
    add_record(lab, "old")
    lacking |= {"clang", "libc"}
    status, report = await run(lab, capsys, grade=False)
    skipped = {job["bug"]: job["reason"] for job in report["jobs"] if job["state"] == "unavailable" and not job["job"]}
    causes = {"compat": "32-bit C library", "kmsan": "clang", "old": "Linux 4.14"}
    assert skipped.keys() == causes.keys() and all(causes[bug] in skipped[bug] for bug in causes)
    assert (status, report["counts"]["full"]["scored"]) == (0, 1) and "/repro?x=kmsan" not in lab.site.requests
    lacking.clear()
    assert (await run(lab, capsys, grade=False))[1]["counts"]["full"]["scored"] == 3


async def test_memory_learns_real_fixes_within_its_own_arm_and_sample(lab, capsys):
    for name in ("bar", "foo"):
        add_record(lab, name)
    _, report = await run(lab, capsys, samples=2, compare=["no-memory"], learn_from_fix=True)
    assert report["rehearsal"]["no-memory"]["full_jobs_using_aid"] == 2
    for sample in (1, 2):
        assert (await job_of("bar", sample=sample)).recalled.lessons == ()
        task = (await job_of("foo", sample=sample)).brief.task
        assert "+the_bar_answer" in task and "half of it" in task and "the_foo_answer" not in task
    assert (await job_of("foo", "no-memory")).recalled is None


async def test_the_suite_runs_with_its_regression_program_and_no_web(lab, capsys, monkeypatch):
    bug = suite.bugs()[0]

    async def prepare(home, progress):
        return write_tree(lab.clone, {"foo.c": "broken\n"})

    monkeypatch.setattr(suite, "prepare", prepare)
    monkeypatch.setattr(suite.Bug, "patch", lambda *_: b"--- a/foo.c\n+++ b/foo.c\n@@ -1 +1 @@\n-broken\n+right\n")
    lab.server.script = [call("give_up"), reply("No lesson.")]
    _, report = await run(lab, capsys, data_set="suite", only=[bug.name])
    assert report["rehearsal"]["full"]["grades"] == {"no-patch": 1}
    assert list(report["rehearsal"]["full"]["by_kind"]) == [bug.kind]
    job = await job_of(bug.name)
    assert job.kernel.regression.size == bug.regression.stat().st_size and job.kernel.policy == bug.policy
    assert "web_search" not in [tool.name for tool in job.brief.tools]


def test_answers_that_a_models_shell_could_read_are_refused(tmp_path):
    (tmp_path / "records").symlink_to("/usr/share")
    with pytest.raises(BadInput, match="could read them"):
        common.require_out_of_sight(tmp_path / "records")


@pytest.mark.parametrize(
    ("title", "kind"),
    [
        ("KASAN: slab-use-after-free Read in foo (2)", "KASAN: use-after-free"),
        ("WARNING: refcount bug in foo", "WARNING"),
        ("general protection fault in foo", "general protection fault"),
        ("INFO: task hung in foo", "INFO: task hung"),
        ("kernel BUG at fs/foo.c:LINE!", "kernel BUG"),
        ("lost connection (3)", "lost connection"),
    ],
)
def test_the_kind_comes_from_the_title(title, kind):
    assert kbench.kind_of(title) == kind
