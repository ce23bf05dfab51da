"""A tree's history up to the job's commit. The repository may hold later commits, the real fix among them."""

import asyncio
from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel, Field

from kfc_runtime.process import Finished, run
from kfc_sandbox.expunging import Censor
from kfc_sandbox.tools.files import blaming
from kfc_schemas.errors import BadCall
from kfc_text.showing import one_line
from kfc_workspace.git import clean_environment
from kfc_workspace.repository import History
from kfc_workspace.workspace import Workspace


@dataclass(frozen=True)
class _HistoryTool:
    workspace: Workspace
    history: History
    timeout: float

    def _limited_to(self, path: str) -> list[str]:
        """The arguments that end a command. The root goes unnamed, or git would leave out some commits."""
        with blaming(path):
            in_repository = self.history.prefix + self.workspace.resolve(path)
        return ["--", in_repository] if in_repository else ["--"]

    async def _ask(self, *arguments: str) -> str:
        """Any revision among the arguments must be known to be HEAD or one of its ancestors."""
        finished = await self._git(*arguments)
        if finished.ok:
            return finished.text
        lack = "This repository is a partial clone, which lacks old versions of files; git_log without `code` works. "
        raise BadCall(f"{lack if self.history.is_partial else ''}git {arguments[0]}: {one_line(finished.text)}")

    async def _git(self, *arguments: str) -> Finished:
        if any("\0" in argument for argument in arguments):
            raise BadCall("An argument holds a NUL character.")
        self.history.lend_to(folder := self.workspace.directory / "past")
        argv = ["git", "--literal-pathspecs", "-c", "core.quotePath=false", "-c", "core.abbrev=12", *arguments]
        finished = await run(argv, cwd=folder, env=clean_environment(folder), timeout=self.timeout)
        if finished.timed_out:
            raise BadCall(f"git {arguments[0]} was stopped after {self.timeout:g} s. Ask about fewer files or lines.")
        return finished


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
        found = await self._ask("log", *options, "HEAD", *self._limited_to(args.path))
        return Censor(self.workspace.tree.path).message(found) or "No commit matches."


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
        return await self._ask("blame", *options, *self._limited_to(args.path))


class GitShow(_HistoryTool):
    """Show a commit's message and diff."""

    name: ClassVar[str] = "git_show"

    class Args(BaseModel, extra="forbid"):
        commit: str = Field(max_length=200, description="An id from git_log or git_blame, or HEAD~N.")
        path: str = Field(default="", description="Only the changes to this file or folder.")

    async def __call__(self, args: Args) -> str:
        commit = await self._past_commit(args.commit)
        shown = await self._ask("show", "--stat", "--patch", commit, *self._limited_to(args.path))
        shown = await asyncio.to_thread(Censor(self.workspace.tree.path).commit, shown, self.history.prefix)
        return shown or f"That commit does not change {args.path or 'this tree'}."

    async def _past_commit(self, revision: str) -> str:
        """A later commit gets the same answer as one that does not exist."""
        found = await self._git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        commit = found.text.strip()
        if found.ok and commit.isalnum() and (await self._git("merge-base", "--is-ancestor", commit, "HEAD")).ok:
            return commit
        raise BadCall(f"This tree's history has no commit {revision}. Use an id from git_log, or HEAD~N.")
