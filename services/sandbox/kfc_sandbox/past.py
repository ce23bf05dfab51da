"""A tree's history up to the job's commit. The repository may hold later commits, the real fix among them."""

from dataclasses import dataclass
from pathlib import Path

from kfc_runtime.process import Finished, run
from kfc_schemas.errors import BadCall
from kfc_text.showing import one_line
from kfc_workspace.git import clean_environment
from kfc_workspace.repository import History


@dataclass(frozen=True)
class Past:
    history: History
    folder: Path
    timeout: float

    async def ask(self, *arguments: str) -> str:
        """Any revision among the arguments must have come from `commit`."""
        finished = await self._git(*arguments)
        if not finished.ok and self.history.is_partial:
            lack = "This repository is a partial clone, which lacks old versions of files; git_log without `code` works"
            raise BadCall(f"{lack}. git {arguments[0]}: {one_line(finished.text)}")
        if not finished.ok:
            raise BadCall(f"git {arguments[0]}: {one_line(finished.text)}")
        return finished.text

    async def commit(self, revision: str) -> str:
        """A later commit gets the same answer as one that does not exist."""
        found = await self._git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        commit = found.text.strip()
        if found.ok and commit.isalnum() and (await self._git("merge-base", "--is-ancestor", commit, "HEAD")).ok:
            return commit
        raise BadCall(f"This tree's history has no commit {revision}. Use an id from git_log, or HEAD~N.")

    def path(self, path_in_tree: str) -> str:
        return self.history.prefix + path_in_tree or "."

    async def _git(self, *arguments: str) -> Finished:
        if any("\0" in argument for argument in arguments):
            raise BadCall("An argument holds a NUL character.")
        self.history.lend_to(self.folder)
        argv = ["git", "--literal-pathspecs", "-c", "core.quotePath=false", "-c", "core.abbrev=12", *arguments]
        env = clean_environment(self.folder)
        finished = await run(argv, cwd=self.folder, env=env, timeout=self.timeout)
        if finished.timed_out:
            raise BadCall(f"git {arguments[0]} was stopped after {self.timeout:g} s. Ask about fewer files or lines.")
        return finished
