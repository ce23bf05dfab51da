"""Making one file of a C program and the headers that lie beside it, since a job is built elsewhere."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from kfc_schemas.errors import BadInput
from kfc_schemas.sizes import MAX_FILE_BYTES
from kfc_text.decoding import split_mark

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*"([^"\n\0]+)".*$', re.MULTILINE)
_ONCE = re.compile(rb"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


def with_local_headers(program: Path, read: Callable[[Path], bytes]) -> bytes:
    """The program is not trusted and the model will read it, so only C files in its folder and below are taken."""
    folder = program.resolve().parent
    once: set[Path] = set()
    room = MAX_FILE_BYTES

    def inlined(text: bytes, within: tuple[Path, ...]) -> bytes:
        def header(found: re.Match[bytes]) -> bytes:
            nonlocal room
            path = (within[-1].parent / os.fsdecode(found[1])).resolve()
            if not (path.is_relative_to(folder) and path.suffix in (".h", ".c", ".inc") and path.is_file()):
                return found[0]
            if path in within or path in once or not path.stat().st_size:
                return b""
            data, _ = split_mark(read(path))
            if (room := room - len(data)) < 0:
                raise BadInput(f"{program} and its headers are larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
            once.update([path] if _ONCE.search(data) else [])
            after = text.count(b"\n", 0, found.start()) + 2
            name = os.fsencode(within[-1].name)
            return b'#line 1 "%s"\n%s\n#line %d "%s"' % (found[1], inlined(data, (*within, path)), after, name)

        return _INCLUDE.sub(header, text)

    source = read(program)
    return source if source.startswith((b"\x7fELF", b"#!")) else inlined(source, (program.resolve(),))
