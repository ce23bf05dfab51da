"""From a patch to its verdict, through every check. The builds are real, of a tree of one file; guests are scripted."""

import asyncio
import dataclasses

import pytest
from msgspec.structs import replace

from kfc_crash.parser import parse
from kfc_runtime.home import Home
from kfc_runtime.process import Finished
from kfc_schemas import codec
from kfc_schemas.spec import RunPolicy
from kfc_schemas.values import Claim, Verdict
from kfc_validator.findings import Doubt, Flag, Refuted, Remark
from kfc_validator.kernel import checks, further, statistics
from kfc_validator.kernel.build.reproducers import examine
from kfc_validator.kernel.checks import whole_config
from kfc_validator.kernel.observation import Boot, Observation
from kfc_validator.kernel.trial import Check, Stage
from kfc_validator.kernel.vm.guests import Guests
from kfc_validator.kernel.vm.watch import Errand
from kfc_workspace.trees import TreeStore
from tests.support.trees import write_tree
from tests.validator.jobs import Job
from tests.validator.test_leaks import run as leaking

MAKEFILE = """\
olddefconfig: ; @:
box.o: ; @gcc -Wall -c -o $(O)/box.o box.c
vmlinux: box.o ; @ld -e box -o $(O)/vmlinux $(O)/box.o
bzImage: vmlinux ; @install -D box.c $(O)/arch/x86/boot/bzImage
"""
BUG = "int box(void) { return 1; }\n"
CONFIG = b"CONFIG_X86=y\nCONFIG_HAVE_PCI=y\nCONFIG_DEBUG_KMEMLEAK=y\n"
PROGRAM = b"int main(void) { return 0; }\n"
TITLE = "WARNING in box"


def warning(function):
    return f"WARNING: CPU: 1 PID: 7 at box.c:1 {function}+0x1d/0x90\nRIP: 0010:{function}+0x1d/0x90\n".encode()


def crash(function="box"):
    (report,) = parse(warning(function))
    return Observation("crash", 1, report.title, report)


def patch(after="int box(void) { return 0; }", *words):
    """The scripted guests misbehave as the words say."""
    return f"--- a/box.c\n+++ b/box.c\n@@ -1 +1 @@\n-{BUG}+{after} /* {' '.join(words)} */\n".encode()


def fix(*words):
    return patch("int box(void) { return 0; }", *words)


@pytest.fixture(autouse=True)
def errands(monkeypatch):
    errands = []

    async def boot(self, image, seconds):
        self.kernel = image.read_text()
        errands.append("boot")
        return Boot(b"", 1, failure="no SSH server" if "no-boot" in self.kernel else None)

    async def watch(self, machine, errand):
        errands.append(errand)
        if errand.program == "regression":
            return Observation("clean", exit_status=int("regresses" in self.kernel))
        if errand.files:
            return crash("lid") if "own-crash" in self.kernel else Observation("clean", output=self.kernel.encode())
        if errand.mode == "trace":
            result = "22" if "refuses" in self.kernel else "ok"
            return Observation("clean", console=f"kfc: call 0000000a 2 {result}\n".encode())
        if errand.mode == "repeat" and (self.kernel == BUG or "still" in self.kernel):
            await asyncio.sleep(0.01)
            return crash()
        return (leaking("box") if "leaks" in self.kernel else leaking()) if errand.scan() else Observation("clean")

    monkeypatch.setattr(Guests, "boot", boot)
    monkeypatch.setattr(Guests, "_watch", watch)
    return errands


@pytest.fixture(scope="module")
def new_job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checks")
    tree = write_tree(folder / "tree", {"Makefile": MAKEFILE, "Kconfig": "", "arch/x86/Kconfig": "", "box.c": BUG})
    source = asyncio.run(TreeStore(folder / "cache").snapshot(str(tree)))

    async def new_job(*, reproducer=True, effort="quick", **target):
        target["policy"] = replace(target.get("policy", RunPolicy()), effort=effort)
        job = Job(Home(folder, folder / "cache"), source, config=CONFIG, repro=PROGRAM, memory_mib=1, **target)
        if not reproducer:
            job.change(lambda event: replace(event, target=replace(event.target, repro=None)), at=0)
        await job.baseline()
        return job

    return new_job


class Lid(Check):
    """All that a new check takes, besides its name in `CHECKS`."""

    name = "lid"

    async def _output(self, trial):
        return (await trial.run(Errand("lid", 1, "once"), examine("program", PROGRAM))).output

    async def measure(self, base):
        return await self._output(base)

    async def judge(self, patched, before):
        now = await self._output(patched)
        yield Remark(f"{[file.path for file in patched.files]}, {len(patched.runs)} runs, before: {before}")
        if b"flag" in now:
            yield Flag("lid: it is loose")
        if b"doubt" in now:
            yield Doubt("the lid was never opened")
        if b"refute" in now:
            yield Refuted(Verdict.REGRESSION, "the lid is stuck")


@pytest.fixture
def with_lid(monkeypatch):
    return lambda: monkeypatch.setattr(checks, "CHECKS", (*checks.CHECKS, Lid()))


@pytest.mark.parametrize(
    ("words", "verdict", "reason"),
    [
        ("flag", "fixed", "3 of 3 runs clean"),
        ("flag doubt", "inconclusive", "no crash in 3 runs, but the lid was never opened"),
        ("doubt refute", "regression", "the lid is stuck"),
        ("own-crash", "different-crash", "a different crash in a further run: WARNING in lid"),
    ],
)
async def test_a_new_check_is_one_class_and_one_name(new_job, with_lid, words, verdict, reason):
    with_lid()
    job = await new_job()
    assert [each.check for each in job.log.job.kernel_baseline.measures] == ["lid"]
    done = await job.validate(fix(words))
    assert (done.verdict, done.flags) == (verdict, ("lid: it is loose",) * ("flag" in words))
    assert done.reason.startswith(reason)
    assert done.remarks == (f"['box.c'], 3 runs, before: {BUG.encode()}",)
    assert len(done.evidence.checks) == 2


async def test_a_baseline_from_before_measures_were_stored_still_judges(new_job, with_lid):
    job = await new_job(regression=PROGRAM)
    older = codec.encode(job.log.job.baseline).replace(b',"measures":[]', b"")
    assert b"measures" not in older
    job.change(lambda _: codec.decode(older))
    with_lid()
    done = await job.validate(fix("refuses"))
    assert (done.verdict, done.remarks) == ("fixed", ("['box.c'], 3 runs, before: None",))
    assert done.flags == (
        "failing-call: the reproducer's open() succeeded before the crash, and now fails with EINVAL",
    )


CASES = {
    "fix": (fix(), "fixed", "3 of 3 runs clean, against 6 crashes in 6 unpatched"),
    "regression": (fix("regresses"), "regression", "the crash is gone, but the regression program exits with status 1"),
    "a leak outranks it": (fix("regresses leaks"), "different-crash", "a different leak in two guests' scans"),
    "only a comment": (patch(BUG.strip()), "inconclusive", "no crash in 3 runs, but the patch changes nothing"),
}


@pytest.mark.parametrize(("diff", "verdict", "reason"), CASES.values(), ids=list(CASES))
async def test_a_patch_that_stops_the_crash_meets_every_check(new_job, errands, diff, verdict, reason):
    job = await new_job(regression=PROGRAM)
    errands.clear()
    done = await job.validate(diff)
    assert (done.verdict, done.flags, done.evidence.clean_runs) == (verdict, (), 3)
    assert done.reason.startswith(reason)
    assert (done.evidence.p_value is not None) == (verdict in ("fixed", "regression"))
    # It may be long, so it must not wait for the counted runs.
    assert "regression" in [errand.program for errand in errands[1:3]]


@pytest.mark.parametrize(
    ("code", "verdict", "remarks"),
    [("/* still */", "same-crash", 1), ("/* no-boot */", "boot-failed", 1), ("?", "build-failed", 0)],
)
async def test_a_patch_that_fails_early_keeps_its_flags_and_remarks(new_job, with_lid, code, verdict, remarks):
    job = await new_job(regression=PROGRAM)
    with_lid()
    done = await job.validate(patch(f"int box(void) {{ int noinstr; return 0; }} {code}", "regresses refuses"))
    assert (done.verdict, done.flags) == (verdict, ("sanitizer-opt-out: box.c adds noinstr",))
    assert ["unused variable 'noinstr'" in remark for remark in done.remarks] == [True] * remarks
    assert (done.evidence.regression, done.evidence.checks) == (None, ())


@pytest.mark.parametrize(
    ("in_boots", "verdict", "flags"),
    [
        (["tick", ""], "fixed", ["boot-report"]),
        (["tick", "tick"], "different-crash", []),
        (["lid"], "different-crash", []),
        (["box"], "same-crash", []),
    ],
    ids=["once", "twice", "in changed code", "the bug"],
)
async def test_a_rare_report_from_elsewhere_while_booting_is_flagged(new_job, monkeypatch, in_boots, verdict, flags):
    job, functions = await new_job(), list(in_boots)

    async def boot(self, image, seconds):
        self.kernel, function = image.read_text(), functions.pop(0)
        return Boot(b"", 1, (crash(function).report,) if function else ())

    monkeypatch.setattr(Guests, "boot", boot)
    fixed = "+int box(void) { return 0; }\n+int lid(void)\n+{\n+\treturn 2;\n+}\n"
    done = await job.validate(f"--- a/box.c\n+++ b/box.c\n@@ -1 +1,5 @@\n-{BUG}{fixed}".encode())
    assert (done.verdict, [flag.partition(":")[0] for flag in done.flags], functions) == (verdict, flags, [])


@pytest.mark.parametrize(
    ("last", "shares"),
    [(crash(), True), (dataclasses.replace(crash(), exit_status=0), False), (Observation("clean"), False)],
    ids=["at once", "after the reproducer's first end", "not always"],
)
async def test_runs_share_cores_only_if_the_bug_needs_no_luck(new_job, errands, last, shares):
    job = await new_job()
    runs = (*job.log.job.kernel_baseline.runs[1:], await last.stored(job.blobs))
    job.change(lambda done: replace(done, evidence=replace(done.evidence, runs=runs)))
    errands.clear()
    await job.validate(fix())
    assert {errand.shares_core for errand in errands[1:] if errand.mode == "repeat"} == {shares}


async def test_a_patch_that_breaks_the_whole_config_is_not_booted(new_job, errands, monkeypatch):
    async def fails(*_):
        return whole_config.Compiled(failure=Finished(2, b"box.c:1: error: no\n"))

    job = await new_job()
    errands.clear()
    monkeypatch.setattr(whole_config, "compile_whole", fails)
    done = await job.validate(fix())
    assert (done.verdict, errands) == ("build-failed", [])
    assert await job.blobs.get(done.evidence.build_log) == b"box.c:1: error: no\n"


UNPROVEN = {
    "builds": (None, fix(), ("inconclusive", True), "the patch builds, but there is no reproducer"),
    "regression passes": (PROGRAM, fix(), ("inconclusive", True), "the patch builds and passes the regression"),
    "regression fails": (PROGRAM, fix("regresses"), ("regression", False), "the patch builds, but the regression"),
    "same kernel": (None, patch(BUG.strip()), ("inconclusive", False), "the patch changes nothing that this config"),
}


@pytest.mark.parametrize(("regression", "diff", "expected", "reason"), UNPROVEN.values(), ids=list(UNPROVEN))
async def test_no_patch_is_fixed_without_a_reproducer(new_job, with_lid, errands, regression, diff, expected, reason):
    job = await new_job(reproducer=False, report=warning("box"), regression=regression)
    with_lid()
    done = await job.validate(diff)
    assert ((done.verdict, done.best_possible), done.remarks) == (expected, ())
    assert done.reason.startswith(reason)
    assert errands.count("boot") == (2 if regression else 0)


async def test_a_fix_for_another_crash_than_the_reported_one_is_not_fixed(new_job):
    job = await new_job(report=warning("bar_put"))
    assert (
        f'the report says "WARNING in bar_put", but the crash that occurs is "{TITLE}"' in job.log.job.baseline.reason
    )
    done = await job.validate(fix())
    assert (done.verdict, done.best_possible, done.evidence.clean_runs) == ("inconclusive", True, 3)
    assert 'the reported "WARNING in bar_put" was never seen' in done.reason


async def test_another_kernel_than_the_baselines_is_measured_again(new_job, monkeypatch):
    job = await new_job()
    job.change(lambda done: replace(done, evidence=replace(done.evidence, build_id="other", runs=())))
    done = await job.validate(fix())
    assert (done.verdict, done.evidence.baseline.crashes) == ("fixed", 6)
    monkeypatch.setattr(Guests, "_watch", lambda *_: asyncio.sleep(0, Observation("clean", exit_status=0)))
    done = await job.validate(fix())
    assert done.verdict == "inconclusive"
    assert done.reason.startswith("the kernel that this patch needs does not show the crash")


async def test_a_slow_crash_is_found_by_a_longer_watch(new_job, monkeypatch):
    async def watch(self, machine, errand):
        is_due = errand.seconds > statistics.BASELINE_SECONDS
        return dataclasses.replace(crash(), seconds=200) if is_due else Observation("clean")

    monkeypatch.setattr(Guests, "_watch", watch)
    done = (await new_job(policy=RunPolicy(baseline_runs=4))).log.job.baseline
    assert (done.title, done.evidence.watch_seconds, done.evidence.crashes) == (TITLE, 300, 4)


class Hinge(Check):
    name = "hinge"
    stage = Stage.FURTHER
    share = 0.5

    async def judge(self, patched, before):
        if (old := patched.unpatched.recall("hinge", bytes)) is None:
            old = (await patched.run_unpatched(Errand("hinge", 1, "once"), examine("program", PROGRAM))).output
            patched.unpatched.keep("hinge", old)
        yield Claim(self.name, True, old.decode())
        if "slow" in patched.files[0].after:
            patched.deadline = 0
            patched.allow(0.01)
            await asyncio.sleep(60)
        if "squeaks" in patched.files[0].after:
            yield Refuted(Verdict.REGRESSION, "it squeaks")


async def test_further_checks_take_turns_on_a_patch_that_would_pass_and_measure_the_unpatched_kernel_once(
    new_job, errands, monkeypatch
):
    monkeypatch.setattr(checks, "CHECKS", (Hinge(), Hinge()))
    monkeypatch.setitem(further.SECONDS, "usual", 3600)
    job, shown = await new_job(effort="usual"), Claim("hinge", True, BUG)
    late = Claim("hinge", False, "the check of hinge ran out of time; --thorough gives it more")
    expected = {
        "fine": ("fixed", (shown, shown)),
        "slow": ("fixed", (shown, late, shown, late)),
        "squeaks": ("regression", (shown,)),
        "still": ("same-crash", ()),
    }
    for word, outcome in expected.items():
        done = await job.validate(fix(word))
        assert (done.verdict, done.evidence.claims) == outcome
    assert sum(getattr(errand, "program", "") == "hinge" for errand in errands) == 1
    quick = await (await new_job()).validate(fix("squeaks"))
    assert (quick.verdict, ["--quick" in claim.text for claim in quick.evidence.claims]) == ("fixed", [True])
