"""Reading patches as people save them."""

import gzip
import io
import re
import zlib

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

from kfc_schemas.errors import KfcError
from kfc_schemas.sizes import MAX_UNPACKED_PATCH_BYTES
from kfc_text.decoding import as_utf8
from kfc_text.diffs import NO_FILE, unquote
from kfc_text.showing import one_line

_CRLF_HEADER = re.compile(rb"^(diff --git |@@ -\d|--- .*\n\+\+\+ .*\n@@).*\r$", re.MULTILINE)
_NAMES = re.compile(rb'^--- "?([^\t\n]*).*\n\+\+\+ "?([^\t\n]*)|^diff --git "?(\S+) "?(\S+)$', re.MULTILINE)


class PatchDoesNotApply(KfcError):
    """The message says why."""


def as_text(diff: bytes) -> bytes:
    """Unpacked, not in UTF-16, and with the line ends that it had before it was saved. Empty for an empty patch."""
    try:
        diff = as_utf8(_unpacked(diff))
    except UnicodeError:
        raise PatchDoesNotApply("the patch starts as UTF-16 text but does not go on as such") from None
    if not diff.strip():
        return b""
    if b"\n" not in diff:
        diff = diff.replace(b"\r", b"\n")
    diff = diff if diff.endswith(b"\n") else diff + b"\n"
    # That hides whether the files that it patches have CRLF too, which only they can tell.
    return diff.replace(b"\r\n", b"\n") if _CRLF_HEADER.search(diff) else diff


def _likely_strip(reading: bytes) -> int:
    """Whether names start with a folder that is not part of the tree, as `a/` and `b/` or `old/` and `new/` are."""
    names = _NAMES.search(reading)
    if names is None:
        return 1
    paths = [name for name in names.groups() if name and name.strip() != NO_FILE.encode()]
    tops = {path.partition(b"/")[0] for path in paths}
    if not all(b"/" in path for path in paths):
        return 0
    return int(len(tops) > 1 or tops <= {b"a", b"b"})


def changes(diff: bytes) -> PatchSet:
    """The files and hunks of a patch. Each file's `path` is relative to the tree.

    For a patch that git did not write, that path is a guess; `Workspace.diff()` gives a form that needs none.
    """
    reading = as_text(diff)
    strip = _likely_strip(reading)
    try:
        files = PatchSet(reading.decode(errors="backslashreplace"))
    except UnidiffParseError as error:
        raise PatchDoesNotApply(f"corrupt patch: {one_line(str(error))}") from None
    for file in files:
        old, new = (_tree_path(name, strip) for name in (file.source_file, file.target_file))
        if old and new and not re.search(r"^(rename|copy) from ", str(file.patch_info), re.MULTILINE):
            # As in git: `x.c.orig` and `x.c`, or `x.c` and `x.c.new`, are one file.
            old = new = old if new.startswith(old) else new
        file.source_file = f"a/{old}" if old else NO_FILE
        file.target_file = f"b/{new}" if new else NO_FILE
    return files


def _tree_path(name: str, strip: int) -> str | None:
    if name == NO_FILE:
        return None
    path = unquote(name).split("/", strip)[-1].removeprefix("./")
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _unpacked(data: bytes) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_UNPACKED_PATCH_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise PatchDoesNotApply(f"the patch's gzip data is damaged: {error}") from None
    if len(data) > MAX_UNPACKED_PATCH_BYTES:
        raise PatchDoesNotApply(f"the patch unpacks to more than {MAX_UNPACKED_PATCH_BYTES >> 20} MiB")
    return data
