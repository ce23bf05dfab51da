import itertools

import pytest

from kfc_validator.kernel import leaks
from kfc_validator.kernel.observation import Observation

ADDRESSES = itertools.count(0xFFFF888004A1C000, 128)


def listed(function):
    return (
        f'unreferenced object {next(ADDRESSES):#x} (size 128):\n  comm "reproducer", pid 70, jiffies 4294895000\n'
        f"  backtrace:\n    [<00000000aa>] kmalloc_trace+0x26/0x60\n    [<00000000bb>] {function}+0x4a/0x1c0\n"
    )


def run(*functions):
    return Observation("clean", 5, leaks=leaks.leaks_in("".join(map(listed, functions))))


def titles(*functions):
    return {f"memory leak in {function}" for function in functions}


CRASH = Observation("crash", 1, "WARNING in foo")

BASELINES = {
    "in every run": ([run("a", "a", "boot")] * 2, None, ["a"]),
    "in one guest of several": ([run("a"), run(), run()], None, []),
    "reported, and in one guest": ([run("a"), run(), run()], "a", ["a"]),
    "beside a crash": ([run("a"), run("a"), CRASH], None, []),
    "reported, beside a crash": ([run("a"), CRASH], "a", ["a"]),
    "reported, and needs no reproducer": ([run("boot")] * 2, "boot", ["boot"]),
}


@pytest.mark.parametrize(("runs", "reported", "bug"), BASELINES.values(), ids=list(BASELINES))
def test_which_of_the_unpatched_kernels_leaks_are_the_bug(runs, reported, bug):
    report = run(reported).leaks[0] if reported else None
    assert leaks.of_the_bug(runs, titles("boot"), report) == titles(*bug)


def described(function, *, kind="", min_count=1, indent=" "):
    return [
        f"kmemleak: Object{kind} 0xffff888004a1c000 (size 128):",
        'kmemleak:   comm "reproducer", pid 70, jiffies 4294895000',
        f"kmemleak:   min_count = {min_count}",
        "kmemleak:   count = 0",
        "kmemleak:   backtrace:",
        f"{indent}{'pcpu_alloc_noprof' if kind else 'kmalloc_trace'}+0x26/0x60",
        f"{indent}{function}+0x4a/0x1c0",
    ]


DESCRIPTIONS = {
    "5.10": described("box_fill", indent=" " * 5),
    "6.1 and later": described("box_fill"),
    "per-CPU": described("box_fill", kind=" (percpu)"),
    "per-CPU, at an address that other objects have too": [
        *described("image_owner", min_count=0),
        *described("early_owner", kind=" (phys)"),
        *described("box_fill", kind=" (percpu)"),
    ],
}


@pytest.mark.parametrize("prefix", ["[   31.204][   T68] ", "[   31.204] ", ""])
@pytest.mark.parametrize("lines", DESCRIPTIONS.values(), ids=list(DESCRIPTIONS))
def test_an_object_described_on_the_console_reads_as_a_leak(lines, prefix):
    console = "".join(f"{prefix}{line}\r\n" for line in (*lines, "kfc: end of run 1"))
    assert [leak.title for leak in leaks.leaks_in(leaks.as_listed(console))] == ["memory leak in box_fill"]


def test_only_a_wanted_leak_makes_a_crash():
    assert leaks.as_crash(run("boot"), titles("a")).outcome == "clean"
    seen = leaks.as_crash(run("boot", "a", "b"), titles("a", "b"), first=titles("b"))
    assert (seen.outcome, seen.title, seen.by_scan) == ("crash", "memory leak in b", True)
