"""The child process. It reads an order from the file that it is given, and replaces it with the answer."""

import os
import sys
from pathlib import Path

import msgspec

from kfc_crash.dwarf import Binary
from kfc_crash.symbols import Symbolizer
from kfc_crash.vmlinux import Vmlinux
from kfc_schemas.errors import BadCall, BadInput
from kfc_validator.kernel.debugger.marking import Unreadable, unreferenced
from kfc_validator.kernel.debugger.orders import Answer, Ask, Locate, Mark, Order


def carry_out(order: Order) -> Answer:
    if isinstance(order, Mark):
        leaked = unreferenced(_path(order.memory), _path(order.system_map), _path(order.types))
        return Answer(leaked=tuple(map(tuple, leaked)))
    if isinstance(order, Locate):
        return Answer(execution=Binary(_path(order.vmlinux)).execution(order.blocks, order.usual))
    vmlinux = Vmlinux.read(_path(order.vmlinux))
    if isinstance(order, Ask):
        from kfc_crash.dumps.questions import answer
        from kfc_crash.dumps.reading import Dump

        return Answer(answer(Dump(_path(order.dump), vmlinux), order.question))
    symbolizer = Symbolizer(vmlinux)
    if order.objects is None:
        return Answer(report=symbolizer.symbolize(order.report).report)
    return Answer(report=symbolizer.symbolize_rebuilt(order.report, [_path(each) for each in order.objects]))


def main(file: Path) -> None:
    try:
        answer = carry_out(msgspec.msgpack.decode(file.read_bytes(), type=Order))
    except (BadCall, Unreadable) as mistake:
        answer = Answer(str(mistake), failed=True)
    except BadInput as error:
        answer = Answer(f"Cannot read it: {error}.", failed=True)
    file.write_bytes(msgspec.msgpack.encode(answer))


def _path(name: bytes) -> Path:
    return Path(os.fsdecode(name))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
