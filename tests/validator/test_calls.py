import pytest

from kfc_crash.parser import parse
from kfc_validator.kernel.checks import calls

OPEN, READ, IOCTL, OTHER_IOCTL = "0000000a 2", "0000000b 0", "0000000c 16", "0000000d 16"

CRASH = """\
BUG: sleeping function called from invalid context at mm/slab.h:1
Call Trace:
 box_use+0x1d/0x90
 __x64_sys_ioctl+0x10/0x20
RIP: 0033:0x4010aa
RSP: 002b:00007ffc00000000 EFLAGS: 00000246 ORIG_RAX: 0000000000000010
"""


def made(site, *results):
    events = ["in", *results[:1], *(["again", *results[1:]] if results[1:] else [])]
    return "".join(f"[    9.1][   T70] kfc: call {site} {event}\r\n" for event in events if event)


SET_UP = made(OPEN, "ok") + made(OTHER_IOCTL, "ok")
CRASHED = SET_UP + made(IOCTL) + CRASH

CASES = {
    "all as before": ([CRASHED], [SET_UP + made(IOCTL, "ok")], []),
    "the crashing call is refused": ([CRASHED], [SET_UP + made(IOCTL, "22")], []),
    "it had returned after a report": ([CRASHED + made(IOCTL, "ok")], [SET_UP + made(IOCTL, "22")], []),
    "it had succeeded in a loop": ([SET_UP + made(IOCTL, "ok", "") + CRASH], [SET_UP + made(IOCTL, "22")], []),
    "the trace missed the race": ([SET_UP + made(IOCTL, "ok")], [SET_UP + made(IOCTL, "22")], []),
    "fails only when run again": ([CRASHED], [SET_UP + made(OPEN, "17") + made(IOCTL, "ok")], []),
    "fails in one guest": ([CRASHED], [made(OPEN, "2"), SET_UP + made(IOCTL, "ok")], []),
    "failed at times before": ([made(READ, "ok", "9") + CRASHED], [made(READ, "9") + CRASHED], []),
    "failed in another trace": (
        [made(READ, "ok") + CRASHED, made(READ, "9") + CRASHED],
        [made(READ, "9") + CRASHED],
        [],
    ),
    "would block": ([made(READ, "ok") + CRASHED], [made(READ, "11", "512") + CRASHED], []),
    "no trace": ([CRASHED], [""], []),
    "an earlier call of the same name fails": (
        [CRASHED],
        [made(OPEN, "ok") + made(OTHER_IOCTL, "95") + made(IOCTL, "ok")],
        ["failing-call: the reproducer's ioctl() succeeded before the crash, and now fails with EOPNOTSUPP"],
    ),
    "gives up early": (
        [CRASHED],
        [SET_UP],
        ["unreached-call: the reproducer no longer gets to the ioctl() that crashed"],
    ),
}


@pytest.mark.parametrize(("before", "after", "flags"), CASES.values(), ids=list(CASES))
def test_results_are_compared_up_to_the_crash(before, after, flags):
    expected = calls.expectation([text.encode() for text in before], parse(CRASH)[0])
    assert list(calls.flags(expected, [text.encode() for text in after])) == flags


LEAK = b"""\
unreferenced object 0xffff888000edaa00 (size 64):
  comm "reproducer", pid 39, jiffies 4294897145
  backtrace:
    box_use+0x1d/0x90
    __x64_sys_ioctl+0x10/0x20
"""


@pytest.mark.parametrize(("before", "after", "count"), [("ok", "22", 1), ("ok", "ok", 0), ("22", "22", 0)])
def test_a_call_that_only_leaked_must_still_succeed(before, after, count):
    expected = calls.expectation([made(IOCTL, before).encode()], parse(LEAK)[0])
    assert expected.crashing
    assert len(calls.flags(expected, [made(IOCTL, after).encode()])) == count
