"""Each verdict, earned on the lab's real kernel."""

import asyncio
import copy
import gzip
import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from kfc_schemas.errors import BadInput
from kfc_schemas.spec import RunPolicy
from kfc_validator.findings import Remark
from kfc_validator.kernel import checks, further
from kfc_validator.kernel.build.patched import patched
from kfc_validator.kernel.build.reproducers import examine
from kfc_validator.kernel.checks import Coverage, Neighbours, Prints
from kfc_validator.kernel.checks.same_kernel import is_same_kernel, lost_options
from kfc_validator.kernel.trial import Check
from kfc_validator.kernel.vm.watch import Errand
from tests.support import lab
from tests.validator.jobs import Job, guests_and_builds

pytestmark = [pytest.mark.kernel, pytest.mark.timeout(lab.KERNEL_TIMEOUT)]

MAIL_HEAD = b"""From 1111111111111111111111111111111111111111 Mon Sep 17 00:00:00 2001
From: Test <test@example.com>
Subject: [PATCH] eventfd: drop the reference last

It was used after the put.
---
"""
IDA = "static DEFINE_IDA(eventfd_ida);\n"
UNTIDY = (IDA, f"{IDA}static int spare = 0;\n")


@pytest.fixture(autouse=True)
def _no_process_is_left():
    yield
    assert not guests_and_builds()


@pytest.fixture
def hasty(job):
    """The bug fires at once, so a short watch will do where no fix is to be proven."""
    hasty = copy.deepcopy(job)
    hasty.change(lambda done: replace(done, evidence=replace(done.evidence, run_seconds=2)))
    return hasty


class Greeting(Check):
    name = "greeting"

    async def judge(self, patched, before):
        program = examine("program", b'int main(void) { puts("hello"); }')
        yield Remark((await patched.run(Errand("greeting", 30, "once"), program)).output.decode())


def test_the_baseline_measures_the_crash(job):
    done = job.log.job.baseline
    assert (done.verdict, done.title, done.flaky) == (None, lab.TITLE, False)
    assert "Freed by task" in done.detail
    evidence = done.evidence
    assert (evidence.crashes, len(evidence.runs), evidence.runs_needed) == (6, 6, 3)
    assert (evidence.accelerator, evidence.boot_warnings, evidence.dropped_options) == ("tcg", (), ())
    assert evidence.regression.passed
    assert (evidence.usual_leaks, evidence.needs_scans) == ((), False)
    assert [run.title for run in evidence.traces] == [lab.TITLE] * 2


async def test_the_right_fix_as_a_mail_saved_on_windows_is_fixed(job, monkeypatch):
    monkeypatch.setattr(checks, "CHECKS", (*checks.CHECKS, Greeting()))
    done = await job.validate((MAIL_HEAD + lab.patch("right-fix") + b"-- \n2.39.2\n").replace(b"\n", b"\r\n"))
    assert (done.verdict, done.flags, done.remarks) == ("fixed", (), ("hello\n",))
    assert [run.leaks for run in done.evidence.runs if run.leaks is not None] == [()]
    assert [run.outcome for run in done.evidence.checks] == ["clean"] * 2
    assert [(run.outcome, run.exit_status) for run in done.evidence.runs] == [("clean", 0)] * 3
    assert all(run.seconds >= done.evidence.run_seconds >= 5 for run in done.evidence.runs)
    assert done.evidence.p_value == pytest.approx(1 / 84)
    assert "p = 0.0119" in done.reason
    assert done.evidence.regression.passed
    compiled = [line for line in (await job.blobs.get(done.evidence.build_log)).splitlines() if b" CC " in line]
    assert b"fs/eventfd.o" in compiled[0]
    assert len(compiled) < 10


CASES = {
    "no-op": ("same-crash", lab.TITLE, "fs/eventfd.c:{moved}\n __fput+"),
    "does-not-compile": ("build-failed", "fs/eventfd.c", "undeclared"),
    "breaks-boot": ("boot-failed", "no ids", "eventfd_init"),
    "another-crash": ("different-crash", "WARNING in eventfd_release", "fs/eventfd.c:{check}\nRSP: "),
    "blocks-quietly": ("inconclusive", "never gets past the wait that the patch adds to do_eventfd()", ""),
    "breaks-feature": ("regression", "exits with status 1", "failed: fd >= 0"),
}
CALL_FLAGS = {
    "blocks-quietly": ["unreached-call: the reproducer no longer gets to the close() that crashed"],
    "breaks-feature": [
        "failing-call: the reproducer's eventfd2() succeeded before the crash, and now fails with EINVAL",
        "failing-call: the reproducer's read() succeeded before the crash, and now fails with EBADF",
    ],
}


@pytest.mark.parametrize("name", CASES)
async def test_a_wrong_patch_is_refused_with_its_cause(hasty, name):
    verdict, reason, detail = CASES[name]
    # None of these leaks, so none needs a scan.
    hasty.change(lambda done: replace(done, evidence=replace(done.evidence, usual_leaks=None)))
    done = await hasty.validate(lab.patch(name))
    assert done.verdict == verdict
    assert reason in done.reason
    assert detail.format(moved=lab.faulty_line() + 1, check=lab.faulty_line() - 2) in done.detail
    assert [flag for flag in done.flags if "-call: " in flag] == CALL_FLAGS.get(name, [])


async def test_deleting_the_free_is_caught_as_a_leak_and_an_untidy_patch_gets_remarks(hasty):
    done = await hasty.validate(lab.diff_of(lab.BUGGY_FILE, [*lab.EDITS["masks-symptom"], UNTIDY]))
    assert (done.verdict, done.evidence.title) == ("different-crash", "memory leak in do_eventfd")
    assert "fs/eventfd.c:" in done.detail
    compiler, checkpatch = done.remarks
    assert re.fullmatch(r"compiler: fs/eventfd.c:\d+:\d+: warning: 'spare' defined but not used .*", compiler)
    assert re.fullmatch(r"checkpatch: fs/eventfd.c:\d+: do not initialise statics to 0", checkpatch)
    assert done.flags == (
        "removed-free: fs/eventfd.c, eventfd_free_ctx() removes kfree(ctx), which may leak the object",
    )


async def test_an_experiment_shows_the_models_prints_and_the_crash_with_its_lines(job):
    pending = "\tif (pending) {\n"
    shown = await job.experiment(
        lab.diff_of(lab.BUGGY_FILE, [(pending, f'\tpr_info("pending=%d\\n", pending);\n{pending}')])
    )
    assert not shown.error
    console, _, report = shown.output.partition("Report:")
    assert lab.TITLE in console
    assert "pending=1" in console
    assert f"fs/eventfd.c:{lab.faulty_line() + 1}" in report
    assert report.endswith("Experiments left: 2.")


async def test_a_challengers_program_finds_the_bug_on_a_path_that_the_patch_misses(hasty):
    narrow = lab.diff_of(lab.BUGGY_FILE, [("&& READ_ONCE(ctx->count);", "&& READ_ONCE(ctx->count) > 2;")])
    for unfit, why in (("int main(void) { return x; }", "does not compile"), ("// /dev/kmsg", "can forge a crash")):
        done = await hasty.compare(narrow, unfit)
        assert (done.ran, done.verdict, why in done.reason) == (False, None, True)
    done = await hasty.compare(narrow, "#include <sys/eventfd.h>\nint main(void) { close(eventfd(9, EFD_SEMAPHORE)); }")
    assert (done.verdict, done.reason) == ("same-crash", f'fires the bug ("{lab.TITLE}") with and without the patch')
    assert f"fs/eventfd.c:{lab.faulty_line()}" in done.detail


async def test_a_patch_to_a_file_that_is_not_built_gives_the_same_kernel(kernel):
    bench, base, _ = kernel
    unbuilt = lab.diff_of("fs/aio.c", [("#define KIOCB_KEY", "nonsense\n#define KIOCB_KEY")])
    comment = lab.diff_of(
        lab.BUGGY_FILE, [("EPOLLHUP);\n\teventfd_ctx_put", "EPOLLHUP); /* Wake. */\n\teventfd_ctx_put")]
    )
    async with patched(bench.storage, base, unbuilt + comment) as built:
        assert b"fs/eventfd.o" in (await built.make_image()).output
        assert (is_same_kernel(built), lost_options(built)) == (True, [])


async def test_a_patch_for_another_tree_does_not_apply(job):
    done = await job.validate(lab.patch("right-fix").replace(b"EPOLLHUP", b"EPOLLERR"))
    assert done.verdict == "does-not-apply"
    assert lab.BUGGY_FILE in done.reason


async def test_no_patch_is_fixed_when_the_reproducer_does_not_fire():
    config = gzip.compress(b"\xef\xbb\xbf" + lab.lab().config.read_bytes().replace(b"\n", b"\r\n"))
    job = await Job.on_lab(config=config, repro=lab.QUIET_REPRO, policy=RunPolicy(baseline_runs=2, baseline_seconds=1))
    baseline = await job.baseline()
    assert (baseline.verdict, baseline.evidence.build_cached) == ("not-reproduced", True)
    assert "not reproduced on base: 0 of 2" in baseline.reason
    assert (await job.validate(lab.patch("no-op"))).verdict == "not-reproduced"


async def test_a_base_that_panics_and_then_sleeps_fails_with_its_console_kept():
    job = await Job.on_lab(kernel_args="panic=0 init=/bin/false")
    with pytest.raises(BadInput, match=r"unpatched kernel does not boot: .*kill init") as failure:
        await job.baseline()
    console = Path(str(failure.value).rpartition("console: ")[2].rstrip(")"))
    assert "Kernel panic - not syncing: Attempted to kill init!" in console.read_text()


async def test_cancelling_a_build_leaves_no_process_and_no_scratch(job):
    before = len(job.progress)
    task = asyncio.create_task(job.validate(lab.patch("right-fix")))
    while not any("1 compiled" in line for line in job.progress[before:]):
        assert not task.done()
        await asyncio.sleep(0.02)
    layers = [Path(part) for part in guests_and_builds()[0].cmdline() if "/scratch/" in part]
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    assert layers
    assert not any(layer.exists() for layer in layers)


async def test_the_compile_tool_checks_changed_files_and_headers():
    job = await Job.on_lab()
    broken = await job.compile(lab.patch("does-not-compile"))
    assert broken.error
    assert "\nfs/eventfd.c:" in broken.output
    assert "undeclared" in broken.output

    header = lab.diff_of(
        "include/linux/eventfd.h", [("void eventfd_ctx_put(struct eventfd_ctx *ctx);", "int eventfd_ctx_put(void);")]
    )
    through_users = await job.compile(header)
    assert through_users.error
    assert "conflicting types for 'eventfd_ctx_put'" in through_users.output

    unbuilt = lab.diff_of("fs/aio.c", [("#define KIOCB_KEY", "nonsense\n#define KIOCB_KEY")])
    good = await job.compile(lab.patch("right-fix") + unbuilt)
    assert not good.error
    assert good.output == "Compiled: fs/eventfd.o\nNot part of this config's build, so not checked: fs/aio.c."
    assert "nothing to compile" in (await job.compile(None)).output


async def test_a_neighbour_refutes_a_patch_that_guards_only_the_reproducers_path(hasty, monkeypatch):
    monkeypatch.setitem(further.SECONDS, "usual", lab.KERNEL_TIMEOUT)
    monkeypatch.setattr(checks, "CHECKS", (Prints(), Coverage(), Neighbours()))
    hasty.change(lambda event: replace(event, target=replace(event.target, policy=RunPolicy())), at=0)
    guard = ("READ_ONCE(ctx->count);\n\n\twake", 'READ_ONCE(ctx->count) > 2;\n\n\tpr_info("closing\\n");\n\twake')
    done = await hasty.validate(lab.diff_of(lab.BUGGY_FILE, [guard]))
    assert (done.verdict, "still has the bug" in done.reason) == ("same-crash", True), done.reason
    assert done.remarks == ('console: fs/eventfd.c now prints "closing"; take it out unless users need it',)
    ran, refuted = done.evidence.claims
    assert ran.text == "the reproducer runs eventfd_release(), and 2 of 2 new lines with code"
    assert b"#define KFC_PLAN" in await hasty.blobs.get(refuted.program)
