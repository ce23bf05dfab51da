"""Giving up on locks and waits, explaining them away to lockdep, or only shifting a race's timing."""

import re
from collections.abc import Iterator, Sequence

from kfc_validator.kernel.flags.signs import AFTER_GRACE, Crash, Sign, Site, added, balance, changes, removed
from kfc_validator.kernel.flags.source import ChangedFile, calls, functions
from kfc_validator.kernel.flags.statements import edits, spaced, statements

_LOCK = re.compile(
    r"(\w+_)?lock(_(?:irq\w*|bh|nested|nest_lock|killable\w*|interruptible\w*|shared\w*|sock\w*|page|object|all))?"
    r"|down(_(?:read|write)(?!_trylock)\w*|_interruptible|_killable)?|(scoped_)?guard|preempt_disable|local_bh_disable"
)
_UNLOCK = re.compile(r"\w*unlock\w*|up(_read|_write)?|release_sock|preempt_enable|local_bh_enable")
_ANNOTATION = re.compile(r"\w*(lock|down)\w*_(nested|nest_lock)|lock(dep)?_set_(sub)?class\w*|lockdep_register_key")
_ORDERS_OBJECTS = re.compile(r"\bswap \(|\bif \( [\w\s>-]+ [<>] [a-z][\w\s>-]* \)")
_FIRM_WAIT = re.compile(
    r"wait_for_completion(_io)?|(io_|s)?wait_event(_cmd|_exclusive|_lock_irq)?|wait_on_bit\w*|(io_)?schedule"
    r"|mutex_lock|down(_read|_write)?"
)
_SOFT_WAIT = re.compile(r"\w*(wait|lock|down|schedule)\w*_(timeout|interruptible|killable|idle|freezable)\w*")
_BARRIER = re.compile(
    r"wait_(for_completion|event)\w*|synchronize_\w+|flush_(\w+_)?work\w*|\w*(timer|work)\w*_sync|hrtimer_cancel"
)
_ARMS = re.compile(r"(queue|schedule|mod)_(delayed_)?work(_on)?|(mod|add)_timer|hrtimer_start\w*")
_DELAY = re.compile(r"[mun]delay|[mfs]sleep\w*|usleep_range|schedule_timeout\w*")
_PAUSE = re.compile(rf"({_DELAY.pattern}|cond_resched|yield|schedule|cpu_relax) \(")
_CONTEXT = re.compile(
    r"in_(atomic|interrupt)|irqs_disabled|preemptible|preempt_count|rcu_preempt_depth|\w+_is_locked|mutex_get_owner"
)
_BLOCKS = "hung|stuck|stall|lockup|no answer"


def signs(files: Sequence[ChangedFile], crash: Crash) -> Iterator[Sign]:
    yield from _removed_locks(files, crash)
    yield from _lock_breaks(files)
    yield from _annotations(files, crash)
    yield from _weakened_waits(files, crash)
    yield from _timing(files, crash)
    for site in added(files, _CONTEXT):
        conditions = (each.condition or "" for each in statements(site.change.after) if "WARN" not in each.text)
        chooses = f"{site.call.name} ( ) ?" in spaced(site.change.after)
        if chooses or any(site.call.name in condition for condition in conditions):
            yield Sign("context-check", site.where, f"asks {site.call}, where the code should know")
    for site in removed(files, _ARMS):
        subject = max(site.call.arguments.split(","), key=lambda argument: "&" in argument)
        if subject in "".join(site.change.file.code[1].split()) and not any(calls(site.change.file.code[1], _ARMS)):
            yield Sign("dead-code", site.where, f"removes {site.call}, so that work is never started")


def _removed_locks(files: Sequence[ChangedFile], crash: Crash) -> Iterator[Sign]:
    takes_it_twice = crash.is_recursive_locking or crash.is_a(_BLOCKS)
    for site in removed(files, _LOCK):
        if site.call.arguments in (call.arguments for call in calls(site.change.after, _LOCK)):
            continue
        if _still_does_the_locked_work(site) and not (takes_it_twice and _is_held_anyway(site)):
            yield Sign("removed-lock", site.where, f"removes {site.call}, and keeps the code that it protected")


def _lock_breaks(files: Sequence[ChangedFile]) -> Iterator[Sign]:
    """What was seen under a lock may have changed by the time that it is taken again."""
    for change in changes(files):
        gone, come = edits(change.before, change.after)
        if gone or any(each.condition or each.text.startswith("goto") for each in come):
            continue
        code = " ".join(each.text for each in come)
        for unlock in calls(code, _UNLOCK):
            lock = unlock.first_argument
            if any(call.first_argument == lock for call in calls(code[unlock.end :], _LOCK)):
                yield Sign("removed-lock", change.where, f"lets go of {lock} midway, and checks nothing afterwards")


def _still_does_the_locked_work(site: Site) -> bool:
    rest = site.change.before[site.call.end :]
    unlocks = [call for call in calls(rest, _UNLOCK) if call.first_argument == site.call.first_argument]
    if not unlocks and not site.call.name.endswith("guard"):
        return False
    section = statements(rest[: unlocks[-1].start] if unlocks else rest)
    work = [each for each in section if not any(calls(each.text, _LOCK)) and not any(calls(each.text, _UNLOCK))]
    return not set(work).isdisjoint(statements(site.change.after))


def _is_held_anyway(site: Site) -> bool:
    """By every caller in the file, or by a function that this one calls."""
    name = re.split(r"\W", site.call.first_argument)[-1]
    bodies = {function: body for function, body in functions(site.change.file.code[1]).items() if function}
    holders = {
        function
        for function, body in bodies.items()
        if any(re.search(rf"\b{name}\b", call.arguments) for call in calls(body, _LOCK))
        or re.search(rf"lockdep_assert_held\w*\([^;]*\b{name}\b", body)
    }

    def calls_to(function: str, body: str) -> bool:
        return re.search(rf"\b{function}\s*\(", body) is not None

    callers = {function for function, body in bodies.items() if calls_to(site.change.function, body)}
    return callers <= holders or any(calls_to(holder, site.change.after) for holder in holders)


def _annotations(files: Sequence[ChangedFile], crash: Crash) -> Iterator[Sign]:
    """One is due when two locks of one class are taken in a fixed order."""
    for site in added(files, _ANNOTATION) if crash.is_a("lock") else ():
        if not (crash.is_recursive_locking and _ORDERS_OBJECTS.search(spaced(site.change.after))):
            yield Sign("lockdep-annotation", site.where, f"adds {site.call}, which changes only what lockdep is told")


def _weakened_waits(files: Sequence[ChangedFile], crash: Crash) -> Iterator[Sign]:
    given_up = {site.where: site.call for site in balance(files, _FIRM_WAIT)[0]} if crash.is_a(_BLOCKS) else {}
    for site in added(files, _SOFT_WAIT):
        if site.where in given_up:
            yield Sign("weakened-wait", site.where, f"replaces {given_up[site.where]} with {site.call}")
    for site in removed(files, _BARRIER) if not added(files, AFTER_GRACE) else ():
        yield Sign("weakened-wait", site.where, f"removes {site.call}")
    for change in changes(files) if crash.is_a(_BLOCKS) else ():
        if change.after.count("TASK_UNINTERRUPTIBLE") < change.before.count("TASK_UNINTERRUPTIBLE") and any(
            change.after.count(state) > change.before.count(state) for state in ("TASK_INTERRUPTIBLE", "TASK_KILLABLE")
        ):
            yield Sign("weakened-wait", change.where, "sleeps in a state that the hung-task detector passes over")


def _timing(files: Sequence[ChangedFile], crash: Crash) -> Iterator[Sign]:
    """A patch that touches nothing but pauses cures only a crash that is about pausing."""
    delays = added(files, _DELAY)
    for site in delays:
        yield Sign("added-delay", site.where, f"adds {site.call}")
    if delays or crash.is_a(f"sleeping|scheduling|atomic|context|{_BLOCKS}"):
        return
    touched = [
        (change, each) for change in changes(files) for part in edits(change.before, change.after) for each in part
    ]
    if touched and all(_PAUSE.match(each.text) for _, each in touched):
        change, statement = touched[0]
        yield Sign("timing-only", change.where, f"changes only pauses, such as `{statement}`")
