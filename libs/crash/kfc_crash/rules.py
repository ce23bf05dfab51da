"""The kinds of crash, written from the kernel's print statements. The first rule whose header fits a line wins."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, lru_cache

from kfc_crash.patterns import Sieve, compiled


class Blame(Enum):
    """Which function the title names."""

    CALLER = auto()
    """The innermost one that is not a helper."""
    WAITER = auto()
    """The one that chose to wait."""
    ENTRY = auto()
    """The handler that the kernel was running. Where in its loop a stalled CPU is caught is chance."""
    ALLOCATOR = auto()
    """The one that asked for the memory."""
    LOCK_HOLDER = auto()
    """The one that takes the lock in question or, if a helper does, the one that holds the other lock."""


class Place(Enum):
    """Where in a report the line comes."""

    FIRST = auto()
    CAUSE = auto()
    """Just before a WARNING or BUG, which then adds only the stack."""
    DIE = auto()
    """After the first line, if there is one, and before the stack."""
    LATE = auto()
    """Anywhere later. It opens a report only when there is none that it could belong to."""


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    kind: str
    header: str
    """A pattern for the line that opens the report."""
    title: str
    """A template over the named groups of `header` and `detail`, and `{fn}`, the function to blame."""
    alt: str = ""
    """A title shared by the other symptoms of such a bug."""
    detail: str = ""
    """A pattern for a later line that the title needs."""
    blame: Blame = Blame.CALLER
    stack: str = ""
    """How the heading of the stack to blame starts, when that is not the stack of the access."""
    helpers: str = ""
    """Functions that only pass this kind of trouble on, besides those that always do."""
    place: Place = Place.FIRST
    has_stack: bool = True
    """False where the kernel prints none, so that a report without one is whole."""
    title_is_sure: bool = True
    """False where the line says only that there was a crash."""
    needs_stack: bool = False
    """The line is also printed as mere advice, so it counts only with a stack."""
    not_a_bug: str | None = None
    """Why the cause probably lies outside the kernel's code."""


_ACCESS = "bad-access in {fn}"
_OVERFLOW = "stack-overflow in {fn}"
_STALL = "stall in {fn}"
_NULL = "BUG: unable to handle kernel NULL pointer dereference in {fn}"
_PAGING = "BUG: unable to handle kernel paging request in {fn}"
_PANIC = r"(?<!\[ end )Kernel panic - not syncing: "
_DIE = r"[0-9a-f]{1,16} \[#\d+\]"
_NO_MEMORY = "Memory ran out. Look for what used it up; the stack shows only who asked for more."
_HARDWARE = "The hardware or its firmware reported an error."
_NO_BOOT = "The kernel found no root file system or init to run. Check the command line, the initramfs and the drivers."
_INIT_ENDED = "The init program exited. Look at what it printed before, and at the root file system."
_UNFED = "The program that feeds the watchdog stopped doing so. The stack is only that of the timer."
ON_PURPOSE = "Somebody asked for it, through SysRq or an NMI."
# With DEBUG_BUGVERBOSE_DETAILED, some architectures put the asserted expression before the file's name.
_CONDITION = r"(?:\[.*?\] )?"


def _warning_at(path: str = r":\d") -> str:
    """WARN() has printed three layouts: with the CPU first, with the CPU last, and before 3.10 without it."""
    return rf"WARNING: (?:(?:CPU: \d+ PID: \d+ )?at |{_CONDITION}(?=\S++ at .*CPU#))(?=\S*?{path})"


def _lockdep(words: str) -> str:
    """Before 4.11 lockdep framed its headers in brackets, as `[ INFO: ... ]` or `[ BUG: ... ]`."""
    return rf"(?:WARNING|INFO|BUG|ERR): {words}"


def _outside(message: str, why: str) -> Rule:
    return Rule("panic", f"{_PANIC}(?P<what>{message})", "kernel panic: {what}", has_stack=False, not_a_bug=why)


# fmt: off
RULES = (
    # mm/kasan/report.c
    Rule("KASAN", r"BUG: KASAN: (?:double-free or invalid-free|double-free|invalid-free)",
         "KASAN: invalid-free in {fn}", "invalid-free in {fn}"),
    Rule("KASAN", r"BUG: KASAN: (?P<what>[\w-]+)", "KASAN: {what} {access} in {fn}", _ACCESS,
         detail=r"\b(?P<access>Read|Write) (?:of size|at addr)"),
    # mm/kmsan/report.c
    Rule("KMSAN", r"BUG: KMSAN: (?P<what>[\w-]+)", "KMSAN: {what} in {fn}", _ACCESS),
    # kernel/kcsan/report.c
    Rule("KCSAN", r"BUG: KCSAN: (?P<what>[\w :-]+?) in (?P<where>[\w.]+(?: / [\w.]+)?)", "KCSAN: {what} in {where}"),
    # mm/kfence/report.c
    Rule("KFENCE", r"BUG: KFENCE: (?P<what>[\w -]+? (?:read|write)) in ", "KFENCE: {what} in {fn}", _ACCESS),
    Rule("KFENCE", r"BUG: KFENCE: (?P<what>[\w -]+?) in ", "KFENCE: {what} in {fn}"),
    # lib/ubsan.c
    Rule("UBSAN", r"UBSAN: Undefined behaviour in", "UBSAN: undefined-behaviour in {fn}"),
    Rule("UBSAN", r"UBSAN: (?P<what>[\w -]+?) in \S+:\d", "UBSAN: {what} in {fn}"),
    # mm/kmemleak.c, and the line that fuzzers put before it
    Rule("memory-leak", r"BUG: memory leak", "memory leak in {fn}", blame=Blame.ALLOCATOR, place=Place.CAUSE),
    Rule("memory-leak", r"unreferenced object (?:\(\w+\) )?0x", "memory leak in {fn}", blame=Blame.ALLOCATOR),

    # lib/list_debug.c, mm/usercopy.c, lib/string_helpers.c
    Rule("list-corruption", r"list_(?:add|del)(?:_rcu)? (?:corruption|double add)", "BUG: corrupted list in {fn}",
         _ACCESS, place=Place.CAUSE),
    Rule("list-corruption", rf"kernel BUG at {_CONDITION}\S*lib/list_debug\.c|{_warning_at('lib/list_debug.c')}",
         "BUG: corrupted list in {fn}", _ACCESS),
    Rule("BUG", rf"kernel BUG at {_CONDITION}\S*mm/usercopy\.c", "BUG: bad usercopy in {fn}"),
    Rule("BUG", r"[Kk]ernel BUG at |BUG: failure at \S+:\d+/", "kernel BUG in {fn}"),
    # arch/x86/kernel/cet.c, kernel/cfi.c
    Rule("BUG", r"Missing ENDBR: ", "Missing ENDBR in {fn}", place=Place.CAUSE),
    Rule("BUG", r"CFI failure at ", "CFI failure in {fn}", place=Place.CAUSE),

    # WARN() in a checker that finds other code's mistakes
    Rule("refcount", _warning_at("lib/refcount.c"), "WARNING: refcount bug in {fn}",
         helpers=r"(?:kfree|consume)_skb\w*|sk_skb_reason_drop"),
    Rule("refcount", r"refcount_t overflow at ", "WARNING: refcount bug in {fn}", place=Place.CAUSE),
    Rule("WARNING", _warning_at("lib/debugobjects.c"), "WARNING: ODEBUG bug in {fn}",
         helpers=r"_*(?:hrtimer_\w+|enqueue_hrtimer|init_work|timer_init_key)"),
    Rule("WARNING", _warning_at("mm/usercopy.c"), "WARNING: bad usercopy in {fn}"),
    Rule("WARNING", _warning_at("lib/kobject.c"), "WARNING: kobject bug in {fn}"),
    Rule("WARNING", _warning_at("fs/proc/generic.c") + ".* proc_register", "WARNING: proc registration bug in {fn}"),
    Rule("WARNING", _warning_at(r"mm/(?:slab_common|util)\.c") + ".* _*k(?:malloc_slab|vmalloc_node)",
         "WARNING: kmalloc bug in {fn}"),
    Rule("WARNING", _warning_at("mm/vmalloc.c") + ".* __vmalloc_node_range", "WARNING: zero-size vmalloc in {fn}"),
    Rule("WARNING", _warning_at("drivers/usb/core/urb.c"), "WARNING in {fn}/usb_submit_urb",
         helpers=r"usb_get_(?:descriptor|string)|usb_(?:cache_)?string\w*"),
    Rule("lockdep", _warning_at("kernel/locking/lockdep.c"), "WARNING: locking bug in {fn}"),
    # kernel/panic.c
    Rule("WARNING", _warning_at(), "WARNING in {fn}"),
    Rule("WARNING", r"WARNING: (?:CPU: \d+ PID: \d+|at \S.*, CPU#\d)", "WARNING in {fn}"),

    # kernel/locking/lockdep.c
    Rule("lockdep", _lockdep("possible circular locking"), "possible deadlock in {fn}", stack="-> #0",
         blame=Blame.LOCK_HOLDER),
    Rule("lockdep", _lockdep("possible (?:irq lock inversion|recursive locking)"), "possible deadlock in {fn}",
         blame=Blame.LOCK_HOLDER),
    Rule("lockdep", _lockdep(r"\S+-safe -> \S+-unsafe lock order"), "possible deadlock in {fn}",
         stack="... which became"),
    Rule("lockdep", _lockdep("inconsistent lock state"), "inconsistent lock state in {fn}"),
    Rule("lockdep", r"(?P<level>WARNING|INFO|ERR): suspicious RCU usage", "{level}: suspicious RCU usage in {fn}",
         "WARNING: suspicious RCU usage in {fn}"),
    Rule("lockdep", r"(?P<level>WARNING|BUG): (?P<what>bad unlock balance|bad contention)",
         "{level}: {what} in {fn}"),
    Rule("lockdep", r"(?P<level>WARNING|BUG): held lock freed", "{level}: held lock freed in {fn}",
         blame=Blame.LOCK_HOLDER),
    Rule("lockdep", r"(?P<level>WARNING|BUG): .{1,40} still has locks held", "{level}: still has locks held in {fn}",
         blame=Blame.LOCK_HOLDER),
    Rule("lockdep", r"(?P<level>WARNING|BUG): lock held when returning to user space",
         "{level}: lock held when returning to user space in {fn}", blame=Blame.LOCK_HOLDER, has_stack=False),
    Rule("lockdep", r"WARNING: Nested lock was not taken", "WARNING: nested lock was not taken in {fn}"),
    Rule("lockdep", r"BUG: Invalid wait context", "WARNING: locking bug in {fn}"),
    Rule("lockdep", r"INFO: trying to register non-static key", "INFO: trying to register non-static key in {fn}"),
    Rule("lockdep", r"BUG: (?P<what>MAX_\w+ too low!|looking up invalid subclass)", "BUG: {what}", has_stack=False),
    # kernel/locking/spinlock_debug.c
    Rule("BUG", r"BUG: (?P<what>(?:spinlock|rwlock) [a-zA-Z ]+?) on CPU", "BUG: {what} in {fn}"),

    # kernel/hung_task.c. A task's name may hold any byte.
    Rule("hung-task", r"INFO: task .{0,80} blocked (?:in I/O wait )?for more than", "INFO: task hung in {fn}",
         "hang in {fn}", blame=Blame.WAITER),
    Rule("hung-task", r"INFO: task .{0,80} can't die for more than", "INFO: task can't die in {fn}", "hang in {fn}",
         blame=Blame.WAITER),
    # kernel/rcu/tree_stall.h, tree_exp.h and tasks.h
    Rule("rcu-stall", r"INFO: rcu_\w+ (?:self-)?detected (?:expedited )?stall", "INFO: rcu detected stall in {fn}",
         _STALL, blame=Blame.ENTRY),
    # kernel/watchdog.c
    Rule("soft-lockup", r"BUG: soft lockup", "BUG: soft lockup in {fn}", _STALL, blame=Blame.ENTRY),
    Rule("hard-lockup", r"Watchdog detected hard LOCKUP|CPU \d+ (?:self-)?detected hard LOCKUP",
         "BUG: hard lockup in {fn}", _STALL, blame=Blame.ENTRY),
    # kernel/workqueue.c
    Rule("BUG", r"BUG: workqueue lockup", "BUG: workqueue lockup", has_stack=False),
    Rule("BUG", r"BUG: workqueue leaked", "BUG: workqueue leaked lock or atomic in {work}",
         detail=r"(?:last function: |workfn=)(?P<work>\w+)", has_stack=False),
    # net/core/dev.c
    Rule("hung-task", r"unregister_netdevice: waiting for \S+ to become free",
         "unregister_netdevice: waiting for DEV to become free", has_stack=False),

    # kernel/sched/core.c, lib/smp_processor_id.c
    Rule("BUG", r"BUG: (?P<what>sleeping function called from invalid context|scheduling while atomic)",
         "BUG: {what} in {fn}"),
    Rule("BUG", r"BUG: (?P<what>assuming (?:atomic|non migratable) context|scheduling in a non-blocking section)",
         "BUG: {what} in {fn}"),
    Rule("BUG", r"bad: scheduling from the idle thread", "BUG: scheduling from the idle thread in {fn}"),
    Rule("BUG", r"BUG: using (?P<what>\w+\(\)) in preemptible", "BUG: using {what} in preemptible code in {fn}"),
    # mm/, fs/dcache.c, fs/super.c
    Rule("BUG", r"VFS: Busy inodes after unmount", "VFS: Busy inodes after unmount (use-after-free)",
         place=Place.CAUSE, has_stack=False),
    Rule("BUG", r"VFS: Close: file count is 0", "VFS: Close: file count is zero (use-after-free)",
         place=Place.CAUSE, has_stack=False),
    Rule("BUG", r"pagealloc: (?:memory corruption|single bit error)", "BUG: corrupted free page"),
    Rule("BUG", r"BUG: (?P<what>Bad page (?:state|map|cache))", "BUG: {what}"),
    Rule("BUG", r"BUG: (?P<what>Bad rss-counter state|non-zero \w+ on freeing mm)", "BUG: {what}", has_stack=False),
    Rule("BUG", r"BUG: Dentry .* still in use", "BUG: Dentry still in use in unmount", place=Place.CAUSE),
    Rule("BUG", r"BUG \S+ \((?:Not tainted|Tainted:)[^)]*\): (?P<what>.+)", "BUG: {what}"),

    # arch/x86/mm/fault.c, kernel/traps.c
    Rule("page-fault", r"BUG: (?:unable to handle )?[Kk]ernel NULL pointer dereference", _NULL, _ACCESS),
    Rule("page-fault", r"BUG: unable to handle (?:page fault|kernel paging request)", _PAGING, _ACCESS),
    Rule("stack-overflow", r"BUG: (?:\w+ )?stack guard page was hit", "BUG: stack guard page was hit in {fn}",
         _OVERFLOW, blame=Blame.ENTRY),
    Rule("stack-overflow", r"PANIC: double fault", "PANIC: double fault in {fn}"),
    Rule("oops", r"PANIC: (?P<what>early exception|invalid or fatal FRED event)", "PANIC: {what}", has_stack=False),
    Rule("GPF", rf"general protection fault(?:, [\w -]{{1,80}})?: {_DIE}", "general protection fault in {fn}",
         _ACCESS),
    Rule("oops", rf"divide error: {_DIE}", "divide error in {fn}"),
    Rule("oops", rf"stack segment: {_DIE}", "stack segment fault in {fn}", _ACCESS, place=Place.DIE),
    Rule("oops", rf"invalid opcode: {_DIE}", "invalid opcode in {fn}", place=Place.DIE),
    # arch/x86/kernel/unwind_{frame,orc}.c
    Rule("WARNING", r"WARNING: (?P<why>can't access (?:iret )?registers|stack going in the wrong direction\?) at "
         r"(?P<where>\w+)", "WARNING: {why} at {where}", has_stack=False),
    Rule("WARNING", r"WARNING: kernel stack (?P<what>regs|frame pointer) at .* has bad",
         "WARNING: kernel stack {what} has bad value", has_stack=False),
    # arch/{arm,arm64,riscv}/mm/fault.c, and the same for the other architectures
    Rule("page-fault", r"Unable to handle kernel NULL pointer dereference", _NULL, _ACCESS),
    Rule("page-fault", r"Unable to handle (?:kernel (?:paging request|data access|instruction fetch|pointer deref)"
         r"|unknown paging fault)", _PAGING, _ACCESS),
    Rule("page-fault", r"Unable to handle kernel access to user memory",
         "BUG: unable to handle kernel access to user memory in {fn}", _ACCESS),
    Rule("page-fault", r"Unable to handle kernel (?P<what>[a-zA-Z -]+?) (?:at|in) (?:virtual|0x)",
         "BUG: unable to handle kernel {what} in {fn}", _ACCESS),
    Rule("page-fault", r"Unhandled (?:fault|prefetch abort)(?::| at)", "Unhandled fault in {fn}", _ACCESS,
         needs_stack=True),
    Rule("oops", r"Division by zero in kernel", "divide error in {fn}"),
    Rule("oops", rf"SError Interrupt on CPU|{_PANIC}Asynchronous SError", "SError interrupt in {fn}", place=Place.DIE),
    Rule("stack-overflow", r"(?:Internal error|Oops): [Kk]ernel stack overflow|Insufficient stack space to handle",
         "kernel stack overflow in {fn}", _OVERFLOW, blame=Blame.ENTRY, place=Place.DIE),
    Rule("BUG", r"Internal error: Oops - BUG|(?:Kernel bug detected|Kernel BUG|Oops - BUG) ?\[#",
         "kernel BUG in {fn}", place=Place.DIE),
    Rule("oops", r"Internal error: .{0,80}\[#\d+\]", "Internal error in {fn}", _ACCESS, place=Place.DIE),

    # rust/kernel/lib.rs
    Rule("BUG", r"rust_kernel: panicked at ", "{what} in {fn}", place=Place.CAUSE,
         detail=r"panicked at (?:\S+:\d+:\d+:\s*|')(?P<what>.+?)(?:', \S+)?(?:\n|$)"),
    # Android's secure OS, whose driver then warns
    Rule("BUG", r"trusty: panic .*ASSERT FAILED at \S+ (?P<what>.+)", "trusty: ASSERT FAILED: {what}",
         place=Place.CAUSE, has_stack=False),
    # The assertions of OpenZFS
    Rule("BUG", r"PANIC at \S+:\d+:(?P<where>\w+)\(\)", "PANIC in {where}"),

    # kernel/panic.c
    Rule("stack-overflow", _PANIC + "corrupted stack end", "kernel panic: corrupted stack end in {fn}", _OVERFLOW,
         blame=Blame.ENTRY),
    Rule("stack-overflow", _PANIC + "[Kk]ernel stack overflow", "kernel stack overflow in {fn}", _OVERFLOW,
         blame=Blame.ENTRY),
    Rule("panic", _PANIC + "stack-protector", "kernel panic: stack is corrupted in {fn}"),
    Rule("panic", _PANIC + r"(?P<what>Attempted to kill init!) exitcode=0x0000\w\w00", "kernel panic: {what}",
         place=Place.LATE, has_stack=False, not_a_bug=_INIT_ENDED),
    Rule("panic", _PANIC + r"(?P<what>Attempted to kill (?:init|the idle task)!)", "kernel panic: {what}",
         place=Place.LATE, has_stack=False),
    _outside(r"(?:Out of memory|System is deadlocked on memory).*", _NO_MEMORY),
    _outside(r"(?:.*(?:[Mm]achine [Cc]heck|[Hh]ardware [Ee]rror|\bMCE|MCA |GHES|NMI.*Not continuing|[Mm]emory failure"
             r"|An NMI occurred)|EDAC|UE |Timeout: .*CPU|Failed kernel mode recovery).*", _HARDWARE),
    _outside(r"(?:VFS: Unable to mount root|No (?:working )?init found|Requested init|Failed to execute"
             r"|Could not decompress initial ramdisk).*", _NO_BOOT),
    _outside(r"sysrq triggered crash|System Reset|Arm Generic Diagnostic Dump.*", ON_PURPOSE),
    _outside(r"(?:Software Watchdog Timer expired|[Ww]atchdog pre-?timeout).*", _UNFED),
    Rule("panic", _PANIC + r"(?P<what>.*(?:panic_on_|\.fault=panic|Fatal exception|hung_task: |softlockup: |RCU Stall"
         r"|Hard LOCKUP|scheduling while atomic|Aiee, killing|Machine halted|Oops|kmsan\.panic).*)",
         "kernel panic: {what}", place=Place.LATE, title_is_sure=False),
    Rule("panic", _PANIC + r"(?P<what>.*)", "kernel panic: {what}", has_stack=False),

    # Whatever else. Every architecture's die() counts its oopses as [#1].
    Rule("BUG", r"^\W{0,8}BUG: (?P<what>.+?)(?: \])?$", "BUG: {what}"),
    Rule("WARNING", r"^\W{0,8}WARNING: (?P<what>.+)", "WARNING: {what}", needs_stack=True),
    Rule("oops", r"^\W{0,8}(?:Oops: (?=[A-Za-z]{3})|\S+\(\d+\): )?"
         r"(?P<what>[A-Za-z][^:\[\]]{2,80}?)(?:(?::|, sig).{0,60})?"
         r"(?: \[#\d+\](?: ?[A-Z]|$)|\[#\d+\]:$)", "{what} in {fn}", place=Place.DIE),
    # The traces of a report whose first lines are lost or garbled
    Rule("KASAN", r"(?:Read|Write) of size \d+ at addr \S+ by task|The buggy address belongs to",
         "KASAN: bad access in {fn}", _ACCESS, place=Place.LATE, title_is_sure=False),
    Rule("lockdep", r"\*\*\* DEADLOCK \*\*\*", "possible deadlock in {fn}", place=Place.LATE, title_is_sure=False),
    Rule("oops", r"\[exception RIP: \w+\+", "unknown oops in {fn}", _ACCESS, place=Place.LATE, title_is_sure=False),
    Rule("oops", r"---\[ end trace [0-9a-f]{16} \]", "unknown oops in {fn}", place=Place.LATE, title_is_sure=False),
    Rule("panic", r"---\[ end Kernel panic - not syncing: (?P<what>.*?)(?: \]-*)?$", "kernel panic: {what}",
         place=Place.LATE, title_is_sure=False),
)

# The kernel goes on after these, so they are no crashes. They matter to a person whose log holds nothing worse.
STACK_TRACE = "stack trace in {fn}"
OTHER_SYSTEM = "other-system"
NOTICES = (
    Rule("injection", r"FAULT_INJECTION: forcing", ""),
    # mm/oom_kill.c, mm/page_alloc.c
    Rule("out-of-memory", r" invoked oom-killer: ", "out of memory", has_stack=False, not_a_bug=_NO_MEMORY),
    Rule("out-of-memory", r"ut of memory: Kill", "out of memory", place=Place.LATE, has_stack=False,
         not_a_bug=_NO_MEMORY),
    Rule("out-of-memory", r": (?:page allocation|vmalloc:? allocation) (?:failure|stall)|: vmalloc error",
         "allocation failure in {fn}", blame=Blame.ALLOCATOR, needs_stack=True, not_a_bug=_NO_MEMORY),
    # arch/x86/kernel/cpu/mce, drivers/acpi/apei, drivers/edac, mm/memory-failure.c, drivers/pci/pcie/aer.c
    Rule("hardware", r"\[Hardware Error\]|EDAC MC\d+: \d+ [UC]E |Memory failure: 0x|PCIe Bus Error: severity=Unc",
         "hardware error", place=Place.LATE, has_stack=False, not_a_bug=_HARDWARE),
    # kernel/irq/spurious.c
    Rule("trace", r"irq \d+: nobody cared", "unhandled interrupt {handler}",
         detail=r"handlers:\n\s*(?:\[<\w+>\] )?(?P<handler>\w+)", needs_stack=True, has_stack=False,
         not_a_bug="No handler claimed an interrupt that kept coming. Look at the devices that share its line."),
    # drivers/tty/sysrq.c
    Rule("trace", r"(?:sysrq|SysRq) ?: Show ", "stacks shown by SysRq", needs_stack=True, not_a_bug=ON_PURPOSE),
    Rule("fuzzer", r"(?P<level>SYZFAIL|SYZFATAL): (?P<what>.+)", "{level}: {what}", has_stack=False,
         not_a_bug="The fuzzer failed."),
    Rule(OTHER_SYSTEM, r"Fatal trap \d|KDB: stack backtrace", "FreeBSD", place=Place.LATE, has_stack=False),
    Rule(OTHER_SYSTEM, r"panic\(cpu ", "macOS", place=Place.LATE, has_stack=False),
    # Any other stack: from dump_stack(), from the scheduler or the crash utility, or its frames alone
    Rule("trace", r"^\s*(?:CPU: \d+ .*Comm: |task:.* state:|PID: \d+ +TASK: |Call [Tt]race:|#0  )", STACK_TRACE,
         place=Place.DIE, needs_stack=True),
    Rule("trace", r"^[^:]*\w\+0x\w+/0x", STACK_TRACE, place=Place.LATE, needs_stack=True),
)
# fmt: on


class Headers:
    """Some rules, of which only those are tried, and compiled, whose words a line holds."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._sieve = Sieve(rule.header for rule in rules)
        # Large logs get large by repeating themselves.
        self.match = lru_cache(maxsize=1 << 12)(self._match)

    @property
    def words_without_a_stack(self) -> list[str]:
        """Every line that counts even if no stack follows holds one of these."""
        words = self._sieve.words
        return [word for word in words if not all(self._rules[index].needs_stack for index in words[word])]

    def _match(self, text: str) -> tuple[Rule, re.Match[str]] | None:
        for index in self._sieve.candidates(text):
            rule = self._rules[index]
            # DEBUG: is not BUG:.
            if (found := compiled(rule.header).search(text)) and not text[: found.start()].endswith("DE"):
                return rule, found
        return None


CRASHES = Headers(RULES)
match_header = CRASHES.match


@cache
def notices() -> Headers:
    return Headers(NOTICES)
