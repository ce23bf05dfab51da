"""Committing some files of a user's repository, and leaving the rest of its work and its index as they are."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from kfc_schemas.errors import BadInput
from kfc_text.showing import listed, one_line, readable
from kfc_workspace.files import File
from kfc_workspace.git import Answer, git, users_environment
from kfc_workspace.repository import Repository
from kfc_workspace.scan import Change

_MIDWAY = {
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "rebase-apply": "a rebase or `git am`",
}


@dataclass(frozen=True)
class Committer:
    """The user asked for this commit, so their hooks, filters and signing take part as in any other."""

    repository: Repository
    patch: Sequence[Change]

    async def check(self) -> None:
        """Raises unless a commit of the patch's files would hold nothing but the patch, and drop nothing staged."""
        folder = self.repository.folder
        for mark, what in _MIDWAY.items():
            if (folder / (await self.repository.ask("rev-parse", "--git-path", mark)).line).exists():
                raise BadInput(f"{what} is under way; finish it first")
        states = await self._states()
        mixed = [
            each.path for each in self.patch if each.path in states and not await self._is_all(each, states[each.path])
        ]
        if mixed:
            raise BadInput(f"you have uncommitted work in {listed(mixed)}; commit or stash it, or leave out --commit")

    async def commit(self, message: str, author: str | None, written: Sequence[str]) -> str | None:
        """`written` have just been changed. None if there is nothing to commit. A refusal leaves the index alone."""
        states = await self._states()
        if unseen := [path for path in written if path not in states]:
            raise BadInput(f"git sees no change to {listed(unseen)}, as in a submodule; leave out --commit")
        if not states:
            return None
        untracked = [path for path, state in states.items() if state in ("??", "!!")]
        options = ["--only", "--quiet", "--cleanup=whitespace", "--file=-", *([f"--author={author}"] if author else [])]
        try:
            if untracked:
                await self._git("add", "--force", "--intent-to-add", "--", *untracked)
            await self._git("commit", *options, "--", *states, stdin=message.encode(errors="replace"))
        except BadInput:
            if untracked:
                await self._git("update-index", "--force-remove", "--", *untracked)
            raise
        return await self.repository.resolve("HEAD")

    async def _states(self) -> dict[str, str]:
        """The two letters of `git status`, for those of the patch's files that differ from HEAD."""
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored")
        paths = {change.path for change in self.patch}
        entries = (await self._git("status", *options, "--", *sorted(paths))).names
        states = {entry[3:].removeprefix(self.repository.prefix): entry[:2] for entry in entries}
        return {path: state for path, state in states.items() if path in paths}

    async def _is_all(self, change: Change, state: str) -> bool:
        """Whether the file's uncommitted change is the patch's, as after `kfcctl check`."""
        committed = await self.repository.ask("cat-file", "--filters", f"HEAD:{self.repository.prefix}{change.path}")
        before = committed.output if committed.ok else None
        is_staged_apart = state[0] not in " ?!" and state[1] != " "
        now = await asyncio.to_thread(File.load, self.repository.folder / change.path)
        return before == (change.old and change.old.data) and now == change.new and not is_staged_apart

    async def _git(self, verb: str, *arguments: str, stdin: bytes = b"") -> Answer:
        # Hooks would inherit `--literal-pathspecs`, and their own patterns would match nothing.
        split = arguments.index("--") + 1
        magic = "" if verb == "update-index" else ":(literal)"
        words = [*arguments[:split], *(magic + path for path in arguments[split:])]
        answer = await git(verb, *words, cwd=self.repository.folder, env=users_environment(), stdin=stdin)
        if not answer.ok:
            cause = answer.reason or one_line(readable(answer.output)) or "a hook refused"
            raise BadInput(f"`git {verb}` failed: {cause}")
        return answer
