"""Titles of reports that are generated from a kernel's own format strings: `python -m benchmarks.titles TREE...`.

The stacks are made up, so this shows that headers and layouts are read. It cannot show whether syzbot would pass over
the same helpers.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import Figure, row
from benchmarks.reporters import Header, filled, headers
from kfc_crash.parser import crashes_or_notices
from kfc_crash.report import Report

_FOLDERS = ("arch", "block", "fs", "init", "kernel", "lib", "mm", "net/core", "drivers/base")
_CPU = "CPU: 1 UID: 0 PID: 7 Comm: a.out Not tainted 6.12.0 #1"
_END = "---[ end trace 0000000000000000 ]---"
_A = "ffff800080012340"


class Layout(NamedTuple):
    """How an architecture's die(), show_regs() and show_stack() print."""

    die: str
    counter: str
    heading: str
    frame: str
    syscall: str


# fmt: off
_LAYOUTS = {
    "x86": Layout("Oops: {}: 0000 [#1] SMP KASAN", "RIP: 0010:{}", "Call Trace:\n <TASK>", " {}", "do_syscall_64"),
    "arm64": Layout("Internal error: {}: 0000000096000004 [#1]  SMP", "pc : {}", "Call trace:", " {}",
                    "invoke_syscall"),
    "arm": Layout("Internal error: {}: 5 [#1] SMP ARM", "PC is at {}", "Call trace:", " callee from {}",
                  "ret_fast_syscall"),
    "riscv": Layout("{} [#1]", "epc : {}", "Call Trace:", f"[<{_A}>] {{}}", "do_trap_ecall_u"),
    "powerpc": Layout("Oops: {}, sig: 5 [#1]", f"NIP [{_A}] {{}}", "Call Trace:", f"[{_A}] [{_A}] {{}}",
                      "system_call_exception"),
    "s390": Layout("{}: 0038 ilc:3 [#1]SMP", f"Krnl PSW : 0704e00180000000 {_A} ({{}})", "Call Trace:",
                   f" [<{_A}>] {{}} ", "__do_syscall"),
    "mips": Layout("{}[#1]:", "epc   : 80412340 {}", "Call Trace:", "[<80412340>] {}", "syscall_common"),
    "loongarch": Layout("{}[#1]:", f"  ERA: {_A} {{}}", "Call Trace:", f"[<{_A}>] {{}}", "do_syscall"),
    "sparc": Layout("a.out(7): {} [#1]", "TPC: <{}>", "Call Trace:", f"[<{_A}>] {{}}", "linux_sparc_syscall"),
}
# fmt: on


class Kind(NamedTuple):
    file: str
    format: str
    """It must be in that file."""
    values: tuple[object, ...]
    helpers: str
    """The frames above the culprit's, innermost first."""
    title: str
    more: str = ""
    traps: bool = False


_SITE = "foo_tx+0x1d/0x90"
_WARN = "WARNING: CPU: %d PID: %d at %s:%d %pS"
_NEW_WARN = "WARNING: %s:%d at %pS, CPU#%d: %s/%d"
_READ = "Read of size 8 at addr ffff888004a1c008 by task a.out/7"
_LOCK = "__lock_acquire lock_acquire _raw_spin_lock_irqsave"
_SLEEP = "__switch_to __schedule schedule "
_HUNG = "INFO: task hung in foo_tx"


def _warnings(place: str, helpers: str, title: str) -> Iterator[Kind]:
    site = f"{helpers.split()[0]}+0x1d/0x90" if helpers else _SITE
    yield Kind("kernel/panic.c", _WARN, (1, 7, place, 42, site), helpers, title, traps=True)
    yield Kind("kernel/panic.c", _NEW_WARN, (place, 42, site, 1, "a.out", 7), helpers, title, traps=True)


def _hung(helpers: str) -> Iterator[Kind]:
    file = "kernel/hung_task.c"
    yield Kind(file, "INFO: task %s:%d blocked for more than %ld seconds.", ("a", 7, 143), _SLEEP + helpers, _HUNG)
    newer = "INFO: task %s:%d blocked%s for more than %ld seconds."
    yield Kind(file, newer, ("a", 7, " in I/O wait", 143), _SLEEP + helpers, _HUNG)


# The titles are model-labelled, after syzbot's for such reports.
# fmt: off
_KINDS = (
    *_warnings("net/foo.c", "", "WARNING in foo_tx"),
    *_warnings("lib/refcount.c", "refcount_warn_saturate", "WARNING: refcount bug in foo_tx"),
    *_warnings("lib/debugobjects.c", "debug_print_object debug_object_activate __mod_timer add_timer",
               "WARNING: ODEBUG bug in foo_tx"),
    *_warnings("lib/list_debug.c", "__list_add_valid_or_report", "BUG: corrupted list in foo_tx"),
    *_warnings("kernel/locking/mutex.c", "__mutex_lock mutex_lock_nested", "WARNING in foo_tx"),
    *_warnings("kernel/workqueue.c", "__queue_work queue_work_on", "WARNING in foo_tx"),
    *_warnings("kernel/workqueue.c", "__queue_delayed_work queue_delayed_work_on", "WARNING in foo_tx"),
    *_warnings("lib/string_helpers.c", "__fortify_report __fortify_panic", "WARNING in foo_tx"),
    *_warnings("mm/page_alloc.c", "__alloc_frozen_pages_noprof alloc_pages_mpol ___kmalloc_large_node "
               "__kmalloc_large_node_noprof __kmalloc_noprof", "WARNING in foo_tx"),
    *_hung("schedule_preempt_disabled rwsem_down_write_slowpath down_write"),
    *_hung("schedule_timeout do_wait_for_common wait_for_completion __flush_work __cancel_work_sync"),
    *_hung("io_schedule folio_wait_bit_common __folio_lock"),
    *_hung("rt_mutex_schedule rt_mutex_slowlock_block __rt_mutex_slowlock_locked mutex_lock_nested"),
    Kind("mm/kasan/report.c", "BUG: KASAN: %s in %pS", ("slab-use-after-free", _SITE), "print_report kasan_report",
         "KASAN: slab-use-after-free Read in foo_tx", _READ),
    Kind("mm/kasan/report.c", "BUG: KASAN: %s in %pS", ("slab-out-of-bounds", "_copy_from_user+0x1d/0x90"),
         "print_report kasan_report kasan_check_range _copy_from_user", "KASAN: slab-out-of-bounds Write in foo_tx",
         "Write of size 8 at addr ffff888004a1c008 by task a.out/7"),
    Kind("mm/kasan/report.c", "BUG: KASAN: %s in %pS", ("double-free", "kfree+0x1d/0x90"),
         "print_report kasan_report_invalid_free check_slab_allocation kfree", "KASAN: invalid-free in foo_tx"),
    Kind("mm/kmsan/report.c", "BUG: KMSAN: %s in %pSb", ("uninit-value", _SITE), "", "KMSAN: uninit-value in foo_tx"),
    Kind("mm/kfence/report.c", "BUG: KFENCE: use-after-free %s in %pS", ("write", _SITE), "",
         "KFENCE: use-after-free write in foo_tx"),
    Kind("lib/ubsan.c", "UBSAN: %s in %s:%d:%d", ("array-index-out-of-bounds", "net/foo.c", 4, 2),
         "ubsan_epilogue __ubsan_handle_out_of_bounds", "UBSAN: array-index-out-of-bounds in foo_tx"),
    Kind("lib/bug.c", "kernel BUG at %s:%u!", ("net/core/skbuff.c", 212), "skb_panic skb_push", "kernel BUG in foo_tx",
         traps=True),
    Kind("lib/bug.c", "kernel BUG at %s:%u!", ("mm/usercopy.c", 102),
         "usercopy_abort __check_heap_object __check_object_size", "BUG: bad usercopy in foo_tx", traps=True),
    Kind("kernel/locking/lockdep.c", "WARNING: possible recursive locking detected", (),
         f"print_deadlock_bug validate_chain {_LOCK}", "possible deadlock in foo_tx"),
    Kind("kernel/locking/lockdep.c", "WARNING: bad unlock balance detected!", (),
         "print_unlock_imbalance_bug lock_release up_write", "WARNING: bad unlock balance in foo_tx"),
    Kind("kernel/locking/lockdep.c", "WARNING: suspicious RCU usage", (), "lockdep_rcu_suspicious",
         "WARNING: suspicious RCU usage in foo_tx"),
    Kind("kernel/locking/lockdep.c", "INFO: trying to register non-static key.", (),
         f"assign_lock_key register_lock_class {_LOCK}", "INFO: trying to register non-static key in foo_tx"),
    Kind("kernel/locking/spinlock_debug.c", "BUG: spinlock %s on CPU#%d, %s/%d", ("wrong owner", 1, "a.out", 7),
         "do_raw_spin_unlock _raw_spin_unlock_bh", "BUG: spinlock wrong owner in foo_tx"),
    Kind("kernel/sched/core.c", "BUG: sleeping function called from invalid context at %s:%d", ("mm/slab.h", 4),
         "__might_resched rt_spin_lock", "BUG: sleeping function called from invalid context in foo_tx"),
    Kind("kernel/sched/core.c", "BUG: scheduling while atomic: %s/%d/0x%08x", ("a.out", 7, 2),
         "__schedule_bug __schedule schedule schedule_hrtimeout_range_clock",
         "BUG: scheduling while atomic in foo_tx"),
    Kind("kernel/watchdog.c", "BUG: soft lockup - CPU#%d stuck for %us! [%s:%d]", (1, 22, "a.out", 7), "",
         "BUG: soft lockup in foo_ioctl", traps=True),
    Kind("kernel/rcu/tree_stall.h", "INFO: %s self-detected stall on CPU", ("rcu_preempt",),
         "queued_spin_lock_slowpath do_raw_spin_lock", "INFO: rcu detected stall in foo_ioctl", traps=True),
    *_warnings("lib/idr.c", "ida_free", "WARNING in foo_tx"),
    *_warnings("mm/util.c", "__kvmalloc_node_noprof", "WARNING: kmalloc bug in foo_tx"),
    *_warnings("mm/slub.c", "__kvmalloc_node_noprof", "WARNING in foo_tx"),
    *_warnings("mm/vmalloc.c", "__vmalloc_node_range_noprof vzalloc_noprof", "WARNING: zero-size vmalloc in foo_tx"),
    *_warnings("kernel/locking/lockdep.c", "check_wait_context __lock_acquire lock_acquire __flush_workqueue",
               "WARNING: locking bug in foo_tx"),
    *_warnings("kernel/softirq.c", "__local_bh_enable_ip _raw_spin_unlock_bh", "WARNING in foo_tx"),
    *_warnings("lib/debugobjects.c", "debug_print_object debug_check_no_obj_freed kfree kvfree",
               "WARNING: ODEBUG bug in foo_tx"),
    *_warnings("lib/debugobjects.c", "debug_print_object debug_object_assert_init hrtimer_try_to_cancel hrtimer_cancel",
               "WARNING: ODEBUG bug in foo_tx"),
    *_warnings("lib/debugobjects.c", "debug_print_object debug_object_activate enqueue_hrtimer hrtimer_start_range_ns",
               "WARNING: ODEBUG bug in foo_tx"),
    *_warnings("lib/debugobjects.c", "debug_print_object __debug_object_init __init_work",
               "WARNING: ODEBUG bug in foo_tx"),
    *_warnings("lib/debugobjects.c", "debug_print_object __debug_object_init timer_init_key",
               "WARNING: ODEBUG bug in foo_tx"),
    *_warnings("fs/sysfs/group.c", "sysfs_remove_group dpm_sysfs_remove device_del", "WARNING in foo_tx"),
    *_warnings("fs/kernfs/dir.c", "kernfs_remove_by_name_ns remove_files sysfs_remove_group", "WARNING in foo_tx"),
    *_hung("schedule_timeout wait_for_completion __flush_workqueue drain_workqueue destroy_workqueue"),
    *_hung("percpu_rwsem_wait __percpu_down_read"),
    *_hung("schedule_timeout __down_common __down down"),
    *_hung("__lock_sock lock_sock_nested"),
    *_hung("schedule_timeout wait_for_completion kthread_stop"),
    *_hung("io_schedule bit_wait_io __wait_on_bit out_of_line_wait_on_bit __wait_on_buffer"),
    *_hung("rwbase_write_lock down_write_nested"),
    Kind("mm/kasan/report.c", "BUG: KASAN: %s in %pS", ("slab-use-after-free", "__list_add_valid+0x1d/0x90"),
         "print_report kasan_report __list_add_valid", "KASAN: slab-use-after-free Read in foo_tx",
         _READ),
    Kind("mm/kasan/report.c", "BUG: KASAN: %s in %pS", ("global-out-of-bounds", "string+0x1d/0x90"),
         "print_report kasan_report string vsnprintf vprintk_store vprintk_emit dev_vprintk_emit dev_printk_emit "
         "__dev_printk _dev_notice", "KASAN: global-out-of-bounds Read in foo_tx", _READ),
    Kind("mm/kasan/report.c", "BUG: KASAN: %s in %pS", ("invalid-access", "__pi_strlen+0x1d/0x90"),
         "print_report kasan_report __do_kernel_fault do_tag_check_fault do_mem_abort el1_abort el1h_64_sync_handler "
         "el1h_64_sync __pi_strlen", "KASAN: invalid-access Read in foo_tx", "Read at addr f0ff0008 by task a"),
    Kind("mm/kmsan/report.c", "BUG: KMSAN: %s in %pSb", ("kernel-infoleak", "_copy_to_user+0x1d/0x90"),
         "_copy_to_user", "KMSAN: kernel-infoleak in foo_tx"),
    Kind("mm/kmsan/report.c", "BUG: KMSAN: %s in %pSb", ("kernel-usb-infoleak", "usb_submit_urb+0x1d/0x90"),
         "usb_submit_urb usb_start_wait_urb usb_control_msg", "KMSAN: kernel-usb-infoleak in foo_tx"),
    Kind("mm/kfence/report.c", "BUG: KFENCE: invalid free in %pS", (_SITE,), "", "KFENCE: invalid free in foo_tx"),
    Kind("mm/kfence/report.c", "BUG: KFENCE: memory corruption in %pS", ("kfree+0x1d/0x90",), "kfree",
         "KFENCE: memory corruption in foo_tx"),
    Kind("kernel/locking/lockdep.c", "WARNING: inconsistent lock state", (),
         f"print_usage_bug mark_lock_irq mark_lock {_LOCK}", "inconsistent lock state in foo_tx"),
    Kind("kernel/locking/lockdep.c", "[ BUG: Invalid wait context ]", (),
         "__lock_acquire lock_acquire __mutex_lock", "WARNING: locking bug in foo_tx"),
    Kind("kernel/locking/lockdep.c", "WARNING: held lock freed!", (),
         "debug_check_no_locks_freed kmem_cache_free", "WARNING: held lock freed in foo_tx"),
    Kind("kernel/locking/lockdep.c", "WARNING: Nested lock was not taken", (),
         "__lock_acquire lock_acquire __ww_mutex_lock ww_mutex_lock", "WARNING: nested lock was not taken in foo_tx"),
    Kind("kernel/locking/spinlock_debug.c", "BUG: rwlock %s on CPU#%d, %s/%d, %p", ("bad magic", 1, "a.out", 7),
         "do_raw_write_lock _raw_write_lock_bh", "BUG: rwlock bad magic in foo_tx"),
    Kind("kernel/sched/core.c", "BUG: sleeping function called from invalid context at %s:%d", ("mm/slab.h", 4),
         "__might_resched prepare_alloc_pages __alloc_frozen_pages_noprof alloc_pages_mpol get_free_pages_noprof",
         "BUG: sleeping function called from invalid context in foo_tx"),
    Kind("lib/smp_processor_id.c", "BUG: using %s%s() in preemptible [%08x] code: %s/%d", ("__this_cpu_", "add"),
         "check_preemption_disabled __this_cpu_preempt_check",
         "BUG: using __this_cpu_add() in preemptible code in foo_tx"),
    Kind("lib/bug.c", "kernel BUG at %s:%u!", ("lib/string_helpers.c", 1040), "__fortify_panic", "kernel BUG in foo_tx",
         traps=True),
    Kind("lib/bug.c", "kernel BUG at %s:%u!", ("lib/list_debug.c", 62), "__list_del_entry_valid_or_report "
         "klist_release klist_put klist_del device_del", "BUG: corrupted list in foo_tx", traps=True),
    Kind("arch/x86/mm/fault.c", "BUG: unable to handle page fault for address: %px", (), "memcpy_orig _copy_to_iter",
         "BUG: unable to handle kernel paging request in foo_tx", traps=True),
    Kind("arch/x86/mm/fault.c", "BUG: kernel NULL pointer dereference, address: %px", (),
         "__wake_up_common __wake_up_common_lock __wake_up", "BUG: unable to handle kernel NULL pointer dereference in "
         "foo_tx", traps=True),
    Kind("kernel/panic.c", "Kernel panic - not syncing: %s", ("stack-protector: Kernel stack is corrupted in: a",),
         "panic __stack_chk_fail",
         "kernel panic: stack is corrupted in foo_tx"),
    Kind("mm/kmemleak.c", "unreferenced object%s 0x%08lx (size %zu):", ("",),
         "kmemleak_alloc __kmalloc_node_track_caller_noprof kvasprintf kasprintf", "memory leak in foo_tx"),
    Kind("mm/kmemleak.c", "unreferenced object%s 0x%08lx (size %zu):", ("",),
         "kmem_cache_alloc_node_noprof __alloc_skb alloc_skb_with_frags sock_alloc_send_pskb", "memory leak in foo_tx"),
)
# fmt: on


def _stack(layout: Layout, helpers: list[str], *, traps: bool) -> list[str]:
    names = [*([] if traps else ["dump_stack_lvl"]), *helpers, "foo_tx", "foo_ioctl", "sys_ioctl", layout.syscall]
    frames = [f"{name}+0x1d/0x90" for name in names]
    counter = [layout.counter.format(frames[0])] if traps else []
    return [_CPU, *counter, *layout.heading.split("\n"), *map(layout.frame.format, frames[traps:])]


def _read(lines: list[str]) -> Report | None:
    return next(crashes_or_notices(f"[   12.{number:06}] {line}" for number, line in enumerate(lines)), None)


def _titled(kind: Kind, layout: Layout) -> str | None:
    """What is wrong, if anything."""
    header = filled(kind.format, kind.values)
    report = _read([header, kind.more, *_stack(layout, kind.helpers.split(), traps=kind.traps)])
    return None if report and report.title == kind.title else f"{header} -> {report and report.title}"


def _blamed(header: Header, layout: Layout) -> str | None:
    """Any message must give a whole report that points at the code which printed it, or at that code's caller."""
    text, printer = filled(header.text), header.function.name
    if header.shown_by.startswith(("die", "oops")):
        is_argument = any(header.text in line and "die" in line for line in header.function.body.split("\n"))
        opening = [layout.die.format(text)] if is_argument else [text, layout.die.format("Oops")]
        lines = [*opening, *_stack(layout, [], traps=True), _END]
    elif header.shown_by == "BUG":
        lines = [text, f"kernel BUG at {header.function.file}:42!", *_stack(layout, [printer], traps=True), _END]
    else:
        lines = [text, *_stack(layout, [printer], traps=False)]
    report = _read(lines)
    if text.startswith("FAULT_INJECTION"):
        return report.title if report else None
    named = report and (report.function or report.not_a_bug)
    is_right = report and not report.corrupted and (report.not_a_bug or named in ("foo_tx", "foo_ioctl", printer))
    return None if is_right else f"{lines[0]} -> {report and (report.title, report.damage)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trees", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=300)
    args = parser.parse_args()
    draw = random.Random(args.seed)
    kinds = [kind for kind in _KINDS if any(_prints(tree, kind) for tree in args.trees)]
    found = {each.text: each for tree in args.trees for each in headers(tree, _FOLDERS)}
    messages = [(each, names) for each in found.values() if (names := _architectures(each.function.file))]
    layouts = list(_LAYOUTS.values())
    faults = {
        f"Exact title, of {len(kinds)} kinds": [
            _titled(draw.choice(kinds), draw.choice(layouts)) for _ in range(args.count)
        ],
        f"Whole, with the right function, of {len(messages)} messages": [
            _blamed(each, _LAYOUTS[draw.choice(names)])
            for each, names in draw.sample(messages, min(args.count, len(messages)))
        ],
    }
    for name, each in faults.items():
        print(row(Figure(f"{name} ({len(each)})", 100 * each.count(None) / len(each), "%", at_least=92)))
        print(*(row(f"  {fault}") for fault in sorted(set(filter(None, each)))), sep="\n")


def _prints(tree: Path, kind: Kind) -> bool:
    return (tree / kind.file).exists() and kind.format in (tree / kind.file).read_text(encoding="latin-1")


def _architectures(file: str) -> list[str]:
    return [name for name in _LAYOUTS if not file.startswith("arch/") or file.startswith(f"arch/{name}/")]


if __name__ == "__main__":
    main()
