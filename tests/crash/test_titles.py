import pytest

from kfc_crash.parser import parse, starts_crash
from kfc_crash.report import Frame, same_crash
from kfc_crash.rules import RULES, match_header
from tests.crash.logs import BOOT, CPU, KASAN, KASAN_TITLE, OOPS, SYMBOLIZED, TRACE, WARNING, stamped

PANIC = "Kernel panic - not syncing: "


def warn(place):
    return f"WARNING: CPU: 1 PID: 7 at {place}+0x1/0x2"


# Each header is followed by a trace whose first function of its own is foo_tx, called by the handler foo_ioctl.
HEADERS = {
    "BUG: KASAN: double-free in foo_tx+0x1d/0x90": "KASAN: invalid-free in foo_tx",
    "BUG: KASAN: null-ptr-deref in foo_tx+0x1d/0x90\nWrite of size 1 at addr 0 by task a/7": (
        "KASAN: null-ptr-deref Write in foo_tx"
    ),
    "BUG: KMSAN: uninit-value in foo_tx+0x1d/0x90": "KMSAN: uninit-value in foo_tx",
    "BUG: KCSAN: data-race in foo_rx.part.0 / foo_tx": "KCSAN: data-race in foo_rx / foo_tx",
    "BUG: KFENCE: out-of-bounds read in foo_tx+0x1d/0x90": "KFENCE: out-of-bounds read in foo_tx",
    "BUG: KFENCE: invalid free in foo_tx+0x1d/0x90": "KFENCE: invalid free in foo_tx",
    "UBSAN: Undefined behaviour in net/foo.c:4:2": "UBSAN: undefined-behaviour in foo_tx",
    "UBSAN: shift-out-of-bounds in net/foo.c:4:2": "UBSAN: shift-out-of-bounds in foo_tx",
    "BUG: memory leak\nunreferenced object 0xffff8880 (size 32):": "memory leak in foo_tx",
    "unreferenced object 0xffff8880 (size 32):": "memory leak in foo_tx",
    "list_del corruption, ffff8880->next is NULL\nkernel BUG at lib/list_debug.c:49!": "BUG: corrupted list in foo_tx",
    warn("lib/list_debug.c:30 __list_add_valid"): "BUG: corrupted list in foo_tx",
    "kernel BUG at mm/usercopy.c:101!": "BUG: bad usercopy in foo_tx",
    "kernel BUG at net/foo.c:42!\ninvalid opcode: 0000 [#1] SMP": "kernel BUG in foo_tx",
    warn("lib/refcount.c:28 refcount_warn_saturate"): "WARNING: refcount bug in foo_tx",
    "refcount_t overflow at foo_tx+0x1d/0x90 in a[7]": "WARNING: refcount bug in foo_tx",
    warn("lib/debugobjects.c:502 debug_print_object"): "WARNING: ODEBUG bug in foo_tx",
    warn("mm/usercopy.c:81 usercopy_warn"): "WARNING: bad usercopy in foo_tx",
    warn("lib/kobject.c:718 kobject_put"): "WARNING: kobject bug in foo_tx",
    warn("fs/proc/generic.c:376 proc_register"): "WARNING: proc registration bug in foo_tx",
    warn("mm/util.c:596 kvmalloc_node"): "WARNING: kmalloc bug in foo_tx",
    warn("mm/vmalloc.c:3108 __vmalloc_node_range"): "WARNING: zero-size vmalloc in foo_tx",
    warn("drivers/usb/core/urb.c:504 usb_submit_urb"): "WARNING in foo_tx/usb_submit_urb",
    warn("kernel/locking/lockdep.c:231 hlock_class"): "WARNING: locking bug in foo_tx",
    "WARNING: at net/foo.c:42 foo_tx+0x1d/0x90()": "WARNING in foo_tx",
    "WARNING: CPU: 1 PID: 7 at foo_tx+0x1d/0x90": "WARNING in foo_tx",
    "WARNING: at foo_tx+0x1d/0x90 [foo], CPU#1: a.out/7": "WARNING in foo_tx",
    "WARNING: at 0xffffffff81234567, CPU#1: a.out/7": "WARNING in foo_tx",
    "WARNING: [ring[i] > 1 && !ok] net/foo.c:42 at foo_tx+0x1d/0x90, CPU#1: a.out/7": "WARNING in foo_tx",
    "WARNING: [1] lib/refcount.c:28 at refcount_warn_saturate+0x1/0x2, CPU#1: a/7": "WARNING: refcount bug in foo_tx",
    "kernel BUG at [] mm/usercopy.c:102!": "BUG: bad usercopy in foo_tx",
    "unreferenced object (percpu) 0x607f8880 (size 32):": "memory leak in foo_tx",
    "WARNING: possible circular locking dependency detected": "possible deadlock in foo_tx",
    "[ INFO: possible recursive locking detected ]": "possible deadlock in foo_tx",
    "WARNING: SOFTIRQ-safe -> SOFTIRQ-unsafe lock order detected": "possible deadlock in foo_tx",
    "WARNING: inconsistent lock state": "inconsistent lock state in foo_tx",
    "WARNING: suspicious RCU usage": "WARNING: suspicious RCU usage in foo_tx",
    "WARNING: bad unlock balance detected!": "WARNING: bad unlock balance in foo_tx",
    "WARNING: held lock freed!\n (&a){+.+.}, at: foo_get+0x1/0x2": "WARNING: held lock freed in foo_get",
    "WARNING: a.out/7 still has locks held!": "WARNING: still has locks held in foo_tx",
    "WARNING: lock held when returning to user space!": "WARNING: lock held when returning to user space in foo_tx",
    "WARNING: Nested lock was not taken": "WARNING: nested lock was not taken in foo_tx",
    "[ BUG: Invalid wait context ]": "WARNING: locking bug in foo_tx",
    "INFO: trying to register non-static key.": "INFO: trying to register non-static key in foo_tx",
    "BUG: MAX_LOCKDEP_KEYS too low!": "BUG: MAX_LOCKDEP_KEYS too low!",
    "BUG: spinlock bad magic on CPU#1, a.out/7": "BUG: spinlock bad magic in foo_tx",
    "INFO: task kworker/0:1:7 blocked for more than 1228 seconds.": "INFO: task hung in foo_tx",
    "INFO: task a.out:7 can't die for more than 143 seconds.": "INFO: task can't die in foo_tx",
    "rcu: INFO: rcu_preempt self-detected stall on CPU": "INFO: rcu detected stall in foo_ioctl",
    "watchdog: BUG: soft lockup - CPU#1 stuck for 22s! [a.out:7]": "BUG: soft lockup in foo_ioctl",
    "NMI watchdog: Watchdog detected hard LOCKUP on cpu 1": "BUG: hard lockup in foo_ioctl",
    "BUG: workqueue lockup - pool cpus=0 stuck for 40s!": "BUG: workqueue lockup",
    "BUG: workqueue leaked lock or atomic: k/0x0/7\n     last function: foo_work": (
        "BUG: workqueue leaked lock or atomic in foo_work"
    ),
    "unregister_netdevice: waiting for lo to become free. Usage count = 2": (
        "unregister_netdevice: waiting for DEV to become free"
    ),
    "BUG: scheduling while atomic: a.out/7/0x00000002": "BUG: scheduling while atomic in foo_tx",
    "BUG: assuming atomic context at net/foo.c:42": "BUG: assuming atomic context in foo_tx",
    "BUG: using smp_processor_id() in preemptible [00000000] code: a/7": (
        "BUG: using smp_processor_id() in preemptible code in foo_tx"
    ),
    "BUG: Bad page state in process a.out  pfn:1a2b3": "BUG: Bad page state",
    "BUG: Bad rss-counter state mm:ffff8880 type:MM_ANONPAGES val:1": "BUG: Bad rss-counter state",
    "VFS: Busy inodes after unmount of loop0 (foo)": "VFS: Busy inodes after unmount (use-after-free)",
    "BUG: Dentry ffff8880{i=1,n=a}  still in use (1) [unmount of foo foo]": "BUG: Dentry still in use in unmount",
    "BUG kmalloc-8 (Not tainted): Poison overwritten": "BUG: Poison overwritten",
    "BUG: kernel NULL pointer dereference, address: 0000000000000008\nOops: 0000 [#1] SMP": (
        "BUG: unable to handle kernel NULL pointer dereference in foo_tx"
    ),
    "BUG: unable to handle page fault for address: ffff8880": "BUG: unable to handle kernel paging request in foo_tx",
    "BUG: TASK stack guard page was hit at ffffc900": "BUG: stack guard page was hit in foo_ioctl",
    "PANIC: double fault, error_code: 0x0": "PANIC: double fault in foo_tx",
    "Oops: general protection fault, probably for non-canonical address 0xdead: 0000 [#1] SMP": (
        "general protection fault in foo_tx"
    ),
    "divide error: 0000 [#1] SMP": "divide error in foo_tx",
    "stack segment: 0000 [#1] SMP": "stack segment fault in foo_tx",
    "invalid opcode: 0000 [#1] SMP": "invalid opcode in foo_tx",
    "WARNING: kernel stack regs at ffff8880 in a:7 has bad 'bp' value 0": "WARNING: kernel stack regs has bad value",
    "Unable to handle kernel NULL pointer dereference at virtual address 8": (
        "BUG: unable to handle kernel NULL pointer dereference in foo_tx"
    ),
    "Unable to handle kernel paging request at virtual address 8": (
        "BUG: unable to handle kernel paging request in foo_tx"
    ),
    "Unable to handle kernel access to user memory outside uaccess routines at virtual address 8": (
        "BUG: unable to handle kernel access to user memory in foo_tx"
    ),
    "Unable to handle kernel write to read-only memory at virtual address 8": (
        "BUG: unable to handle kernel write to read-only memory in foo_tx"
    ),
    "Unhandled fault: alignment exception (0x001) at 0x3\nInternal error: : 1 [#1] ARM": "Unhandled fault in foo_tx",
    "Internal error: kernel stack overflow: 0 [#1] SMP ARM": "kernel stack overflow in foo_ioctl",
    "Internal error: Oops - BUG: 00000000f2000800 [#1] SMP": "kernel BUG in foo_tx",
    "Internal error: synchronous external abort: 96000010 [#1] SMP": "Internal error in foo_tx",
    "rust_kernel: panicked at foo.rs:6:5:\nattempt to divide by zero\nkernel BUG at rust/helpers/bug.c:7!": (
        "attempt to divide by zero in foo_tx"
    ),
    "VERIFY(len > 0) failed\nPANIC at foo.c:42:foo_tx()": "PANIC in foo_tx",
    PANIC + "corrupted stack end detected inside scheduler": "kernel panic: corrupted stack end in foo_ioctl",
    PANIC + "kernel stack overflow": "kernel stack overflow in foo_ioctl",
    PANIC + "stack-protector: Kernel stack is corrupted in: foo_tx": "kernel panic: stack is corrupted in foo_tx",
    PANIC + "Attempted to kill init! exitcode=0x0000000b": "kernel panic: Attempted to kill init!",
    PANIC + "Attempted to kill init! exitcode=0x00000100": "kernel panic: Attempted to kill init!",
    PANIC + "Software Watchdog Timer expired": "kernel panic: Software Watchdog Timer expired",
    PANIC + "foo0: ring 12 at 0xffff8880 is stuck": "kernel panic: foo0: ring NUM at ADDR is stuck",
    "Missing ENDBR: foo_tx+0x0/0x90\nkernel BUG at arch/x86/kernel/cet.c:133!": "Missing ENDBR in foo_tx",
    "CFI failure at foo_tx+0x1d/0x90 (no target information)\ninvalid opcode: 0000 [#1]": "CFI failure in foo_tx",
    "watchdog: CPU 1 self-detected hard LOCKUP @ foo_tx+0x1d/0x90": "BUG: hard lockup in foo_ioctl",
    "BUG: workqueue leaked atomic, lock or RCU: k[7]\n     preempt=0x1 lock=0->0 RCU=0->0 workfn=foo_work": (
        "BUG: workqueue leaked lock or atomic in foo_work"
    ),
    "bad: scheduling from the idle thread!": "BUG: scheduling from the idle thread in foo_tx",
    "VFS: Close: file count is 0 (f_op=foo_fops)": "VFS: Close: file count is zero (use-after-free)",
    "pagealloc: memory corruption": "BUG: corrupted free page",
    "PANIC: early exception 0x0e IP 10:ffffffff81000000 error 0 cr2 0x8": "PANIC: early exception",
    "WARNING: can't access registers at foo_tx+0x1d/0x90": "WARNING: can't access registers at foo_tx",
    "BUG: Kernel NULL pointer dereference on read at 0x00000010\nOops: Kernel access of bad area, sig: 11 [#1]": (
        "BUG: unable to handle kernel NULL pointer dereference in foo_tx"
    ),
    "Division by zero in kernel.": "divide error in foo_tx",
    f"SError Interrupt on CPU1, code 0xbe000011 -- SError\n{PANIC}Asynchronous SError Interrupt": (
        "SError interrupt in foo_tx"
    ),
    "Kernel bug detected[#1]:": "kernel BUG in foo_tx",
    "Kernel ale access[#1]:": "Kernel ale access in foo_tx",
    "illegal operation: 0001 ilc:1 [#1]SMP": "illegal operation in foo_tx",
    "trusty: panic (caller 0x1): ASSERT FAILED at (a.c:1): len > 0": "trusty: ASSERT FAILED: len > NUM",
    PANIC + "System is deadlocked on memory": "kernel panic: System is deadlocked on memory",
    PANIC + "Fatal machine check": "kernel panic: Fatal machine check",
    PANIC + "No working init found.": "kernel panic: No working init found.",
    PANIC + "sysrq triggered crash": "kernel panic: sysrq triggered crash",
    "BUG: foo lost 3 buffers": "BUG: foo lost NUM buffers",
    "WARNING: foo is confused": "WARNING: foo is confused",
    "a trap nobody has heard of: 0000 [#1] PREEMPT SMP": "a trap nobody has heard of in foo_tx",
}
REMNANTS = {
    PANIC + "Fatal exception": "kernel panic: Fatal exception",
    "The buggy address belongs to the object at ffff8880": "KASAN: bad access in foo_tx",
    "    [exception RIP: foo_tx+29]": "unknown oops in foo_tx",
    " *** DEADLOCK ***": "possible deadlock in foo_tx",
    "---[ end trace 0000000000000000 ]---": "unknown oops in foo_tx",
    f"---[ end {PANIC}foo died ]---": "kernel panic: foo died",
}


@pytest.mark.parametrize(("header", "title"), HEADERS.items())
def test_title(header, title):
    (report,) = parse(stamped(f"{BOOT}{header}\n{TRACE}"))
    assert (report.title, report.damage) == (title, None)


@pytest.mark.parametrize(("last_line", "title"), REMNANTS.items())
def test_the_end_of_a_report_is_still_a_crash(last_line, title):
    (report,) = parse(TRACE + last_line)
    assert (report.title, report.damage) == (title, "its first lines are missing")
    assert starts_crash(last_line)


def test_every_rule_has_an_example():
    lines = [line for header in (*HEADERS, *REMNANTS) for line in header.split("\n")]
    assert {header[0] for line in lines if (header := match_header(line))} == set(RULES)


ARCHITECTURES = {
    "old x86": "IP: [<ffffffffa01>] x\nIP: [<ffffffffa0012345>] foo_tx+0x1d/0x90 [foo]\nCall Trace:\n"
    " [<ffffffff81012345>] foo_ioctl+0x20/0x80 [foo]\n [<ffffffff81012345>] vfs_ioctl+0x2/0x8\n"
    "RIP  [<ffffffffa0012345>] foo_tx+0x1d/0x90 [foo]",
    "arm64": "pc : foo_tx+0x1d/0x90 [foo]\nlr : foo_ioctl+0x20/0x80 [foo]\nCall trace:\n foo_tx+0x1d/0x90 [foo] (P)\n"
    " foo_ioctl+0x20/0x80 [foo]\n vfs_ioctl+0x2/0x8",
    "arm": "PC is at foo_tx+0x1d/0x90 [foo]\nLR is at foo_ioctl+0x20/0x80 [foo]\n"
    "[<bf001234>] (foo_tx [foo]) from [<bf005678>] (foo_ioctl+0x20/0x80 [foo])\n"
    "[<bf005678>] (foo_ioctl [foo]) from [<c0005678>] (vfs_ioctl+0x2/0x8)",
    "new arm": "PC is at foo_tx+0x1d/0x90 [foo]\n foo_tx [foo] from foo_ioctl+0x20/0x80 [foo]\n"
    " foo_ioctl [foo] from vfs_ioctl+0x2/0x8",
    "powerpc": "NIP [c000000000712340] foo_tx+0x1d/0x90 [foo]\nLR [c000000000712500] foo_ioctl+0x20/0x80 [foo]\n"
    "Call Trace:\n[c000000004a177b0] [c000000000712500] foo_ioctl+0x20/0x80 [foo] (unreliable)\n"
    "[c000000004a17810] [c00000000019ab04] vfs_ioctl+0x2/0x8",
    "s390": "Krnl PSW : 0704e00180000000 000003ff80012345 (foo_tx+0x1d/0x90 [foo])\nCall Trace:\n"
    " [<000003ff80012999>] foo_ioctl+0x20/0x80 [foo] \n [<000003ff80012999>] vfs_ioctl+0x2/0x8 ",
    "mips": "epc   : 80412340 foo_tx+0x1d/0x90 [foo]\nra    : 80412500 foo_ioctl+0x20/0x80 [foo]\nCall Trace:\n"
    "[<80412500>] foo_ioctl+0x20/0x80 [foo]\n[<80012500>] vfs_ioctl+0x2/0x8",
    "loongarch": "  ERA: 9000000001234567 foo_tx+0x1d/0x90 [foo]\nCall Trace:\n"
    "[<9000000001234567>] foo_ioctl+0x20/0x80 [foo]\n[<9000000001234567>] vfs_ioctl+0x2/0x8",
    "sparc": "TPC: <foo_tx+0x1d/0x90 [foo]>\nCaller[0000000000512340]: foo_ioctl+0x20/0x80 [foo]\n"
    "Caller[0000000000412340]: vfs_ioctl+0x2/0x8",
    "riscv": "epc : foo_tx+0x1d/0x90 [foo]\n ra : foo_ioctl+0x20/0x80 [foo]\n"
    "[<ffffffff01234567>] foo_tx+0x1d/0x90 [foo]\n[<ffffffff01234567>] foo_ioctl+0x20/0x80 [foo]\n"
    "[<ffffffff81234567>] vfs_ioctl+0x2/0x8",
}


@pytest.mark.parametrize("body", ARCHITECTURES.values(), ids=list(ARCHITECTURES))
def test_frames_of_each_architecture(body):
    (report,) = parse(f"Unable to handle kernel paging request at virtual address 8\nOops [#1]\n{body}")
    assert report.stacks[0].frames == (
        Frame("foo_tx", offset=0x1D, size=0x90, module="foo"),
        Frame("foo_ioctl", offset=0x20, size=0x80, module="foo"),
        Frame("vfs_ioctl", offset=2, size=8),
    )


def test_a_backtrace_from_the_crash_utility():
    (report,) = parse(
        'PID: 7  TASK: ffff8880  CPU: 1  COMMAND: "a.out"\n'
        " #0 [ffffc900] machine_kexec at ffffffff81000001\n #1 [ffffc908] __crash_kexec at ffffffff81000002\n"
        " #2 [ffffc910] oops_end at ffffffff81000003\n #3 [ffffc918] page_fault at ffffffff81000004\n"
        "    [exception RIP: foo_tx+29]\n #4 [ffffc920] foo_ioctl at ffffffffa0000005 [foo]\n"
    )
    assert report.function == "foo_tx"


def functions(stack):
    return [frame.function for frame in stack.frames if frame.reliable]


def test_stacks_stay_apart_and_start_at_the_fault():
    (report,) = parse(KASAN)
    assert [(stack.role, functions(stack)[:2]) for stack in report.stacks] == [
        ("access", ["foo_read", "vfs_read"]),
        ("alloc", ["foo_open", "do_dentry_open"]),
        ("free", ["kfree", "foo_release"]),
    ]
    assert report.stacks[0].frames[0] == Frame("foo_read", offset=0x4C, size=0x120, suffix=".isra.0")


def test_a_symbolized_report_names_files():
    (report,) = parse(SYMBOLIZED)
    assert report.title == "KASAN: slab-out-of-bounds Write in foo_read"
    assert report.stacks[0].frames[0] == Frame("foo_peek", file="include/linux/foo.h", line=12, inline=True)
    assert report.guilty_file == "drivers/foo/read.c"
    first, second, *_ = report.suspects
    assert (first.file, first.function, first.line) == ("drivers/foo/read.c", "foo_read", 88)
    assert (second.file, second.reason) == (
        "drivers/foo/open.c",
        "first past the shared code on the stack that allocated the object",
    )
    assert 0.9 < sum(suspect.score for suspect in report.suspects) <= 1


def test_a_stall_is_blamed_on_what_the_tick_interrupted():
    (report,) = parse(
        f"rcu: INFO: rcu_sched self-detected stall on CPU\nrcu: RCU grace-period kthread stack dump:\nCall Trace:\n"
        f" schedule+0x1/0x2\n rcu_gp_kthread+0x1/0x2\nNMI backtrace for cpu 1\n{CPU}\nCall Trace:\n <IRQ>\n"
        " rcu_sched_clock_irq+0x1/0x2\n tick_sched_timer+0x1/0x2\n __hrtimer_run_queues+0x1/0x2\n"
        " asm_sysvec_apic_timer_interrupt+0x1/0x2\nRIP: 0010:foo_poll+0x1/0x2\n foo_work+0x1/0x2\n"
        " process_one_work+0x1/0x2\n"
    )
    assert (report.title, functions(report.stacks[0])[0]) == ("INFO: rcu detected stall in foo_work", "foo_poll")


@pytest.mark.parametrize(("taker", "blamed"), [("foo_get", "foo_get"), ("__flush_work", "foo_stop")])
def test_a_deadlock_is_blamed_on_the_holder_when_a_helper_takes_the_lock(taker, blamed):
    (report,) = parse(
        f"WARNING: possible circular locking dependency detected\n (a){{+.+.}}, at: {taker}+0x1/0x2\n"
        f"but task is already holding lock:\n (b){{+.+.}}, at: foo_stop+0x1/0x2\nstack backtrace:\n{TRACE}"
    )
    assert report.title == f"possible deadlock in {blamed}"


def test_taint_and_modules():
    tainted = (
        "Modules linked in: foo(POE) ext4\n bar(O) baz(E)\nCPU: 1 UID: 0 PID: 7 Comm: my app Tainted: P    OE    6.9.1"
    )
    (report,) = parse(WARNING.replace(CPU, tainted))
    assert (report.taint, report.out_of_tree_modules) == ("POE", ("foo", "bar"))
    assert (report.kernel, report.task) == ("6.9.1", "my app")


def test_an_ordinary_boot_has_no_crash():
    assert parse(stamped(BOOT)) == parse(BOOT + "quiet\n" * 20 + "FAULT_INJECTION: forcing a failure.\n" + TRACE) == []
    assert not any(starts_crash(line) for line in stamped(BOOT).splitlines())


def test_a_panic_belongs_to_the_crash_that_caused_it():
    log = f"{KASAN}{PANIC}KASAN: panic_on_warn set ...\n{TRACE}---[ end {PANIC}KASAN: panic_on_warn set ... ]---"
    assert [report.title for report in parse(log)] == [KASAN_TITLE]


def test_advice_does_not_hide_the_crash_after_it():
    assert [report.title for report in parse(f"WARNING: foo is old\n{PANIC}Attempted to kill init!")] == [
        "kernel panic: Attempted to kill init!"
    ]


def test_symptoms_of_one_bug_are_the_same_crash():
    (freed,) = parse(KASAN)
    (fault,) = parse("general protection fault: 0000 [#1] SMP\n" + OOPS.replace("foo_tx", "foo_read"))
    (warning,) = parse(WARNING.replace("foo_tx", "foo_read"))
    assert same_crash(freed, fault)
    assert not same_crash(freed, warning)


DAMAGE = {
    "it has no stack": KASAN.partition("Call Trace")[0],
    "some of its lines were lost": KASAN.replace(" print_report+0x17f/0x47b", "** 9 printk messages dropped **"),
    "other output is mixed into it": KASAN.replace("vfs_read+0x1a0/0x6a0", "vfhs_reead+l0x1al0/0x6oa0"),
    "its stack lacks foo_read, which its header names": KASAN.replace("\n foo_read", "\n bar").replace("? foo", "? b"),
    "the unwinder was sure of none of its frames": KASAN.replace("\n ", "\n ? ").replace("? ?", "?"),
}


@pytest.mark.parametrize(("damage", "log"), DAMAGE.items(), ids=list(DAMAGE))
def test_a_damaged_report_is_returned_and_marked(damage, log):
    (report,) = parse(log)
    assert (report.kind, report.corrupted, report.damage) == ("KASAN", True, damage)


def test_both_warning_layouts_are_one_bug():
    old, new = parse(f"{WARNING}WARNING: net/foo.c:42 at foo_tx+0x2d/0xa0, CPU#0: a.out/9\n{OOPS}")
    assert old.title == new.title == "WARNING in foo_tx"
    assert old.key == new.key


def test_a_replayed_report_with_a_binary_task_name():
    start = b"INFO: task \xff\xfe:12 blocked for more than 143 seconds.\nCall Trace:\n"
    start += b" schedule+0x1/0x2\n __mutex_lock+0x1/0x2\n"
    (report,) = parse(start + start + b" foo_ioctl+0x1/0x2\n")
    assert (report.title, report.corrupted) == ("INFO: task hung in foo_ioctl", False)


def test_interleaved_reports_stay_apart():
    first = stamped(KASAN, "[  T11]").splitlines()
    second = stamped(WARNING.replace("foo_", "bar_").replace("bar_tx", "bar_put"), "[  T22]").splitlines()
    mixed = [line for pair in zip(first, second, strict=False) for line in pair] + first[len(second) :]
    kasan, warning = parse("\n".join(mixed))
    assert (kasan.title, warning.title) == (KASAN_TITLE, "WARNING in bar_put")
    assert "bar_" not in kasan.text
    assert "foo_" not in warning.text


def test_kmsan_needs_no_call_trace_line():
    (report,) = parse(
        "BUG: KMSAN: uninit-value in foo_rx+0x10/0x80\n foo_rx+0x10/0x80\n foo_poll+0x1/0x2\n\n"
        "Uninit was created at:\n __kmalloc+0x1/0x2\n foo_refill+0x1/0x2\n"
    )
    assert not report.corrupted
    assert [(stack.role, functions(stack)) for stack in report.stacks] == [
        ("access", ["foo_rx", "foo_poll"]),
        ("origin", ["__kmalloc", "foo_refill"]),
    ]
