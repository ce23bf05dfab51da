"""What the validator's tools tell of the job's kernel."""

import pytest
from msgspec.structs import replace

from kfc_bus.service import blob_of
from kfc_schemas.address import Queue
from kfc_schemas.events import ToolCall, ToolsRequested
from kfc_validator.kernel.build.records import all_sources
from kfc_validator.kernel.config_tool import listed
from tests.agent.world import BASELINE
from tests.support import lab
from tests.validator.test_experiment import job_with


@pytest.mark.parametrize("pieces", [0, 1])
async def test_dump_is_offered_only_with_a_dump(tmp_path, pieces):
    evidence = replace(BASELINE.evidence, dump=(blob_of(b"piece"),) * pieces)
    offered = await job_with(tmp_path, 0, replace(BASELINE, evidence=evidence)).ask(Queue.COMPILER, ToolsRequested())
    assert [tool.name for tool in offered.tools].count("dump") == pieces


@pytest.mark.parametrize(
    ("names", "lines"),
    [
        ("", ["CONFIG_KASAN=y", "CONFIG_NET=y  (the user's: n)"]),
        ("config_kasan, tipc", ["CONFIG_KASAN=y", "CONFIG_KASAN_STACK=n", "CONFIG_TIPC=n  (the user's: m)"]),
        ("XFS", ["No option of such a name is set."]),
    ],
)
def test_the_config_is_the_built_one_beside_the_users(names, lines):
    built, given = {"KASAN": "y", "KASAN_STACK": "n", "NET": "y"}, {"KASAN": "y", "TIPC": "m", "NET": "n"}
    assert listed(built, given, names).splitlines() == lines


async def test_a_job_that_built_nothing_shows_the_users_config(tmp_path):
    call = ToolCall(attempt=1, step=1, index=0, name="config", arguments="{}")
    assert (await job_with(tmp_path, 0).ask(Queue.COMPILER, call)).output == "CONFIG_64BIT=y"


@pytest.mark.kernel
@pytest.mark.timeout(lab.KERNEL_TIMEOUT)
def test_a_build_names_what_it_read(kernel):
    read = set(all_sources(kernel[1].output).decode().split("\n"))
    # The scheduler's files are included by another, and a library's folder has no built-in.a of its own.
    assert {"fs/eventfd.c", "kernel/sched/rt.c", "arch/x86/lib/delay.c", "include/linux/fs.h"} <= read
    assert not {"fs/xfs/xfs_file.c", "arch/arm64/kernel/traps.c", "scripts/kallsyms.c"} & read
