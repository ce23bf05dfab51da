"""Direct calls, from GNU cflow. One process reads the bodies of many files, each as a function of its own."""

import contextlib
import os
import re
import resource
import subprocess
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from kfc_runtime.process import require_program
from kfc_schemas.errors import InfrastructureError
from kfc_trace.outline import KEYWORDS, PASTED, Body

Calls = list[tuple[str, int]]
"""Names and lines."""

_ROW = re.compile(r"\n([^ \n]++)   /dev/stdin:([^\n]++)")
_CALL = re.compile(r"(?<![\w.])(?<!->)([A-Za-z_]\w*+)\s*\(", re.ASCII)
_BEFORE_A_NAME = " \t(!*"
_NOT_C = bytes.maketrans(bytes(range(128, 256)) + b"\0\\\"'#", b" " * 133)
# No ~/.cflowrc may change the listing.
_ENVIRONMENT = {"CFLOWRC": "", "LC_ALL": "C"}
_MAX_MEMORY = 1 << 30
# About a tenth of its usual speed.
_BYTES_PER_CPU_SECOND = 500_000
_STALL_FACTOR = 30


def direct_calls(bodies: Sequence[Body]) -> list[Calls]:
    """If cflow crashes or hangs, the bodies are halved until the one at fault is alone. A pattern reads that one."""
    if not bodies:
        return []
    functions = [_as_function(number, body.text) for number, body in enumerate(bodies)]
    program = "".join(functions)
    listing = _cross_reference(program)
    if listing is not None:
        return _calls_in(listing, program, functions, bodies)
    if _cross_reference("f(){g();}\n") is None:
        raise InfrastructureError("cflow fails even on a one-line program; reinstall it", retryable=False)
    if len(bodies) > 1:
        middle = len(bodies) // 2
        return direct_calls(bodies[:middle]) + direct_calls(bodies[middle:])
    lines = enumerate(bodies[0].text.split("\n"), bodies[0].line)
    return [[(name, number) for number, line in lines for name in _CALL.findall(line) if _is_name(name)]]


def _as_function(number: int, text: str) -> str:
    """Spare braces on both sides keep an unbalanced body from running into the next."""
    excess = text.count("{") - text.count("}")
    unclosed = text.count("(") - text.count(")")
    return f"KFC_{number}(){{{'{' * -excess}{text}{')' * unclosed};{'}' * excess}}}\n"


def _cross_reference(program: str) -> str | None:
    # cflow would take `for (int i = f(); ...` for a cast, and a typedef would last into other files' bodies.
    program = program.replace("for (", "for (;").replace("for(", "for(;").replace("typedef", "")
    seconds = 1 + len(program) // _BYTES_PER_CPU_SECOND
    argv = [require_program("cflow"), "--xref", "--include=_s", "/dev/stdin"]
    # Files in memory, since a pipe would cost a system call and a task switch for every few kilobytes.
    with open(os.memfd_create("program"), "w+b") as given, open(os.memfd_create("listing"), "w+b") as listing:
        given.write(program.encode("latin-1").translate(_NOT_C))
        given.seek(0)
        with subprocess.Popen(argv, stdin=given, stdout=listing, stderr=subprocess.PIPE, env=_ENVIRONMENT) as process:
            try:
                _limit(process.pid, seconds)
                process.communicate(timeout=seconds * _STALL_FACTOR)
            except subprocess.TimeoutExpired:
                return None
            finally:
                process.kill()
        listing.seek(0)
        return listing.read().decode("latin-1") if process.returncode == 0 else None


def _limit(pid: int, seconds: int) -> None:
    limits = {resource.RLIMIT_CPU: seconds, resource.RLIMIT_AS: _MAX_MEMORY, resource.RLIMIT_CORE: 0}
    for kind, limit in limits.items():
        # It may have ended already, or have a lower limit.
        with contextlib.suppress(ProcessLookupError, PermissionError, ValueError):
            resource.prlimit(pid, kind, (limit, limit))


def _calls_in(listing: str, program: str, functions: list[str], bodies: Sequence[Body]) -> list[Calls]:
    lines = ["", *program.split("\n"), ""]
    starts = list(accumulate([function.count("\n") for function in functions], initial=1))
    shifts = [body.line - start for body, start in zip(bodies, starts, strict=False)]
    calls: list[Calls] = [[] for _ in bodies]
    previous = opening = ""
    for name, digits in _ROW.findall(f"\n{listing}"):
        if name != previous:
            previous, opening = name, f"{name}(" if _is_name(name) else ""
        number = int(digits)
        if not opening:
            continue
        # The listing also has mere mentions of a name that is called elsewhere, as in `get_state(state)`.
        line = lines[number]
        at = line.find(opening)
        if (at > 0 and line[at - 1] in _BEFORE_A_NAME) or name in _CALL.findall(f"{line} {lines[number + 1]}"):
            index = bisect_right(starts, number) - 1
            calls[index].append((name, number + shifts[index]))
    return calls


def _is_name(name: str) -> bool:
    return name not in KEYWORDS and PASTED not in name
