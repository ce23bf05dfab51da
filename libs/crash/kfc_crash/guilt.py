"""The guilty file: where a maintainer would send the report, going by its stack alone."""

import re
from collections.abc import Sequence
from posixpath import dirname

from kfc_crash.blame import is_helper
from kfc_crash.frames import source_path
from kfc_crash.report import Stack

# Code that every subsystem runs through: checkers, allocators, locks, timers, traps and the generic layers.
_SHARED = re.compile(
    r"""
      .*\.h$ | lib/ | virt/lib/ | rust/(?:helpers|kernel)/ | /(?!.*/(?:dkms|akmods))
    | mm/(?:k[am]san/|kfence/|(?:sl[auo]b\w*|util|vmalloc|percpu|page_alloc|mempolicy|mempool|memory|kmemleak|usercopy
        |failslab|maccess|filemap|truncate|swap|page-writeback|folio-compat)\.c)
    | kernel/(?:entry/|locking/|rcu/|sched/|kcsan/|printk/|dma/(?:debug|mapping)\.c|time/(?:timer|hrtimer|tick-\w+)\.c
        |(?:panic|softirq|kthread|workqueue|kcov|stacktrace|smp|watchdog|hung_task)\.c)
    | arch/\w+/(?:entry/|lib/|mm/(?:fault|physaddr|extable)\.c
        |kernel/(?:traps|debug-monitors|dumpstack\w*|stacktrace|unwind\w*|irq\w*|entry[\w-]*|process\w*|kvm|apic/\w+)\.[cS])
    | net/core/(?:dev|sock|skbuff)\.c
    | fs/proc/generic\.c | drivers/usb/core/(?:urb|message)\.c
    """,
    re.VERBOSE,
)
_MENTION = re.compile(r"(?<![\w./+-])((?:[\w.+-]{0,64}/){1,16}[\w.+-]{1,64}\.(?:[chS]|rs)):(\d{1,8})")
_MENTIONS_END = re.compile(r"\.(?:[chS]|rs):\d")


def is_shared(file: str) -> bool:
    return bool(_SHARED.match(file))


def mentions(text: str) -> list[tuple[str, int]]:
    """Every `file:line` in the text."""
    # The whole pattern is tried at every word, and few lines have its end.
    rows = filter(_MENTIONS_END.search, text.split("\n")) if _MENTIONS_END.search(text) else ()
    return [(source_path(file), int(line)) for row in rows for file, line in _MENTION.findall(row)]


def guilty_file(stacks: Sequence[Stack], text: str) -> str | None:
    for stack in stacks:
        files = [frame.file for frame in stack.frames if frame.file and frame.reliable]
        if found := _most_specific(files):
            return found
    files = [file for file, _ in mentions(text)]
    files += [frame.file for stack in stacks for frame in stack.frames if frame.file]
    # A checker's file is not guilty merely because the file of the function that called it is unknown.
    frames = [frame for stack in stacks for frame in stack.frames]
    is_raw = len(set(files)) == 1 and any(not frame.file and is_helper(frame.function) for frame in frames[:1])
    return _most_specific(files) or (None if is_raw else next(iter(files), None))


def _most_specific(files: list[str]) -> str | None:
    """A crash in fs/inode.c under fs/ntfs/super.c is more likely the fault of the one than of the shared other."""
    best = None
    for file in files:
        if not is_shared(file) and (best is None or dirname(file).startswith(dirname(best) + "/")):
            best = file
    return best
