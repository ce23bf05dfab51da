"""The tools of a tree that has history."""

import asyncio
from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel, Field

from kfc_runtime.keys import own_mask
from kfc_sandbox.expunging import Censor
from kfc_sandbox.past import Past
from kfc_sandbox.tools.files import blaming
from kfc_workspace.workspace import Workspace


@dataclass(frozen=True)
class _HistoryTool:
    workspace: Workspace
    past: Past

    @property
    def _censor(self) -> Censor:
        return Censor(self.workspace.tree.path, own_mask())

    def _in_repository(self, path: str) -> str:
        with blaming(path):
            return self.past.path(self.workspace.resolve(path))


class GitLog(_HistoryTool):
    """List the commits that led to this tree, newest first."""

    name: ClassVar[str] = "git_log"

    class Args(BaseModel, extra="forbid"):
        path: str = Field(default="", description="Only commits that change this file or folder.")
        message: str = Field(default="", max_length=1000, description="Only commits whose message holds this text.")
        code: str = Field(default="", max_length=1000, description="Only commits that add or remove this text.")
        limit: int = Field(default=20, ge=1, le=100)

    async def __call__(self, args: Args) -> str:
        options = [f"--max-count={args.limit}", "--format=%h %as %s"]
        options += ["--fixed-strings", "--regexp-ignore-case", f"--grep={args.message}"] if args.message else []
        options += [f"-S{args.code}"] if args.code else []
        path = self._in_repository(args.path)
        found = await self.past.ask("log", *options, "HEAD", "--", *[path] * (path != "."))
        return self._censor.message(found) or "No commit matches."


class GitBlame(_HistoryTool):
    """Show the commit that last changed each line, as for a Fixes tag. Lines are numbered as in view."""

    name: ClassVar[str] = "git_blame"

    class Args(BaseModel, extra="forbid"):
        path: str
        start: int = Field(ge=1, description="First line.")
        end: int = Field(ge=1, description="Last line.")

    async def __call__(self, args: Args) -> str:
        with blaming(args.path):
            current = self.workspace.place(args.path)
        options = ("--root", "--date=short", f"-L{args.start},{args.end}", f"--contents={current}")
        return await self.past.ask("blame", *options, "--", self._in_repository(args.path))


class GitShow(_HistoryTool):
    """Show a commit's message and diff."""

    name: ClassVar[str] = "git_show"

    class Args(BaseModel, extra="forbid"):
        commit: str = Field(max_length=200, description="An id from git_log or git_blame, or HEAD~N.")
        path: str = Field(default="", description="Only the changes to this file or folder.")

    async def __call__(self, args: Args) -> str:
        commit, path = await self.past.commit(args.commit), self._in_repository(args.path)
        shown = await self.past.ask("show", "--stat", "--patch", commit, "--", *[path] * (path != "."))
        shown = await asyncio.to_thread(self._censor.commit, shown, self.past.history.prefix)
        return shown or f"That commit does not change {args.path or 'this tree'}."
