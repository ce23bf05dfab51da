"""Which code a guest ran, from QEMU's log of what it translates. It needs nothing of the config, and outlives a crash.

A restored guest starts with nothing translated, and each block is translated when it first runs. So the log is short,
and costs the run next to nothing; but it has only the first time that each block ran.
"""

import re

from kfc_crash.parser import starts_crash
from kfc_text.showing import readable

MAX_BYTES = 64 << 20

# A block of the kernel's half of the address space, or a byte for the console.
_EVENT = re.compile(
    rb"pc:0x(ffff[0-9a-f]{12})|(?:serial_write write|pl011_write) addr 0x0+ val(?:ue)? 0x0*([0-9a-f]{2})\b"
)


def arguments(file: str, console_event: str) -> list[str]:
    return ["-D", file, "-trace", "translate_block", "-trace", console_event]


def blocks_in(log: bytes) -> tuple[int, ...]:
    """Their addresses, in order, up to where the console began to report a crash."""
    blocks: dict[int, None] = {}
    line, before_line = bytearray(), 0
    for address, byte in (found.groups() for found in _EVENT.finditer(log)):
        if address:
            blocks[int(address, 16)] = None
        elif byte != b"0a":
            before_line = before_line if line else len(blocks)
            line.append(int(byte, 16))
        elif starts_crash(readable(bytes(line)).rstrip("\r")):
            return tuple(blocks)[:before_line]
        else:
            line.clear()
    return tuple(blocks)
