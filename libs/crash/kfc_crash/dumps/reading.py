"""Reading tasks, stacks and the log from a dump.

A crashed kernel's memory may hold anything, and drgn reports what it cannot follow under many exception types, a
plain `Exception` among them. So each part is read on its own, and says why if it fails.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import drgn
from drgn.helpers.linux.cpumask import for_each_possible_cpu
from drgn.helpers.linux.percpu import per_cpu
from drgn.helpers.linux.pid import find_task, for_each_task
from drgn.helpers.linux.printk import get_printk_records
from drgn.helpers.linux.sched import cpu_curr, task_cpu, task_state_to_char

from kfc_crash.dumps.opening import open_program
from kfc_crash.dumps.values import OPTIMIZED_OUT, LiveFrame, Overview, Task
from kfc_crash.dwarf import in_tree, tree_root
from kfc_crash.parser import parse
from kfc_crash.vmlinux import Vmlinux
from kfc_schemas.errors import BadInput
from kfc_text.showing import one_line, readable

_MAX_FRAMES = 200
_MAX_VALUE_CHARS = 200
_MAX_INLINE_BYTES = 256
_NO_CPU = -1
_DECIMAL_ADDRESS = re.compile(r"\b1844\d{16}\b")
# A string literal has no symbol, so drgn names whichever comes before it.
_BEFORE_STRING = re.compile(r'[\w.]+\+0x[0-9a-f]+ = (?=0x[0-9a-f]+ = ")')


class Dump:
    def __init__(self, path: Path, vmlinux: Vmlinux) -> None:
        self.program = open_program(path, vmlinux)
        self._root = tree_root(self.program)

    def overview(self) -> Overview:
        crashed = self.crashed
        others = [task for task in self.running() if crashed is None or task != crashed]
        return Overview(
            release=readable(self.program["UTS_RELEASE"].string_()),
            dmesg=self.dmesg(),
            crashed=None if crashed is None else self.describe(crashed, variables=True),
            other_cpus=tuple(self.describe(task) for task in others),
        )

    def dmesg(self) -> str:
        """As a console shows it, with the caller ids that keep interleaved reports apart."""
        try:
            records = get_printk_records(self.program)
        except Exception as error:
            raise BadInput(f"the kernel's log cannot be read from the dump ({_why(error)})") from None
        lines = []
        for record in records:
            seconds, nanoseconds = divmod(record.timestamp, 10**9)
            prefix = f"[{seconds:5}.{nanoseconds // 1000:06}]"
            if record.caller_tid is not None:
                prefix += f"[{f'T{record.caller_tid}':>6}]"
            elif record.caller_cpu is not None:
                prefix += f"[{f'C{record.caller_cpu}':>6}]"
            lines += [f"{prefix} {line}\n" for line in readable(record.text).split("\n")]
        return "".join(lines)

    @cached_property
    def crashed(self) -> drgn.Object | None:
        with suppress(Exception):
            if "panic_cpu" not in self.program or self.program["panic_cpu"].counter != _NO_CPU:
                return self.program.crashed_thread().object
        return None

    def running(self) -> Iterator[drgn.Object]:
        """A panic takes the other CPUs offline, so those that never started are told by their having run nothing."""
        for cpu in for_each_possible_cpu(self.program):
            with suppress(Exception):
                task = cpu_curr(self.program, cpu).read_()
                if task and (task.pid or self._has_run(cpu)):
                    yield task

    def task(self, pid: int) -> drgn.Object | None:
        task = find_task(self.program, pid)
        return task if task else None

    def tasks(self) -> Iterator[str]:
        for task in for_each_task(self.program):
            yield f"{task.pid.value_():>7} {task_state_to_char(task)} {readable(task.comm.string_())}"

    def frames(self, task: drgn.Object) -> list[drgn.StackFrame]:
        """Those in the kernel. Where the compiler has split a function, its two frames count as one."""
        kept: list[drgn.StackFrame] = []
        for frame in self.program.stack_trace(task):
            if not (kept and kept[-1].is_inline and kept[-1].name == frame.name):
                kept.append(frame)
        while len(kept) > 1 and kept[-1].name.startswith(("0x", "?")):
            kept.pop()
        return kept[:_MAX_FRAMES]

    def describe(self, task: drgn.Object, *, variables: bool = False) -> Task:
        identity = (task.pid.value_(), readable(task.comm.string_()), task_cpu(task))
        try:
            frames = tuple(self.live(frame, variables=variables) for frame in self.frames(task))
        except Exception as error:
            return Task(*identity, problem=f"its stack cannot be unwound ({_why(error)})")
        has_crashed = self.crashed is not None and task == self.crashed
        return Task(*identity, frames, crash_frame=self._crash_frame(frames) if has_crashed else None)

    def _crash_frame(self, frames: tuple[LiveFrame, ...]) -> int | None:
        """The log may hold older reports, so the last one that fits the stack counts."""
        functions = [frame.function for frame in frames]
        with suppress(BadInput):
            named = [report.function for report in parse(self.dmesg())]
            return next((functions.index(name) for name in reversed(named) if name in functions), None)
        return None

    def live(self, frame: drgn.StackFrame, *, variables: bool) -> LiveFrame:
        file = line = None
        with suppress(LookupError):
            source = frame.source()
            file, line = in_tree(source.filename, self._root) or None, source.line or None
        values = {name: _value(frame, name) for name in frame.locals()} if variables else {}
        arguments = {name: values.pop(name) for name in _parameters(frame) if name in values} if values else {}
        return LiveFrame(frame.name.partition("+0x")[0], file, line, frame.is_inline, arguments, values)

    def _has_run(self, cpu: int) -> bool:
        return bool(per_cpu(self.program["runqueues"], cpu).nr_switches)


def as_text(value: drgn.Object) -> str:
    """The kernel keeps many addresses in integers. They are shown in hex, as reports show them."""
    text: str = value.format_(dereference=False, member_type_names=False, columns=120)
    return _BEFORE_STRING.sub("", _DECIMAL_ADDRESS.sub(lambda found: hex(int(found[0])), text))


def _parameters(frame: drgn.StackFrame) -> list[str]:
    with suppress(Exception):
        return [each.name for each in frame[frame.name].type_.parameters if each.name]
    return []


def _value(frame: drgn.StackFrame, name: str) -> str:
    try:
        value = frame[name]
        if value.absent_:
            return OPTIMIZED_OUT
        if drgn.sizeof(value) > _MAX_INLINE_BYTES:
            return f"({value.type_.type_name()}){{...}}"
        return one_line(as_text(value), _MAX_VALUE_CHARS)
    except Exception as error:
        return f"<unreadable: {_why(error)}>"


def _why(error: Exception) -> str:
    return one_line(str(error), 120)
