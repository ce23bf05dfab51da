import pytest

from kfc_crash.injections import injected_fault
from tests.crash.logs import KASAN, KASAN_TITLE, WARNING, injection, stamped

SHOWN = """\
FAULT_INJECTION: forcing a failure.
name failslab, interval 1, probability 0, space 0, times 1
 should_failslab+0x9/0x20
 {}+0x4a/0x1c0
 do_syscall_64+0x3d/0x90"""

LINES = injection("a").splitlines()

LOGS = {
    "before the crash": (injection("a") + KASAN, "a"),
    "the last of several": (injection("a") + injection("b") + KASAN, "b"),
    "not one after the crash": (injection("a") + KASAN + injection("b"), "a"),
    "only after the crash": (KASAN + injection("a"), None),
    "before the wanted crash": (injection("a") + WARNING + injection("b") + KASAN, "b"),
    "before another crash": (injection("a") + WARNING + injection("b"), "a"),
    "a leak has no crash": (injection("a") + injection("b"), "b"),
    "cut off by the crash": (injection("a").partition("RIP")[0] + KASAN, "a"),
    "without a stack": (injection("a") + "\n".join([*LINES[:2], KASAN]), None),
    "none": (KASAN, None),
}


@pytest.mark.parametrize("form", [str, stamped], ids=["bare", "stamped"])
@pytest.mark.parametrize(("log", "function"), LOGS.values(), ids=list(LOGS))
def test_the_last_injection_before_the_crash(log, function, form):
    assert injected_fault(form(log), [KASAN_TITLE]) == (SHOWN.format(function) if function else "")


def test_another_tasks_frames_are_left_out():
    mixed = (f"[    5.100000][   T70] {line}\n[    5.100001][   T71]  other+0x1/0x2\n" for line in LINES[2:])
    opening = "".join(f"[    5.100000][   T70] {line}\n" for line in LINES[:2])
    assert injected_fault(opening + "".join(mixed)) == SHOWN.format("a")


def test_what_was_found_is_found_again():
    assert injected_fault(SHOWN.format("a")) == SHOWN.format("a")
