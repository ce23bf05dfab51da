"""The lists of dependencies that kbuild leaves beside each object."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from kfc_validator.kernel.build.make import SOURCE

_SOURCE_FILE = re.compile(rf"{SOURCE}/(\S+\.[chS])\b")


def record_of(target: Path) -> Path:
    return target.with_name(f".{target.name}.cmd")


def sources_by_object(output: Path) -> Iterator[tuple[str, set[str]]]:
    """Each object of vmlinux, with the files of the tree that it was compiled from."""
    normal = cache(os.path.normpath)
    for record in output.rglob(".*.o.cmd"):
        user = record.with_name(record.name[1:-4]).relative_to(output)
        if (record.parent / "built-in.a").exists() or user.is_relative_to("lib") or user.parent.name == "lib":
            yield str(user), set(map(normal, _SOURCE_FILE.findall(record.read_text(errors="replace"))))


def all_sources(output: Path) -> bytes:
    return "\n".join(sorted({path for _, read in sources_by_object(output) for path in read})).encode()
