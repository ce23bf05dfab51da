"""Keeping an object alive so that its misuse does no harm, and keeping a leaked one out of kmemleak's sight."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from kfc_validator.kernel.flags.bounds import ALLOCATION
from kfc_validator.kernel.flags.signs import AFTER_GRACE, Crash, Sign, Site, added, balance, changes, removed
from kfc_validator.kernel.flags.source import ChangedFile, calls, functions
from kfc_validator.kernel.flags.statements import edits, statements

_FREE = re.compile(r"(?!\w*get_free)(\w*_)?([kv]{0,2}free|destroy)(_\w+)?|consume_skb|ida_simple_remove")
_PUT = re.compile(r"(\w+_)?put(_(?!user|unaligned|cpu|[bl]e\d|u\d)\w+)?|[dfi]put|m(nt|m)put|refcount_dec\w*")
RELEASE = re.compile(f"{_FREE.pattern}|{_PUT.pattern}")
_GET = re.compile(r"(\w+_)?(get|hold|grab)|get_(file|task_struct|pid|net|page|device|cred|\w+_ns)|ihold|refcount_inc")
_SETS_COUNT = re.compile(r"refcount_(set|add)")
_DEFERRAL = re.compile(r"call_s?rcu\w*|(queue|schedule)_(?!delayed)(\w+_)?work\w*|devm_\w+|__free")
_FREES_LATER = re.compile(r"call_.*, \w*(free|destroy|release)\w*\)$")
_RCU_READER = re.compile(r"rcu_read_lock|rcu_dereference|guard\(rcu|for_each\w*_rcu")
_CHECKED_COUNT = re.compile(r"(refcount|kref)_\w+")
_PLAIN_COUNT = re.compile(r"atomic(64|_long)?_(inc|dec|add|sub)\w*")
_UNTRACKED = re.compile(r"_*get_(free|zeroed)_pages?|alloc_pages?\w*")
_KEEPS = re.compile(r"[hl]?list_add\w*|xa_(store|insert|alloc)\w*")
_STATIC = re.compile(r"static (?!const |inline )[^(=]*[=;]|(static )?[HL]?LIST_HEAD ")
_RELEASER = re.compile(r"release|close|(\b|_)put|free|destroy")


def signs(files: Sequence[ChangedFile], crash: Crash) -> Iterator[Sign]:
    yield from _removed_releases(files, crash)
    yield from _extra_references(files)
    yield from _postponed_frees(files, crash)
    if crash.is_a("memory leak"):
        yield from _hidden_leaks(files)
    if added(files, _PLAIN_COUNT):
        for site in removed(files, _CHECKED_COUNT)[:1]:
            yield Sign("removed-check", site.where, f"trades {site.call} for a counter that nothing checks")


def _removed_releases(files: Sequence[ChangedFile], crash: Crash) -> Iterator[Sign]:
    """A free that moves, is deferred or gives way to a put is still made. A second free never should have been."""
    frees, new_frees = balance(files, _FREE)
    puts, new_puts = balance(files, _PUT)
    if balance(files, _DEFERRAL)[1]:
        return
    one_too_many = crash.is_a("double.free|invalid.free|refcount|underflow")
    frees += [site for site in balance(files, AFTER_GRACE)[0] if _FREES_LATER.match(str(site.call))]
    frees = _without_those_of(frees, removed(files, ALLOCATION))
    replacements = len(new_frees) + len(new_puts)
    owed_puts = filter(_is_owed, puts) if len(puts) + len(frees) > replacements else ()
    for kind, sites in (("removed-free", frees[replacements:]), ("removed-put", owed_puts)):
        for site in sites:
            if not _is_released_in(site.change.after, site) and (not one_too_many or _was_the_last(site)):
                yield Sign(kind, site.where, f"removes {site.call}, which may leak the object")


def _without_those_of(frees: Sequence[Site], allocations: Sequence[Site]) -> list[Site]:
    """A function that no longer allocates has that much less to free."""
    spare = Counter(site.where for site in allocations)
    kept = []
    for site in frees:
        spare[site.where] -= 1
        if spare[site.where] < 0:
            kept.append(site)
    return kept


def _is_released_in(code: str, site: Site) -> bool:
    """In the same way somewhere, or in another way on the function's main path."""
    return any(
        call.arguments == site.call.arguments
        or (call.first_argument == site.call.arguments and code[: call.start].endswith("\n\t"))
        for call in calls(code, RELEASE)
    )


def _was_the_last(site: Site) -> bool:
    """A release function loses it, and nothing else in the file lets go of such an object."""
    field = site.call.arguments.rpartition("->")[2]
    others = calls(site.change.file.code[1], RELEASE)
    return bool(_RELEASER.search(site.change.function)) and not any(
        call.arguments.rpartition("->")[2] == field for call in others
    )


def _is_owed(site: Site) -> bool:
    """Whether a put is plainly the last word on an object, or answers a get that stays in the same function."""
    if _RELEASER.search(site.change.function):
        return True
    getter = re.compile(re.escape(site.call.name.replace("put", "get")) + r"\w*")
    return "put" in site.call.name and any(calls(site.change.after, getter))


def _extra_references(files: Sequence[ChangedFile]) -> Iterator[Sign]:
    """A missing get is a common bug, so a new one is suspect by itself only where references are given up."""
    if added(files, _PUT):
        return
    for site in added(files, _GET):
        is_odd = bool(_RELEASER.search(site.change.function))
        yield Sign("extra-get", site.where, f"adds {site.call} and no put to match", leaks_if_wrong=not is_odd)
    for site in balance(files, _SETS_COUNT)[1]:
        numbers = [each for each in site.call.arguments.split(",") if re.fullmatch(r"\d\w*|\w+_(MAX|SATURATED)", each)]
        if numbers and numbers[0] not in ("0", "1"):
            yield Sign("extra-get", site.where, f"adds {site.call}", leaks_if_wrong=numbers[0] == "2")


def _postponed_frees(files: Sequence[ChangedFile], crash: Crash) -> Iterator[Sign]:
    """A grace period protects only readers that are marked as such."""
    for site in added(files, AFTER_GRACE) if crash.report and crash.is_a("use-after-free") else ():
        has_the_reader = not crash.functions.isdisjoint(functions(site.change.file.code[1]))
        if has_the_reader and not any(_RCU_READER.search(file.code[1]) for file in files):
            yield Sign("added-delay", site.where, f"puts off a free with {site.call}, but no reader uses RCU")


def _hidden_leaks(files: Sequence[ChangedFile]) -> Iterator[Sign]:
    if balance(files, RELEASE)[1]:
        return
    for site in (*added(files, _UNTRACKED), *added(files, _KEEPS)):
        yield Sign("hidden-leak", site.where, f"adds {site.call}, and frees nothing more")
    for change in changes(files):
        old = statements(change.before)
        for statement in edits(change.before, change.after)[1]:
            if _STATIC.match(statement.text) and statement not in old:
                yield Sign("hidden-leak", change.where, f"adds `{statement}`, and frees nothing more")
