"""What the reproducer ran: reading QEMU's log, the tool's answers, and both on the lab's kernel."""

import json

import pytest

from kfc_crash.execution import Execution, Place
from kfc_schemas.address import Queue
from kfc_schemas.events import ToolCall, ToolsRequested
from kfc_validator.kernel.executed_tool import Executed, answer
from kfc_validator.kernel.locating import telling_blocks
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.vm.recording import blocks_in
from tests.support import lab

KERNEL = 0xFFFFFFFF81000000


def translated(address):
    return f"translate_block tb:0x7f5620000040, pc:{address:#x}, tb_code:0x7f5620000100\n"


def printed(text):
    return "".join(f"serial_write write addr 0x00 val {byte:#04x}\n" for byte in text.encode())


def test_the_record_ends_where_the_report_begins():
    log = [
        *map(translated, (KERNEL + 2, 0x401000, KERNEL + 1, KERNEL + 2)),
        printed("[    1.0] foo: ready\r\n"),
        translated(KERNEL + 3),
        printed("[    2.0] BUG: KASAN: use-after"),
        translated(KERNEL + 4),
        printed("-free in foo+0x1/0x2\r\n"),
        translated(KERNEL + 5),
    ]
    assert blocks_in("".join(log).encode()) == (KERNEL + 2, KERNEL + 1, KERNEL + 3)
    assert blocks_in("".join(log[:-2]).encode())[-1] == KERNEL + 4


def test_only_what_every_crash_ran_and_no_idle_guest_is_kept():
    def runs(*records):
        return [Observation("crash", blocks=blocks) for blocks in records]

    assert telling_blocks(runs((5, 1, 9, 3), (), (3, 1, 5, 8)), runs((1, 2))) == ((5, 3), (1, 2))
    assert telling_blocks(runs((5, 1)), runs(())) == ((), ())


def at(function, line, file="fs/foo.c"):
    return Place(function, file, line)


EXECUTION = Execution(
    blocks=(
        (at("foo_open", 10),),
        (at("foo_get", 3), at("foo_read", 20)),
        (at("spin_dump", 5, "kernel/locking/spinlock_debug.c"),),
        (at("vfs_read", 470, "fs/read_write.c"),),
        (at("dump_stack_lvl", 9, "lib/dump_stack.c"),),
        (at("foo_read", 18),),
        (at("kasan_report", 490, "mm/kasan/report.c"),),
        (at("foo_of_the_report", 1),),
    ),
    usual_blocks=((at("vfs_read", 460, "fs/read_write.c"),),),
    usual_symbols=("vfs_read", "schedule"),
)
VFS = "vfs_read  fs/read_write.c:470  (a branch that an idle guest does not take)"
ANSWERS = {
    "all": ({}, f"foo_open  fs/foo.c:10\nfoo_get  fs/foo.c:3\n{VFS}\nfoo_read  fs/foo.c:18"),
    "a page": ({"limit": 1, "offset": 1}, f"[2 earlier; offset=2 goes further back]\n{VFS}"),
    "too far back": ({"offset": 9}, "There are only 4 functions."),
    "a folder": ({"path": "/src/kernel/"}, "spin_dump  kernel/locking/spinlock_debug.c:5"),
    "part of a name": ({"path": "fs/fo"}, "No code in fs/fo ran"),
    "lines": ({"function": "foo_read"}, "foo_read in fs/foo.c ran these lines, in this order: 20, 18\nOnly"),
    "usual lines": ({"function": "vfs_read"}, "vfs_read in fs/read_write.c ran these lines, in this order: 470\nThese"),
    "usual": ({"function": "schedule"}, "schedule runs in an idle guest."),
    "never": ({"function": "foo_write"}, "foo_write was not seen"),
}


@pytest.mark.parametrize(("arguments", "start"), ANSWERS.values(), ids=list(ANSWERS))
def test_an_answer(arguments, start):
    assert answer(EXECUTION, Executed.Args(**arguments)).startswith(start)


@pytest.mark.kernel
@pytest.mark.timeout(lab.KERNEL_TIMEOUT)
async def test_the_labs_baseline_knows_what_ran(job):
    async def ask(**arguments):
        call = ToolCall(attempt=1, step=1, index=0, name="executed", arguments=json.dumps(arguments))
        return (await job.ask(Queue.COMPILER, call)).output

    assert "executed" in [tool.name for tool in (await job.ask(Queue.COMPILER, ToolsRequested())).tools]
    path = [line.split()[0] for line in (await ask(path=lab.BUGGY_FILE)).split("\n")]
    assert path.index("do_eventfd") < path.index("eventfd_free_ctx") < path.index("eventfd_release") == len(path) - 1
    assert str(lab.faulty_line()) in await ask(function="eventfd_release")
    assert "was not seen" in await ask(function="eventfd_show_fdinfo")
    assert "eventfd_release" in [each.function for each in job.log.job.kernel_baseline.suspects[:3]]
