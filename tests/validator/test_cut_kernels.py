"""The whole way from a cut config to a verdict, on the lab's kernel with two more file systems for a large config."""

import asyncio

import pytest

from kfc_bench.demo.lab import BUGGY_FILE
from kfc_bus.progress import Notice
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import RunPolicy
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build import scopes
from kfc_validator.kernel.search.runs import config_with
from tests.support import lab
from tests.validator.jobs import Job

pytestmark = [pytest.mark.kernel, pytest.mark.timeout(lab.KERNEL_TIMEOUT), pytest.mark.usefixtures("kernel")]

QUICK = {"policy": RunPolicy(baseline_runs=3, baseline_seconds=4, run_seconds=1)}
MORE = b"CONFIG_MISC_FILESYSTEMS=y\nCONFIG_MINIX_FS=m\nCONFIG_BFS_FS=m\n"
MINIX = "fs/minix/file.c"
# It names the file system in a way that only running it shows.
NEEDS_MINIX = b"""
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>
int main(void)
{
	char known[4096] = "", name[] = { 'm', 'i', 'n', 'i', 'x', 0 };
	fread(known, 1, sizeof(known) - 1, fopen("/proc/filesystems", "r"));
	return strstr(known, name) ? close(eventfd(3, EFD_SEMAPHORE)) : 1;
}
"""


@pytest.fixture(scope="module", autouse=True)
def _any_config_is_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scopes, "_LARGE_OPTIONS", 0)
        patch.setattr(scopes, "_LARGE_FILES", 0)
        patch.setattr(scopes, "_WORTHWHILE_SHARE", 1)
        yield


async def with_baseline(**target):
    job = await Job.on_lab(config=lab.lab().config.read_bytes() + MORE, reuse=False, **(QUICK | target))
    return job, await job.baseline()


@pytest.fixture(scope="module")
def cut(_any_config_is_large, kernel):
    return asyncio.run(with_baseline())


async def test_a_cut_kernel_that_shows_the_crash_gives_the_evidence(cut):
    job, done = cut
    evidence = done.evidence
    assert (done.title, evidence.scope, evidence.discarded) == (lab.TITLE, "cut", ())
    assert f"on a cut config of {evidence.files} of the {evidence.whole_files} files" in done.reason
    config = (await job.blobs.get(evidence.config)).decode()
    assert ("CONFIG_KASAN=y" in config, "CONFIG_MINIX_FS=y" in config) == (True, False)


async def test_a_patch_must_compile_with_the_whole_config(cut):
    job, _ = cut
    # No changed line names the option, so nothing tells that the cut kernel should be widened.
    guard = [
        (
            "static DEFINE_IDA(",
            "#define HAS(x) IS_ENABLED(CONFIG_##x)\nstatic_assert(!HAS(BFS_FS));\nstatic DEFINE_IDA(",
        )
    ]
    done = await job.validate(lab.diff_of(BUGGY_FILE, lab.FIX + guard))
    assert done.verdict == "build-failed"
    assert done.reason.startswith("the patch does not compile with the whole config: ")


async def test_a_patch_to_code_that_is_left_out_widens_the_kernel_and_gets_its_own_baseline(cut):
    job, baseline = cut
    elsewhere = lab.diff_of(MINIX, [('#include "minix.h"\n', '#include "minix.h"\n\n/* Regular files. */\n')])
    assert "Compiled: fs/minix/file.c" in (await job.compile(elsewhere)).output
    done = await job.validate(lab.patch("right-fix") + elsewhere)
    own = done.evidence.baseline
    assert (done.verdict, own.scope, own.crashes) == ("fixed", "widened", 3), done.reason
    assert own.files > baseline.evidence.files
    assert "on a widened config" in done.reason


async def test_a_cut_kernel_that_does_not_show_the_crash_is_given_up():
    job, done = await with_baseline(repro=NEEDS_MINIX, policy=RunPolicy(baseline_runs=1, baseline_seconds=2))
    assert (done.title, done.evidence.scope) == (lab.TITLE, "whole")
    assert "not reproduced" in done.evidence.discarded[0]
    assert any(isinstance(line, Notice) and "trying another kernel" in line for line in job.progress)


async def test_a_search_can_add_the_users_options_to_a_cut_kernel():
    job = await Job.on_lab(config=lab.lab().config.read_bytes() + MORE)
    bench, work = Bench(job.home), job.work()
    config = await config_with(bench, work, ["MINIX_FS"])
    assert (config.scope, config.options["MINIX_FS"], config.options.get("BFS_FS", "n")) == ("widened", "y", "n")
    with pytest.raises(BadInput, match="the user's config does not have XFS_FS"):
        await config_with(bench, work, ["MINIX_FS", "XFS_FS"])
