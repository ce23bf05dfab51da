import asyncio
import os
from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel, Field

from kfc_bus.tools import MAX_OUTPUT_CHARS
from kfc_sandbox.tools.files import TextFile, blaming, numbered, split
from kfc_schemas.errors import BadCall
from kfc_text.showing import readable
from kfc_workspace.workspace import Workspace

_DEFAULT_LINES = 200
_PAGE_CHARS = MAX_OUTPUT_CHARS - 200


@dataclass(frozen=True)
class View:
    """Show lines of a file as NUMBER:TEXT, or list a folder."""

    name: ClassVar[str] = "view"
    workspace: Workspace

    class Args(BaseModel, extra="forbid"):
        path: str = Field(description="Relative to /src.")
        start: int = Field(default=1, ge=1, description="First line.")
        end: int | None = Field(default=None, description=f"Last line. By default, {_DEFAULT_LINES} lines are shown.")

    async def __call__(self, args: Args) -> str:
        with blaming(args.path):
            return await asyncio.to_thread(self._show, args)

    def _show(self, args: Args) -> str:
        try:
            body = TextFile.read(self.workspace, args.path).body
        except IsADirectoryError:
            return readable(os.fsencode("\n".join(self.workspace.names(args.path)))) or "[empty folder]"
        if b"\0" in body[:8000]:
            raise BadCall(f"{args.path} is a binary file of {len(body)} bytes. Use bash, with od or strings.")
        return _page(split(body), args.start, args.end) if body else "[empty file]"


def _page(lines: list[bytes], start: int, end: int | None) -> str:
    """Stops at a whole line, rather than have the middle clipped out."""
    end = start + _DEFAULT_LINES - 1 if end is None else len(lines) if end == -1 else end
    if start > min(end, len(lines)):
        raise BadCall(f"There are no lines from {start} to {end}; the file has {len(lines)}.")
    shown, room = [], _PAGE_CHARS
    for line in numbered(lines, start, end):
        if (room := room - len(line) - 1) < 0:
            break
        shown.append(line)
    if len(shown) < len(lines):
        shown.append(f"[lines {start} to {start + len(shown) - 1} of {len(lines)}]")
    return "\n".join(shown)
