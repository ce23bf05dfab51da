import re
from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel

from kfc_bus.tools import Output
from kfc_sandbox.backends import Backend
from kfc_sandbox.git_layer import GitLayer
from kfc_schemas.errors import BadCall
from kfc_workspace.confine import Overlay
from kfc_workspace.workspace import Workspace

# Linux takes no single argument of 128 KiB or more.
_MAX_COMMAND_BYTES = 130_000


@dataclass(frozen=True)
class Bash:
    """Run a bash command in /src, with no network and no input.

    Each call is a new shell: only changes to files under /src last. /tmp, variables and background jobs do not.
    """

    name: ClassVar[str] = "bash"
    workspace: Workspace
    backend: Backend
    timeout: float
    git_layer: GitLayer | None

    class Args(BaseModel, extra="forbid"):
        command: str

    async def __call__(self, args: Args) -> Output:
        if "\0" in args.command:
            raise BadCall(r"A command cannot hold a NUL character. Write it as printf '\0'.")
        if len(args.command.encode()) > _MAX_COMMAND_BYTES:
            raise BadCall(f"A command can hold {_MAX_COMMAND_BYTES} bytes at most. Split it, or use edit.")
        source, notes = await self._source_for(args.command)
        finished = await self.backend.run(args.command, source, self.timeout)
        if finished.timed_out:
            notes.append(f"[stopped at the time limit of {self.timeout:g} s]")
        elif finished.status:
            notes.append(f"[exit status {finished.status}]")
        text = "\n".join(filter(None, [finished.text.removesuffix("\n"), *notes])) if notes else finished.text
        return Output(text or "[no output]", error=not finished.ok, timed_out=finished.timed_out)

    async def _source_for(self, command: str) -> tuple[Overlay, list[str]]:
        """Only a command that names git pays for a `.git` folder."""
        source, layer = self.workspace.overlay, self.git_layer
        if layer is None or not re.search(r"\bgit\b", command):
            return source, []
        if with_git := await layer.added_to(source):
            return with_git, layer.caveats
        return source, ["[git has no history here; use git_log, git_blame and git_show]"]
