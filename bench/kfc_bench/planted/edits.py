"""Diffs without line numbers, which fit any point release that still has the same text.

`@@ PATH` starts a hunk. Its lines start with a space, `-` or `+`, and an empty line stands for itself.
"""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from kfc_schemas.errors import InfrastructureError


@dataclass(frozen=True)
class Edit:
    origin: str
    path: str
    old: str
    new: str

    def apply(self, source: str) -> str:
        # The newlines make it match whole lines only.
        old, new = f"\n{self.old}", f"\n{self.new}"
        if (count := source.count(old)) != 1:
            raise InfrastructureError(
                f"{self.origin} does not fit this kernel: {self.path} has its text {count} times, not once",
                retryable=False,
            )
        return source.replace(old, new)


def load(file: Path) -> list[Edit]:
    name = f"{file.parent.name}/{file.name}"
    before, *parts = re.split(r"^@@ (\S+)\n", file.read_text(encoding="utf-8"), flags=re.MULTILINE)
    if before or not parts or any(re.search(r"^[^-+ \n]", body, re.MULTILINE) for body in parts[1::2]):
        raise InfrastructureError(f"{name} has a line that belongs to no hunk", retryable=False)
    return [
        Edit(f"hunk {number} of {name}", path, _side(body, without="+"), _side(body, without="-"))
        for number, (path, body) in enumerate(zip(parts[::2], parts[1::2], strict=True), 1)
    ]


def edited(tree: Path, edits: Iterable[Edit]) -> dict[str, str]:
    """The new text of each file that the edits touch. Nothing is written."""
    files: dict[str, str] = {}
    for edit in edits:
        if not (tree / edit.path).is_file():
            raise InfrastructureError(f"{edit.origin} does not fit this kernel: no {edit.path}", retryable=False)
        files[edit.path] = edit.apply(files.get(edit.path) or _read(tree, edit.path))
    return files


def diff(tree: Path, files: Mapping[str, str]) -> bytes:
    lines = []
    for path, text in files.items():
        old, new = (re.findall(r".*\n", each) for each in (_read(tree, path), text))
        lines += [f"diff --git a/{path} b/{path}\n", *difflib.unified_diff(old, new, f"a/{path}", f"b/{path}")]
    return "".join(lines).encode()


def _side(body: str, *, without: str) -> str:
    return "".join(f"{line[1:]}\n" for line in body.splitlines() if not line.startswith(without))


def _read(tree: Path, path: str) -> str:
    return (tree / path).read_text(encoding="utf-8")
