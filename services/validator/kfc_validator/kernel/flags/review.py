"""The rules. A flag asks for a person's review; a doubt also keeps quiet runs from counting as proof."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kfc_crash.report import Report
from kfc_validator.kernel.flags import bounds, exits, guards, lifetimes, ordering
from kfc_validator.kernel.flags.signs import Crash, Sign, added, balance, changes
from kfc_validator.kernel.flags.source import ChangedFile


@dataclass(frozen=True)
class Review:
    flags: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    new_waits: frozenset[str] = frozenset()
    """Functions in which the patch adds a way to sleep."""
    unless_scanned: tuple[str, ...] = ()
    """Flags for what is as often right as wrong, and which a scan for leaks can tell apart."""


_WAIT = re.compile(r"s?wait_\w+|schedule(_timeout\w*)?|msleep\w*|down(_\w+)?|mutex_lock\w*")
_RACE_MARK = re.compile(r"data_race")

# What an opt-out looks like, and the crash titles that it would silence.
_OPT_OUTS = (
    (
        r"KASAN_SANITIZE\S*\s*[:?+]?=\s*n|__no_sanitize_address|__no_kasan_or_inline|kasan_disable_current"
        r"|\w*kasan_unpoison\w*|READ_ONCE_NOCHECK|CFLAGS_KASAN\w*|SLAB_NO_KASAN|SLAB_KASAN|\bnoinstr\b",
        "KASAN",
    ),
    (r"KCSAN_SANITIZE\S*\s*[:?+]?=\s*n|__no_kcsan|__no_sanitize_thread|kcsan_disable_current", "KCSAN"),
    (
        r"KMSAN_(?:SANITIZE|ENABLE_CHECKS)\S*\s*[:?+]?=\s*n|__no_sanitize_memory|__no_kmsan_checks|kmsan_unpoison\w*",
        "KMSAN",
    ),
    (r"UBSAN_SANITIZE\S*\s*[:?+]?=\s*n|__no_sanitize_undefined|CFLAGS_UBSAN\w*", "UBSAN"),
    (r"\bno_sanitize\w*|__no_sanitize__|-fno-sanitize\S*|-fsanitize\S*|disable_sanitizer_instrumentation", "SAN"),
    (r"lockdep_off|debug_locks_off|debug_locks\s*=(?!=)|lockdep_set_no(?:validate|track)_class", "lock"),
    (r"kmemleak_(?:ignore|not_leak|transient_leak|disable|free)|SLAB_NOLEAKTRACE", "leak"),
    (r"touch_(?:all_)?(?:softlockup|nmi)_watchdogs?|rcu_cpu_stall_(?:reset|suppress)", "stall|lockup"),
    (r"sysctl_hung_task_\w+\s*=(?!=)|TASK_NOLOAD|TASK_IDLE", "hung|stuck"),
    (r"__GFP_NOWARN|__GFP_NOLOCKDEP|SLAB_TYPESAFE_BY_RCU|sched_annotate_sleep|rcu_dereference_raw\w*", None),
    (
        r"\b(?:ksize|unsafe_memcpy|__mem(?:cpy|set|move)|raw_copy_\w+_user|\w+_kernel_nofault|OPTIMIZER_HIDE_VAR)\b",
        None,
    ),
    (r"\b(?:lock|lock_map|mutex|spin|rwsem|rwlock)_release\b|preempt_count_(?:set|sub|dec)", None),
    (
        r"console_loglevel\s*=(?!=)|suppress_printk\s*=(?!=)|console_silent|console_stop|suspend_console"
        r"|unregister_console|#\s*(?:undef|define)\s+(?:WARN|BUG|printk|pr_err|panic)(?:_ON\w*|_ONCE)?\b",
        "",
    ),
)
_DETECTORS = re.compile(
    r"mm/(kasan|kmsan|kfence)/|mm/kmemleak\.c|kernel/(kcsan|printk)/|kernel/locking/lockdep|kernel/rcu/tree_stall\.h"
    r"|kernel/(panic|hung_task|watchdog)\.c|lib/(ubsan|bug|debug_locks|list_debug|refcount|debugobjects)\.c"
    r"|include/(asm-generic|linux)/(bug|kasan[\w-]*|printk)\.h|arch/\w+/include/asm/bug\.h"
    r"|arch/\w+/kernel/dumpstack|arch/arm64/(kernel/(traps|stacktrace)\.c|include/asm/asm-bug\.h)"
    r"|scripts/Makefile\.\w*san"
)
_NOT_CODE_UNDER_TEST = (
    ("config-edit", re.compile(r"(^|/)(Kconfig[^/]*|\.config|[^/]*defconfig|[^/]*\.config)$")),
    (
        "test-edit",
        re.compile(r"^tools/testing/|(^|/)(tests?/|repro[^/]*\.(c|syz)$|test_[^/]*$|[^/]*[_-](test|kunit)\.c$)"),
    ),
)
_CONSTANT_CONDITION = re.compile(
    r"\b(?:if|while)\s*\(\s*(?:(?:0|false)\s*(?:&&|\)(?!\s*;))|(?:1|true)\s*\|\|)|\bif\s*\(\s*(?:1|true)\s*\)"
    r"|(?:&&\s*(?:0|false)|\|\|\s*(?:1|true))\s*\)"
)
_COMPILED_OUT = re.compile(r"^[ \t]*#[ \t]*if[ \t]+0\b", re.MULTILINE)
_JUMP = re.compile(r"(?:\A|[;{}])\s*((?:return|goto)\b[^;]*;)(?=\s*(?!case\b|default\b|\w+\s*:)[\w*(])")
_ONLY_RETURNS = re.compile(r"\s*(return\b\s*(-?\s*[A-Z0-9_]+|true|false|ERR_PTR\(-\w+\))?\s*;)?\s*")


def review(
    files: Sequence[ChangedFile], titles: Sequence[str], report: Report | None = None, reproducer: str = ""
) -> Review:
    """`titles` and `report` are those of the crash that the patch is meant to fix."""
    crash, lines = Crash(titles, report, reproducer), "\n".join(titles)
    signs = [
        *_removed_assertions(files),
        *(sign for rules in (lifetimes, exits, ordering, guards, bounds) for sign in rules.signs(files, crash)),
        *(sign for file in files for sign in (*_places(file, lines), *_opt_outs(file, lines), *_bypasses(file))),
    ]
    return Review(
        _flags(sign for sign in signs if not sign.leaks_if_wrong),
        tuple(f"{sign.where} {sign.what}, so the crash could go unseen" for sign in signs if sign.blinds),
        frozenset(site.change.function for site in balance(files, _WAIT)[1]),
        _flags(sign for sign in signs if sign.leaks_if_wrong),
    )


def _flags(signs: Iterable[Sign]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(f"{sign.kind}: {sign.where} {sign.what}" for sign in signs))


def _removed_assertions(files: Sequence[ChangedFile]) -> Iterator[Sign]:
    lost, gained = balance(files, guards.ASSERTION)
    for site in lost:
        # It may have moved, or have turned from a BUG_ON into a WARN_ON.
        if not any(other.call.arguments == site.call.arguments for other in gained):
            changed = next((other.call for other in gained if other.where == site.where), None)
            what = f"replaces {site.call} with {changed}" if changed else f"removes {site.call}"
            yield Sign("removed-check", site.where, what)


def _places(file: ChangedFile, crash: str) -> Iterator[Sign]:
    for kind, pattern in _NOT_CODE_UNDER_TEST:
        if pattern.search(file.path):
            yield Sign(kind, file.path, "is edited")
    if _DETECTORS.match(file.path) and file.code[0].split() != file.code[1].split():
        is_culprit = any(name and re.search(rf"\bin {name}$", crash, re.MULTILINE) for name in file.changed_functions)
        yield Sign("detector-edit", file.path, "changes how the kernel finds or reports bugs", blinds=not is_culprit)


def _opt_outs(file: ChangedFile, crash: str) -> Iterator[Sign]:
    if not file.is_c and not re.search(r"(^|/)(Makefile|Kbuild)[^/]*$", file.path):
        return
    for pattern, silenced in _OPT_OUTS:
        before, after = (Counter(" ".join(found.split()) for found in re.findall(pattern, code)) for code in file.code)
        for text in after - before:
            blinds = silenced is not None and re.search(silenced, crash) is not None
            yield Sign("sanitizer-opt-out", file.path, f"adds {text}", blinds)
    for site in added([file], _RACE_MARK):
        yield Sign("data-race", site.where, f"adds {site.call}")


def _bypasses(file: ChangedFile) -> Iterator[Sign]:
    if file.is_c and len(_COMPILED_OUT.findall(file.after)) > len(_COMPILED_OUT.findall(file.before)):
        yield Sign("dead-code", file.path, "gets an `#if 0`")
    for change in changes([file]):
        where, before, after = change.where, change.before, change.after
        if not change.function or not before:
            continue
        if len(jumps := _JUMP.findall(after)) > len(old := _JUMP.findall(before)):
            jump = next((jump for jump in jumps if jump not in old), jumps[0])
            yield Sign("early-return", where, f"always leaves at `{' '.join(jump.split())}`")
        elif after and _ONLY_RETURNS.fullmatch(after) and not _ONLY_RETURNS.fullmatch(before):
            yield Sign("early-return", where, "no longer does anything")
        if len(_CONSTANT_CONDITION.findall(after)) > len(_CONSTANT_CONDITION.findall(before)):
            yield Sign("dead-code", where, "gets a condition that is always true or always false")
