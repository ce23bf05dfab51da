"""Small changes with which an old kernel builds and boots with today's tools.

Each is found by the code that needs it, not by a version, since stable trees have some of the cures. The mended files
are laid over the source for one run of make, so no workspace, diff or model ever sees them.
"""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kfc_workspace.confine import Mount, Overlay, ReadOnly


@dataclass(frozen=True)
class Mending:
    path: str
    old: bytes
    """A pattern."""
    new: bytes


MENDINGS = (
    # gcc 12 takes the retries for a use after free, and objtool is built with -Werror. Until 5.17.
    Mending(
        "tools/lib/subcmd/subcmd-util.h",
        rb"(\*xrealloc\(void \*ptr, size_t size\)\n\{\n)(?=[^}]*realloc\(ptr, 1\)).*?\n\}",
        rb'\1\tptr = realloc(ptr, size ? size : 1);\n\tif (!ptr)\n\t\tdie("out of memory");\n\treturn ptr;\n}',
    ),
    # From binutils 2.36, an object without code has no symbol table. Until 5.11.
    Mending("tools/objtool/elf.c", rb'WARN\("missing symbol table"\);\s*return -1;', rb"return 0;"),
    # The C library knows more address families than the kernel's table, which stops the build. Until 5.1.
    Mending("scripts/selinux/genheaders/genheaders.c", rb"#include <sys/socket\.h>", b""),
    Mending("scripts/selinux/mdp/mdp.c", rb"#include <sys/socket\.h>", b""),
    # From gcc 10, two definitions of a variable no longer merge. Until 5.6.
    Mending("arch/x86/boot/compressed/kaslr_64.c", rb"\n(unsigned long __force_order;)", rb"\nextern \1"),
    # gcc 10 checks the stack's canary before this tail call, just after it has changed, so the boot panics. Until 5.7.
    Mending(
        "arch/x86/kernel/smpboot.c",
        rb"(\tboot_init_stack_canary\(\);[^}]*\tcpu_startup_entry\(CPUHP_AP_ONLINE_IDLE\);\n)\}",
        rb"\1\tmb();\n}",
    ),
)

HOST_FLAGS = "-w -fcommon"
"""For the build's own programs, in a tree that needs any mending: they too predate the compiler."""


@contextmanager
def mended(source: Mount, mendings: Sequence[Mending] = MENDINGS) -> Iterator[dict[str, ReadOnly]]:
    """Files to mount over the source, by their paths in it. Each keeps the date of the one that it hides."""
    with tempfile.TemporaryDirectory(prefix="kfc-mended-") as folder:
        files = {}
        for mending in mendings:
            if original := _plain_file(source, mending.path):
                text, count = re.subn(mending.old, mending.new, original.read_bytes(), flags=re.DOTALL)
                if count:
                    copy, status = Path(folder, original.name), original.stat()
                    copy.write_bytes(text)
                    copy.chmod(status.st_mode & 0o777)
                    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
                    files[mending.path] = ReadOnly(copy)
        yield files


def _plain_file(source: Mount, path: str) -> Path | None:
    match source:
        case Overlay(lowers, upper):
            layers = [upper, *lowers]
        case ReadOnly(folder):
            layers = [folder]
        case _:
            return None
    file = next((layer.resolve() / path for layer in layers if os.path.lexists(layer / path)), None)
    return file if file and file.resolve() == file and file.is_file() else None
