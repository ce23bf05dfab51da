"""The memory that a sandbox takes.

A cgroup needs rights that a user or container may lack. A limit on address space would stop sanitizers, Go and Java,
which reserve terabytes and use little of it. So the memory in use is measured from outside.
"""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

_OWN = re.compile(rb"(?m)^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)")
_SHARE = re.compile(rb"(?m)^(?:Pss_Anon|Pss_Shmem|SwapPss):\s*(\d+)")


def exceeds(first_process: int, in_memory: Iterable[str], limit: int) -> bool:
    """`in_memory` are the sandbox's folders whose files take memory."""
    root = f"/proc/{first_process}/root"
    try:
        processes = [f"{root}/proc/{name}" for name in os.listdir(f"{root}/proc") if name.isdigit()]
    except OSError:
        return False
    room = limit - sum(_used(root + place) for place in in_memory)
    rough = {process: _bytes(f"{process}/status", _OWN) for process in processes}
    # That counts a page again for each fork that shares it. The exact figure is slow to get.
    return sum(rough.values()) > room and sum(_exact(*each) for each in rough.items()) > room


def _exact(process: str, rough: int) -> int:
    return _bytes(f"{process}/smaps_rollup", _SHARE) or (rough and _bytes(f"{process}/status", _OWN))


def _bytes(file: str, fields: re.Pattern[bytes]) -> int:
    with contextlib.suppress(OSError):
        return sum(map(int, fields.findall(Path(file).read_bytes()))) << 10
    return 0


def _used(folder: str) -> int:
    with contextlib.suppress(OSError):
        status = os.statvfs(folder)
        return (status.f_blocks - status.f_bfree) * status.f_frsize
    return 0
