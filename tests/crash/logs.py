"""Crashes of a made-up driver, laid out as the kernel prints them."""

CPU = "CPU: 1 PID: 7 Comm: a.out Not tainted 6.1.0 #1"

TRACE = f"""\
{CPU}
Call Trace:
 <TASK>
 dump_stack_lvl+0x4d/0x66
 foo_tx+0x1d/0x90
 foo_ioctl+0x20/0x80
 __x64_sys_ioctl+0x88/0xc0
 do_syscall_64+0x35/0x80
 entry_SYSCALL_64_after_hwframe+0x63/0xcd
 </TASK>
"""

OOPS = f"""\
{CPU}
RIP: 0010:foo_tx+0x1d/0x90
Code: 48 89 e5 <0f> 0b
Call Trace:
 <TASK>
 ? __warn+0x7d/0xc0
 ? bar_stale+0x10/0x20
 foo_ioctl+0x20/0x80
 __x64_sys_ioctl+0x88/0xc0
 do_syscall_64+0x35/0x80
RIP: 0033:0x401000
 </TASK>
---[ end trace 0000000000000000 ]---
"""

WARNING = f"""\
------------[ cut here ]------------
WARNING: CPU: 1 PID: 7 at net/foo.c:42 foo_tx+0x1d/0x90
{OOPS}"""

KASAN = f"""\
==================================================================
BUG: KASAN: use-after-free in foo_read.isra.0+0x4c/0x120
Read of size 8 at addr ffff888004a1c008 by task a.out/7

{CPU}
Call Trace:
 <TASK>
 dump_stack_lvl+0x4d/0x66
 print_report+0x17f/0x47b
 ? foo_read.isra.0+0x4c/0x120
 kasan_report+0xad/0x130
 foo_read.isra.0+0x4c/0x120
 vfs_read+0x1a0/0x6a0
 ksys_read+0xf6/0x1d0
 do_syscall_64+0x35/0x80
 </TASK>

Allocated by task 6:
 kasan_save_stack+0x1e/0x40
 __kasan_kmalloc+0x81/0x90
 foo_open+0x30/0x90
 do_dentry_open+0x100/0x400

Freed by task 8:
 kasan_save_stack+0x1e/0x40
 kfree+0x90/0x200
 foo_release+0x22/0x50
 __fput+0x110/0x300

The buggy address belongs to the object at ffff888004a1c000
==================================================================
"""
KASAN_TITLE = "KASAN: use-after-free Read in foo_read"

SYMBOLIZED = f"""\
BUG: KASAN: slab-out-of-bounds in foo_peek include/linux/foo.h:12 [inline]
BUG: KASAN: slab-out-of-bounds in foo_read+0x4c/0x120 drivers/foo/read.c:88
Write of size 4 at addr ffff888004a1c008 by task a.out/7
{CPU}
Call Trace:
 __dump_stack lib/dump_stack.c:88 [inline]
 dump_stack_lvl+0x4d/0x66 lib/dump_stack.c:106
 kasan_report+0xad/0x130 mm/kasan/report.c:495
 foo_peek include/linux/foo.h:12 [inline]
 foo_read+0x4c/0x120 drivers/foo/read.c:88
 vfs_read+0x1a0/0x6a0 fs/read_write.c:468
 do_syscall_64+0x35/0x80 arch/x86/entry/common.c:80

Allocated by task 6:
 kasan_save_stack+0x1e/0x40 mm/kasan/common.c:45
 kmalloc include/linux/slab.h:553 [inline]
 foo_open+0x30/0x90 drivers/foo/open.c:20
 do_dentry_open+0x100/0x400 fs/open.c:882
"""

BOOT = """\
Linux version 6.1.0 (gcc 12.2.0) #1 SMP PREEMPT_DYNAMIC
Command line: console=ttyS0 panic_on_warn=1 oops=panic
[Firmware Bug]: TSC doesn't count with P0 frequency!
Spectre V2 : WARNING: Unprivileged eBPF is enabled with eIBRS on, data leaks possible via Spectre v2 BHB attacks!
ACPI BIOS Warning (bug): Incorrect checksum in table [APIC]
WARNING: Persistent clock returned invalid value
rcu: RCU debug extended QS entry/exit.
kasan: KernelAddressSanitizer initialized
foo: DEBUG: soft lockup detection is on
INFO: NMI handler (perf_event_nmi_handler) took too long to run: 1.356 msecs
INFO: lockdep is turned off.
pcieport 0000:00:1c.0: Slot [#1] is empty
Run /init as init process
"""


def stamped(text, caller=""):
    return "".join(f"[   12.{n:06}]{caller} {line}\n" for n, line in enumerate(text.splitlines()))


def injection(function):
    return f"""\
FAULT_INJECTION: forcing a failure.
name failslab, interval 1, probability 0, space 0, times 1
CPU: 0 PID: 70 Comm: a.out Not tainted 6.1.0 #1
Call Trace:
 <TASK>
 dump_stack_lvl+0x44/0x5c
 should_failslab+0x9/0x20
 ? stale+0x1/0x2
 {function}+0x4a/0x1c0
 do_syscall_64+0x3d/0x90
RIP: 0033:0x401000
RAX: ffffffffffffffda RBX: 0000000000000000 RCX: 0000000000401000
 </TASK>
"""
