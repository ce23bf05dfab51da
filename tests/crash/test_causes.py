"""Whose fault a report says it is: not the reporter's, and sometimes not the kernel's."""

import pytest

from kfc_crash.frames import parse_frame, source_path
from kfc_crash.parser import parse, starts_crash
from kfc_crash.rules import NOTICES, notices
from kfc_crash.sources import only_source
from tests.crash.logs import BOOT, CPU, KASAN, KASAN_TITLE, TRACE, injection, stamped

QUIET = BOOT + "eth0: up\n" * 20
PANIC = "Kernel panic - not syncing: "


def triaged(log):
    return list(only_source(log.encode()).reports())


def trace(names, lead=" "):
    return "Call Trace:\n" + "".join(f"{lead}{name}+0x1d/0x90\n" for name in names.split())


NOTICED = {
    f"foo0: ring is stuck\n{TRACE}": "stack trace in foo_tx",
    " foo_tx+0x1d/0x90\n foo_ioctl+0x20/0x80\n": "stack trace in foo_tx",
    'PID: 7  TASK: ffff8880  CPU: 1  COMMAND: "a"\n #0 [ffffc900] panic at ffffffff81000001\n'
    " #1 [ffffc908] foo_tx at ffffffff81000002\n": "stack trace in foo_tx",
    f"a.out invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0\n{TRACE}": "out of memory",
    f"a.out: page allocation failure: order:4, mode:0x820\n{TRACE}": "allocation failure in foo_tx",
    "mce: [Hardware Error]: CPU 2: Machine Check: 0 Bank 5\nmce: [Hardware Error]: TSC 0\n": "hardware error",
    f"irq 16: nobody cared\n{TRACE}handlers:\n[<00000000a1b2c3d4>] foo_irq [foo]\n": "unhandled interrupt foo_irq",
    f"sysrq: Show backtrace of all active CPUs\n{TRACE}": "stacks shown by SysRq",
    "Out of memory: Killed process 7 (a.out) total-vm:8kB\n": "out of memory",
    f"a invoked oom-killer: order=0\n{TRACE}{QUIET * 9}Out of memory: Killed process 7 (a)\n": "out of memory",
    "EDAC MC0: 1 UE memory read error on DIMM#0\n": "hardware error",
    "#0  foo_tx (dev=0x0) at net/foo.c:4\n#1  0xffff8100 in foo_ioctl () at net/foo.c:9\n": "stack trace in foo_tx",
    "SYZFAIL: no tun device 3\n": "SYZFAIL: no tun device NUM",
}


@pytest.mark.parametrize(("log", "title"), NOTICED.items(), ids=list(NOTICED.values()))
def test_triage_shows_what_is_no_crash_unless_there_is_one(log, title):
    (report,) = triaged(stamped(QUIET + log))
    assert (report.title, report.damage) == (title, None)
    assert bool(report.suspects) == title.startswith("stack trace") == (report.not_a_bug is None)
    assert [each.title for each in triaged(log + KASAN)] == [KASAN_TITLE]
    # The validator must not take it for a crash.
    assert parse(log) == []
    assert not any(map(starts_crash, log.splitlines()))


def test_every_notice_has_an_example():
    lines = [line for log in (*NOTICED, injection("foo_tx"), "Fatal trap 12\npanic(cpu 0") for line in log.split("\n")]
    assert {header[0] for line in lines if (header := notices().match(line))} == set(NOTICES)


def test_a_bare_stack_keeps_the_message_before_it():
    (report,) = triaged(f"{QUIET}foo0: ring is stuck\n{TRACE}")
    assert report.facts[0] == "foo0: ring is stuck"


@pytest.mark.parametrize("log", [BOOT, BOOT + injection("foo_tx"), f"{QUIET}foo_tx+0x1d/0x90 took long\n"])
def test_nothing_to_show(log):
    assert triaged(log) == []


@pytest.mark.parametrize(
    ("cause", "panic", "why"),
    [
        ("a invoked oom-killer: order=0", "Out of memory: system-wide panic_on_oom is enabled", "Memory ran out"),
        ("{1}[Hardware Error]: event severity: fatal", "Fatal hardware error!", "The hardware"),
        ('VFS: Cannot open root device "sda1"', "VFS: Unable to mount root fs on unknown-block(0,0)", "no root file"),
        ("mce: [Hardware Error]: CPU 1", "Timeout: Not all CPUs entered broadcast exception handler", "The hardware"),
    ],
)
def test_a_panic_that_is_no_bug_has_no_suspects(cause, panic, why):
    (report,) = parse(f"{cause}\n{PANIC}{panic}\n{TRACE}")
    assert why in report.not_a_bug
    assert (report.facts[0], report.suspects, report.damage) == (cause, (), None)


OUTSIDE = {
    f"{PANIC}Attempted to kill init! exitcode=0x00007f00\n{TRACE}": "init program exited",
    f"---[ end {PANIC}VFS: Unable to mount root fs on unknown-block(0,0) ]---": "no root file",
    f"BUG: kernel NULL pointer dereference\n{trace('sysrq_handle_crash __handle_sysrq')}": "SysRq",
    f"{PANIC}Attempted to kill init! exitcode=0x0000000b\n{TRACE}": None,
}


@pytest.mark.parametrize(("log", "why"), OUTSIDE.items())
def test_other_causes_outside_the_kernel(log, why):
    (report,) = parse(log)
    assert why in report.not_a_bug if why else report.not_a_bug is None


REPORTERS = {
    PANIC + "FOO-fs: panic forced after error": "panic foo_handle_error __foo_error_inode",
    "WARNING: CPU: 1 PID: 7 at kernel/dma/debug.c:9": "check_unmap debug_dma_unmap_page dma_unmap_page_attrs",
    "SError Interrupt on CPU0": "do_serror el1h_64_error el1_interrupt el1h_64_irq_handler el1h_64_irq",
    "BUG: Bad page state in process a": "dump_stack_lvl bad_page free_page_is_bad_report free_unref_page",
    "BUG kmalloc-8 (Not tainted): Bad object": "check_bytes_and_report check_object free_to_partial_list kfree",
    PANIC + "Asynchronous SError Interrupt": "panic arm64_serror_panic do_serror el1h_64_error_handler el1h_64_error",
    "kernel BUG at arch/x86/kernel/cet.c:133!": "do_kernel_cp_fault exc_control_protection asm_exc_control_protection",
}


@pytest.mark.parametrize(("header", "helpers"), REPORTERS.items())
def test_what_reports_a_fault_is_not_blamed(header, helpers):
    (report,) = parse(f"{header}\n{CPU}\n{trace(helpers + ' foo_tx foo_ioctl')}")
    assert report.suspects[0].function == "foo_tx"


def test_a_checkers_caller_is_blamed_whatever_its_name():
    (report,) = parse("UBSAN: shift-out-of-bounds in a.c:4:2\n" + trace("dump_stack __ubsan_handle_x foo_err foo_rx"))
    assert report.function == "foo_err"


def test_an_old_warnings_message_and_stale_interrupt():
    opening = "WARNING: at lib/list_debug.c:48 list_del+0x1d/0x90()\nlist_del corruption. prev->next is NULL\n"
    (report,) = parse(opening + trace("warn_slowpath_fmt list_del apic_timer_interrupt foo_tx", " [<c10a1000>] ? "))
    assert report.title == "BUG: corrupted list in foo_tx"


def test_powerpcs_link_register_bears_out_a_leafs_caller():
    registers = "BUG: Unable to handle kernel data access\nNIP [c01] .memcpy+0x8/0x90\nLR [c02] .foo_tx+0x40/0x90\n"
    frames = "Call Trace:\n[f1] [c03] .foo_tx+0x20/0x90 (unreliable)\n[f2] [c04] .foo_ioctl+0x8/0x90\n"
    assert parse(registers + frames)[0].function == "foo_tx"


def test_a_fault_inside_the_allocator_is_not_its_callers():
    (report,) = parse("general protection fault: 0000 [#1] SMP\n" + trace("deactivate_slab kmem_cache_alloc foo_tx"))
    assert report.title == "general protection fault in deactivate_slab"


def test_a_leak_is_blamed_on_who_asked_for_the_object():
    (report,) = parse("unreferenced object 0xffff8880 (size 32):\n" + trace("kmalloc_trace foo_alloc_ring foo_open"))
    assert report.title == "memory leak in foo_open"


def test_a_lockup_without_an_unwinder_is_blamed_on_what_the_nmi_interrupted():
    names = "dump_stack watchdog_overflow_callback intel_pmu_handle_irq end_repeat_nmi _raw_spin_lock foo_tx foo_ioctl"
    (report,) = parse("Watchdog detected hard LOCKUP on cpu 3\n" + trace(names, " [<ffffffff810a1000>] ? "))
    assert report.title == "BUG: hard lockup in foo_tx"


def test_a_stalled_cpus_backtrace_goes_to_the_stall_that_asked_for_it():
    log = stamped(f"Watchdog detected hard LOCKUP on cpu 6\n{TRACE}", "[    C6]")
    log += stamped("rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:", "[    C1]")
    log += stamped(f"NMI backtrace for cpu 6\n{TRACE}", "[    C6]")
    assert [report.function for report in parse(log)] == ["foo_ioctl", "foo_ioctl"]


def test_a_hung_task_names_the_holder_of_its_lock():
    holder = "INFO: task a:7 is blocked on a mutex likely owned by task b:8."
    waiter = "INFO: task a:7 blocked for more than 120 seconds.\n" + trace("schedule __mutex_lock foo_tx")
    (report,) = parse(f"{waiter}{holder}\n{trace('foo_poll foo_work')}")
    assert holder in report.facts
    assert [(stack.role, stack.frames[-1].function) for stack in report.stacks] == [
        ("access", "foo_tx"),
        ("lock", "foo_work"),
    ]


def test_frames_whose_offsets_were_left_out():
    (report,) = parse("INFO: task a:7 blocked for more than 120 seconds.\nCall Trace:\n schedule\n foo_tx [foo]\n")
    assert (report.title, report.frames[-1].module) == ("INFO: task hung in foo_tx", "foo")


def test_a_checkers_file_is_not_guilty_for_want_of_another():
    (report,) = parse("WARNING: CPU: 1 PID: 7 at mm/vmalloc.c:9 vfree+0x1d/0x90\n" + trace("vfree foo_tx foo_ioctl"))
    assert (report.title, report.guilty_file) == ("WARNING in foo_tx", None)


@pytest.mark.parametrize("crate", ["Cs1a2b3c_3foo", "CsZZ9_3foo"])
def test_rust_is_demangled_and_its_library_passed_over(crate):
    own = f"_RNvNt{crate}4ring4push"
    names = f"rust_helper_BUG _RNvNtCs7_4core9panicking5panic _RNvNtCs7_4core6option13unwrap_failed {own} _Rbad"
    log = f"[ 1.000001] rust_kernel: panicked at drivers/foo/ring.rs:6:5:\n{' ' * 12}no room\n"
    (report,) = parse(log + stamped("kernel BUG at rust/helpers/bug.c:7!\n" + trace(names)))
    assert report.title == "no room in foo::ring::push"
    assert [frame.symbol for frame in report.frames[-2:]] == [own, "_Rbad"]


@pytest.mark.parametrize("name", ["foo::ring::push", "<foo::Ring as kernel::Queue>::push::{closure#0}"])
def test_rust_that_a_symbolizer_has_demangled(name):
    frame = parse_frame(f" {name}+0x1d/0x90 drivers/foo/ring.rs:6").frame
    assert (frame.function, frame.file) == (name, "drivers/foo/ring.rs")


def test_a_decoded_frame_is_in_the_last_of_its_places():
    frame = parse_frame("foo_tx (./include/linux/list.h:12 (discriminator 1) drivers/foo/tx.c:40) foo").frame
    assert (frame.file, frame.line, frame.module) == ("drivers/foo/tx.c", 40, "foo")


@pytest.mark.parametrize(
    ("path", "relative"),
    [
        ("/build/kernel/net/socket.c", "net/socket.c"),
        ("/home/a/kernel/src/kernel/sched/core.c", "kernel/sched/core.c"),
        ("/var/lib/ci/linux/arch/x86/kernel/traps.c", "arch/x86/kernel/traps.c"),
        ("/var/lib/ci/kernel/out/../drivers/acme/a.c", "drivers/acme/a.c"),
        ("../../../kernel/msm-4.19/net/core/dev.c", "net/core/dev.c"),
        ("/home/arch/drivers/foo/a.c", "/home/arch/drivers/foo/a.c"),
        ("/var/lib/dkms/foo/1/build/kernel/a.c", "/var/lib/dkms/foo/1/build/kernel/a.c"),
    ],
)
def test_a_build_folder_is_not_the_kernels(path, relative):
    assert source_path(path) == relative


@pytest.mark.parametrize(("reason", "is_fact"), [("kasan: bad access detected", False), ("nonzero mapcount", True)])
def test_why_a_page_was_dumped_is_a_fact_unless_it_only_repeats_the_title(reason, is_fact):
    (report,) = parse(f"BUG: Bad page state in process foo  pfn:1234\npage dumped because: {reason}\n")
    assert any(reason in fact for fact in report.facts) == is_fact
