"""Reading the `*** Begin Patch` form, which some models write."""

import os
import re
from collections.abc import Iterator

from kfc_text.diffs import hunk_header
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.mending import unified
from kfc_workspace.mending.sections import Hunk, Section

BEGIN = re.compile(rb"^\*\*\* Begin Patch[ \t\r]*\n", re.MULTILINE)

_END = re.compile(rb"^\*\*\* End Patch", re.MULTILINE)
_FILE = re.compile(rb"^\*\*\* (Add|Delete|Update) File:(.*)\n", re.MULTILINE)
_MOVE = b"*** Move to:"


def sections(text: bytes, actions: list[str]) -> list[Section]:
    found = []
    for block in BEGIN.split(text)[1:]:
        if not (end := _END.search(block)):
            raise PatchDoesNotApply("corrupt patch: `*** End Patch` is missing, so it may be cut short")
        body = block[: end.start()].replace(b"\r\n", b"\n")
        parts = _FILE.split(body)[1:]
        found += list(map(_section, parts[::3], parts[1::3], parts[2::3])) or unified.sections(body, actions)
        actions.append("converted the apply-patch form")
    return found


def _section(kind: bytes, name: bytes, body: bytes) -> Section:
    path = os.fsdecode(name.strip())
    lines = body.rstrip(b"\n").split(b"\n") if body.strip() else []
    if kind == b"Delete":
        return Section(old=path, new=path, kind="delete", hunks=None, is_placed=True)
    if kind == b"Add":
        if not all(line.startswith(b"+") for line in lines if line and not line.startswith((b"@@", b"*** End of"))):
            raise PatchDoesNotApply(f"corrupt patch: a line of the new file {path} does not start with +")
        added = tuple(b"+" + line[1:] + b"\n" for line in lines if line[:1] in (b"+", b""))
        return Section(old=path, new=path, kind="create", hunks=(Hunk(added, 0),), is_placed=True)
    if lines and lines[0].startswith(_MOVE):
        target = os.fsdecode(lines[0].removeprefix(_MOVE).strip())
        return Section(old=path, new=target, kind="rename", hunks=tuple(_hunks(lines[1:], path)), is_placed=True)
    return Section(old=path, new=path, hunks=tuple(_hunks(lines, path)), is_placed=True)


def _hunks(lines: list[bytes], path: str) -> Iterator[Hunk]:
    """Several `@@` lines in a row narrow down one place."""
    anchors: list[bytes] = []
    body: list[bytes] = []
    for line in [*lines, b"@@"]:
        at_end = line.startswith(b"*** End of File")
        if not (line.startswith(b"@@") or at_end):
            if line[:1] not in b" +-":
                raise PatchDoesNotApply(f"corrupt patch: a line of a hunk of {path} starts with no space, + or -")
            body.append(line)
            continue
        while body and not body[-1]:
            body.pop()
        if body:
            yield Hunk(tuple((each or b" ") + b"\n" for each in body), anchors=tuple(anchors), at_end=at_end)
            anchors, body = [], []
        if not (at_end or hunk_header(os.fsdecode(line))) and (anchor := line[2:].strip().removesuffix(b"@@").strip()):
            anchors.append(anchor)
