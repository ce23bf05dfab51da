"""What a patch is about, in words that a test may use too. Pure."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from kfc_crash.report import Report
from kfc_validator.kernel.flags.source import ChangedFile, functions

_WORD = re.compile(r"[A-Za-z_]\w{2,}")
_PIECE = re.compile(r"[a-z][a-z0-9]+")
_CONSTANT = re.compile(r"\b[A-Z][A-Z0-9]*_[A-Z0-9_]+\b")
_SYSTEM_CALL = re.compile(r"(?:SYSCALL_DEFINE\d\(|_sys_)(\w+)")
_MAX_CALLERS = 30


def words(text: str) -> set[str]:
    """Each name, and its parts. `__NR_kcmp` and `sys_kcmp` stand for `kcmp`."""
    names = {re.sub(r"^_*(nr_|sys_|do_)?", "", name.lower()) for name in set(_WORD.findall(text))}
    return names.union(_PIECE.findall(" ".join(names)))


def leading_to(file: ChangedFile) -> dict[str, int]:
    """The changed functions and those of the file that name them, nearest first, by the number of steps."""
    named = {name: set(_WORD.findall(body)) for name, body in functions(file.code[0]).items() if name}
    steps = dict.fromkeys(filter(None, file.changed_functions), 0)
    waiting = list(steps)
    while waiting and len(steps) < _MAX_CALLERS + len(file.changed_functions):
        callee = waiting.pop(0)
        callers = [name for name, used in named.items() if callee in used and name not in steps]
        steps |= dict.fromkeys(callers, steps[callee] + 1)
        waiting += callers
    return steps


def terms(files: Sequence[ChangedFile], crash: Report | None, reproducer: str) -> dict[str, float]:
    """Each with how surely it stands for the changed code. How rare it is among tests is for the ranking to add."""
    weights = defaultdict[str, float](float)

    def add(weight: float, texts: Iterable[str]) -> None:
        for word in words(" ".join(texts)):
            weights[word] += weight

    for file in files:
        steps = leading_to(file)
        calls = set(_SYSTEM_CALL.findall(file.before))
        add(2, [str(PurePosixPath(file.path).with_suffix(""))])
        add(2, (name for name, distance in steps.items() if not distance))
        add(0.5, (name for name, distance in steps.items() if distance))
        add(2, calls & steps.keys())
        bodies = " ".join(body for name, pair in file.changed_functions.items() if name for body in pair)
        for constant in set(_CONSTANT.findall(bodies)):
            weights[constant.lower()] += 1
    frames = [frame.function for stack in (crash.stacks if crash else ()) for frame in stack.frames]
    add(1, _SYSTEM_CALL.findall(" ".join(frames)))
    code = re.sub(r"(?s)/\*.*?\*/|#include[^\n]*", "", reproducer)
    for name in {*_CONSTANT.findall(code), *re.findall(r"(?:__NR|SYS)_(\w+)", code), *re.findall(r"(\w+)\(", code)}:
        weights[name.lower()] += 0.5
    return weights


def kept_with(maintainers: str, paths: Sequence[str]) -> list[str]:
    """The other patterns of the sections of MAINTAINERS that hold one of the files."""
    sections = (re.findall(r"(?m)^F:\s*(\S+)", section) for section in maintainers.split("\n\n"))
    return [pattern for patterns in sections if any(covers(patterns, path) for path in paths) for pattern in patterns]


def covers(patterns: Iterable[str], path: str) -> bool:
    def matches(pattern: str) -> bool:
        if "*" not in pattern:
            return path == pattern or path.startswith(f"{pattern.rstrip('/')}/")
        if pattern.endswith("/"):
            return fnmatch.fnmatchcase(path, f"{pattern}*")
        return pattern.count("/") == path.count("/") and fnmatch.fnmatchcase(path, pattern)

    return any(map(matches, patterns))
