from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from pydantic import BaseModel, Field

from kfc_sandbox.tools.files import TextFile, blaming, numbered, split
from kfc_sandbox.tools.replacing import replace_once
from kfc_schemas.errors import BadCall
from kfc_workspace.threads import in_thread
from kfc_workspace.workspace import Workspace

_CONTEXT_LINES = 3


@dataclass(frozen=True)
class Edit:
    """Replace the one occurrence of `old` in a file with `new`. With an empty `old`, create the file."""

    name: ClassVar[str] = "edit"
    workspace: Workspace

    class Args(BaseModel, extra="forbid"):
        path: str = Field(description="Relative to /src.")
        old: str = Field(default="", description="The exact text, with its tabs and without line numbers.")
        new: str

    async def __call__(self, args: Args) -> str:
        with blaming(args.path):
            report = await in_thread(partial(self._replace if args.old else self._create, args))
            if self.workspace.leaves_out(args.path):
                return f"{report}\nThis file is ignored or named like build output, so it will not be in the patch."
        return report

    def _replace(self, args: Args) -> str:
        if args.old == args.new:
            raise BadCall("`old` and `new` are the same, so nothing would change.")
        file = TextFile.read(self.workspace, args.path)
        body, first, last = replace_once(file.body, file.encoded(args.old), file.encoded(args.new))
        self.workspace.write(args.path, file.stored(body))
        lines = numbered(split(body), first - _CONTEXT_LINES, last + _CONTEXT_LINES)
        return "\n".join([f"Edited {args.path}:", *lines])

    def _create(self, args: Args) -> str:
        try:
            taken = bool(self.workspace.read(args.path))
        except FileNotFoundError:
            taken = False
        if taken:
            raise BadCall(f"{args.path} exists. Give the text to replace as `old`.")
        self.workspace.write(args.path, args.new.encode())
        return f"Created {args.path}."
