"""The kernel's own tests, before and after. Selftests are really built, and a scripted guest runs them here."""

import asyncio
import io
import subprocess
import tarfile
import time

import pytest

from kfc_runtime.home import Home
from kfc_validator.kernel import checks
from kfc_validator.kernel.build import options
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.kernel.checks.selftests import Selftests
from kfc_validator.kernel.flags.source import ChangedFile
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.own_tests import kunit, ranking, selftests, subject
from kfc_validator.kernel.own_tests.comparing import in_time
from kfc_validator.kernel.own_tests.results import WHOLE, Result, cases_in, lost
from kfc_validator.kernel.tasks import scope
from kfc_validator.kernel.trial import Stage
from kfc_validator.kernel.vm.guests import Guests
from kfc_validator.storage import Storage
from kfc_workspace.trees import Tree, TreeStore
from tests.support import lab
from tests.support.trees import write_tree
from tests.validator.jobs import Job
from tests.validator.test_checks import BUG, CONFIG, MAKEFILE, PROGRAM, crash, errands, fix  # noqa: F401

LID = """\
#include <stdio.h>
#include <string.h>
int main(int count, char **kernel)
{
	int stuck = !!strstr(kernel[1], "stuck");

	printf("%s 1 opens\\n", stuck ? "not ok" : "ok");
	printf("%s 2 never.worked\\n", strstr(kernel[1], "better") ? "ok" : "not ok");
	return stuck || !strstr(kernel[1], "better");
}
"""
TESTS = {
    "Makefile": "TARGETS += box\nTARGETS += kettle\n",
    "lib.mk": "$(OUTPUT)/%: %.c ; $(CC) $< -o $@\n",
    "box/Makefile": "TEST_GEN_PROGS := lid rusty\ninclude ../lib.mk\n",
    "box/lid.c": LID,
    "box/rusty.c": "#include <missing.h>\n",
    "kettle/Makefile": "TEST_GEN_PROGS := boil\ninclude ../lib.mk\n",
    "kettle/boil.c": "int main(void) { return 1; }\n",
}


@pytest.mark.parametrize(
    ("text", "cases"),
    [
        ("ok 1 a.b\nnot ok 2 a.c\n#  RUN a.d", {"a.b": "passed", "a.c": "failed"}),
        ("    ok 1 - inner\n# not ok 1 - outer # 3 s", {"inner": "passed", "outer": "failed"}),
        ("ok 1 a # SKIP no device\nok 2 # SKIP", {"a": "skipped", "unnamed": "skipped"}),
        ("TEST: add a  rule   [ OK ]\n  TEST: ping [FAIL]", {"add a rule": "passed", "ping": "failed"}),
        ("PASS: tc\nFAIL: tc\nSKIP: gre", {"tc": "passed", "tc <2>": "failed", "gre": "skipped"}),
    ],
)
def test_cases_are_read_from_each_style(text, cases):
    assert cases_in(text) == cases


A, A_B = {"a": "passed"}, {"a": "passed", "b": "passed"}
LOSSES = {
    "the same": (Result("passed", A), Result("passed", A), set()),
    "fails now": (Result("passed"), Result("failed"), {WHOLE}),
    "skips now": (Result("passed"), Result("skipped"), {WHOLE}),
    "failed before too": (Result("failed", A), Result("crashed", A), set()),
    "one more case fails": (Result("failed", A_B), Result("failed", A | {"b": "failed"}), {"b"}),
    "one fails and one is mended": (Result("failed", A), Result("failed", {"a": "failed", "b": "passed"}), {"a"}),
    "gives up earlier": (Result("failed", A_B), Result("failed", A), {"b"}),
    "another name": (Result("failed", {"pid 7": "passed"}), Result("failed", {"pid 8": "passed"}), set()),
    "a little slower": (Result("passed", A_B, 20), Result("unfinished", A, 25), set()),
    "hangs": (Result("passed", A_B, 2), Result("unfinished", A, 25), {WHOLE, "b"}),
    "never started": (Result("passed", A), Result("unstarted"), set()),
}


@pytest.mark.parametrize(("before", "after", "names"), LOSSES.values(), ids=list(LOSSES))
def test_what_counts_as_lost(before, after, names):
    assert lost(before, after) == names


@pytest.fixture
def runs(monkeypatch, errands, tmp_path):  # noqa: F811
    """Of selftests, as the kernels' sources."""
    runs, others, time_is_up = [], Guests._watch, asyncio.Event()

    async def until_time_is_up(trial, work):
        async with scope() as tasks:
            await next(asyncio.as_completed([tasks.start(work), tasks.start(time_is_up.wait())]))

    async def watch(self, machine, errand):
        if errand.program != "selftest":
            return await others(self, machine, errand)
        runs.append(kernel := self.kernel)
        if "hits-bug" in kernel:
            return crash()
        if "slow" in kernel and runs.count(kernel) > 1:
            time_is_up.set()
            await asyncio.Future()
        if "flaky" in kernel and runs.count(kernel) == 2:
            kernel = "better"
        if "unsteady" in "".join(runs) and runs.count(BUG) == 2:
            kernel = "stuck"
        with tarfile.open(fileobj=io.BytesIO(errand.files["tests.tar"])) as archive:
            (program := tmp_path / "lid").write_bytes(archive.extractfile("box/lid").read())
        program.chmod(0o755)
        done = subprocess.run([program, kernel], capture_output=True)
        return Observation("clean", 1, exit_status=done.returncode, output=done.stdout)

    monkeypatch.setattr(Guests, "_watch", watch)
    monkeypatch.setattr("kfc_validator.kernel.checks.selftests.in_time", until_time_is_up)
    earlier = (check for check in checks.CHECKS if check.stage is not Stage.FURTHER)
    monkeypatch.setattr(checks, "CHECKS", (*earlier, Selftests()))
    return runs


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own-tests")
    files = {"Makefile": MAKEFILE, "Kconfig": "", "arch/x86/Kconfig": "", "box.c": BUG}
    tree = write_tree(folder / "tree", files | {f"{ranking.ROOT}/{path}": text for path, text in TESTS.items()})
    return Home(folder, folder / "cache"), asyncio.run(TreeStore(folder / "cache").snapshot(str(tree)))


@pytest.fixture
async def job(source, runs, request):
    """With a command line of its own, it shares no measurement with another test."""
    job = Job(*source, config=CONFIG, repro=PROGRAM, memory_mib=1, kernel_args=request.node.name)
    await job.baseline()
    return job


async def test_a_case_that_passed_and_now_fails_is_a_regression(job, runs):
    done = await job.validate(fix("stuck"))
    assert done.verdict == "regression"
    assert "the selftest box/lid passed in opens without the patch, and now fails" in done.reason
    assert "./lid" in done.detail
    assert "not ok 1 opens" in done.detail
    assert (len(runs), runs.count(BUG)) == (6, 3)


async def test_a_patch_cannot_weaken_the_test(job):
    path = f"{ranking.ROOT}/box/lid.c"
    line = LID.splitlines()[4]
    edit = f"--- a/{path}\n+++ b/{path}\n@@ -4,3 +4,3 @@\n {{\n-{line}\n+\tint stuck = 0;\n \n"
    assert (await job.validate(fix("stuck") + edit.encode())).verdict == "regression"


async def test_what_fails_unpatched_too_is_measured_once_and_not_held_against_a_patch(job, runs):
    for patch in (fix(), fix("again")):
        done = await job.validate(patch)
        assert (done.verdict, done.flags) == ("fixed", ())
    assert runs.count(BUG) == 1
    shown, not_shown = map(str, done.evidence.claims)
    assert shown.endswith("pass: box/lid (passes 1 of 2 cases, no worse than unpatched)")
    assert not_shown.startswith("Not shown: selftests that gave no answer: box/rusty (does not build: ")
    assert "missing.h" in not_shown


async def test_a_test_that_passes_needs_no_unpatched_kernel(job, runs):
    done = await job.validate(fix("better"))
    assert (done.verdict, len(runs)) == ("fixed", 1)
    assert done.evidence.claims[0].text.endswith("pass: box/lid")


@pytest.mark.parametrize("words", ["stuck flaky", "stuck unsteady"])
async def test_a_failure_that_comes_and_goes_on_either_kernel_refutes_nothing(job, words):
    done = await job.validate(fix(words))
    assert (done.verdict, done.flags) == ("fixed", ())


async def test_a_failure_that_there_is_no_time_to_confirm_is_a_flag(job):
    done = await job.validate(fix("stuck slow"))
    assert done.verdict == "fixed"
    assert [flag.partition(" without")[0] for flag in done.flags] == [
        "failing-test: the selftest box/lid passed in opens"
    ]


async def test_work_is_ended_before_the_check_is_cut_off():
    class Trial:
        end = time.monotonic() + 2.2
        seconds_left = property(lambda self: self.end - time.monotonic())

    await asyncio.wait_for(in_time(Trial(), asyncio.sleep(600)), 30)
    assert Trial().seconds_left <= 2


async def test_a_selftest_that_still_gives_the_bug_refutes_the_patch(job):
    done = await job.validate(fix("hits-bug"))
    assert done.verdict == "same-crash"
    assert "the selftest box/lid gives the same crash" in done.reason


def changed(path, function):
    before = (lab.lab().tree / path).read_text()
    start = before.index("\n{\n", before.index(function))
    return [ChangedFile(path, before, f"{before[:start]}\n{{\n\tbarrier();{before[start + 2 :]}")]


@pytest.mark.timeout(lab.KERNEL_TIMEOUT)
@pytest.mark.parametrize(
    ("path", "function", "test", "helper"),
    [
        ("fs/file.c", "void __range_cloexec(", "core/close_range_test", None),
        ("net/unix/af_unix.c", "*manage_oob(", "net/af_unix/test_unix_oob", None),
        ("kernel/cgroup/freezer.c", "void cgroup_freeze(", "cgroup/test_freezer", None),
        ("net/packet/af_packet.c", "int packet_snd(", "net/psock_snd.sh", "net/in_netns.sh"),
    ],
)
async def test_the_selftest_of_a_change_to_linux_is_among_the_first(tmp_path, path, function, test, helper):
    tree = lab.lab().tree
    scores = ranking.ranked(Sources(tree), {}, [path], subject.terms(changed(path, function), None, ""))
    store = selftests.Selftests(Storage(tmp_path), Tree("linux", tree))
    first = {each.path: each for each in (await store.running(scores))[:3]}
    assert (helper or test) in first[test].files


@pytest.mark.timeout(lab.KERNEL_TIMEOUT)
@pytest.mark.parametrize(
    ("path", "function", "suites"),
    [
        ("kernel/sysctl.c", "int proc_get_long(", {"kernel/sysctl-test.c": "SYSCTL_KUNIT_TEST"}),
        ("fs/binfmt_elf.c", "long total_mapping_size(", {"fs/binfmt_elf_test.c": "BINFMT_ELF_KUNIT_TEST"}),
        ("fs/eventfd.c", "int eventfd_release(", {}),
    ],
)
def test_the_kunit_suites_of_a_change_to_linux(path, function, suites):
    config = options.parse(lab.lab().config.read_text())
    found = kunit.suites_for(Sources(lab.lab().tree), config, changed(path, function))
    assert {each.path: min(each.options - {"RUNTIME_TESTING_MENU"}) for each in found} == suites
