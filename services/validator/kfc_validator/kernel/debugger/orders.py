"""What the child process is asked, and what it answers."""

import os

import msgspec

from kfc_crash.dumps.values import Question
from kfc_crash.execution import Execution
from kfc_crash.report import Report


class Symbolize(msgspec.Struct, frozen=True, tag=True):
    vmlinux: bytes
    report: Report
    objects: tuple[bytes, ...] | None = None
    """Those that a patch has compiled again. None is the unpatched kernel."""


class Locate(msgspec.Struct, frozen=True, tag=True):
    """Name the code that a reproducer ran."""

    vmlinux: bytes
    blocks: tuple[int, ...]
    usual: tuple[int, ...]


class Ask(msgspec.Struct, frozen=True, tag=True):
    vmlinux: bytes
    dump: bytes
    question: Question


class Mark(msgspec.Struct, frozen=True, tag=True):
    """Find the leaks in a copy of a guest's memory."""

    memory: bytes
    system_map: bytes
    types: bytes


class Answer(msgspec.Struct, frozen=True):
    text: str = ""
    report: Report | None = None
    failed: bool = False
    timed_out: bool = False
    leaked: tuple[tuple[int, ...], ...] = ()
    execution: Execution | None = None


Order = Symbolize | Locate | Ask | Mark


def files_of(order: Order) -> tuple[bytes, ...]:
    match order:
        case Symbolize():
            # A header's change rebuilds more objects than a sandbox can have mounts.
            return (order.vmlinux, os.path.commonpath(order.objects)) if order.objects else (order.vmlinux,)
        case Locate():
            return (order.vmlinux,)
        case Ask():
            return order.vmlinux, order.dump
        case Mark():
            return order.memory, order.system_map, order.types
