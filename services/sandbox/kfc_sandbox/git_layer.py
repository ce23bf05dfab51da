"""A `.git` folder for commands. It is a copy, since a command could read any object of the user's repository."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from kfc_runtime.locks import locked
from kfc_sandbox.expunging import Censor, replace_secrets
from kfc_workspace.confine import Overlay
from kfc_workspace.git import clean_environment, git
from kfc_workspace.repository import History
from kfc_workspace.threads import scratch_in
from kfc_workspace.trees import Tree

MAX_COMMITS = 2000
"""All of Linux's history would take minutes and gigabytes to copy."""

# An overlay changes inode numbers, and git must not take that for a change to every file.
_CONFIG = """\
[core]
checkStat = minimal
trustctime = false
[gc]
auto = 0
[user]
name = KFC
email = kfc@localhost
"""


@dataclass(frozen=True)
class GitLayer:
    tree: Tree
    history: History
    cache: Path

    @property
    def folder(self) -> Path:
        return self.cache / f"{self.tree.id}-{self.history.commit}-screened{self._censor.own.id}"

    @cached_property
    def _censor(self) -> Censor:
        return Censor(self.tree.path)

    @property
    def caveats(self) -> list[str]:
        """For the model, once the layer is made."""
        notes = []
        if (self.folder / ".git/cut-short").exists():
            notes.append("[git has only recent history here; git_log, git_blame and git_show have all of it]")
        if self.history != self.tree.history:
            notes.append("[HEAD is older than these files, so git diff shows more than your changes; restore nothing]")
        return notes

    async def added_to(self, source: Overlay) -> Overlay | None:
        """Makes the layer. None if the tree is only part of its repository, or git cannot copy that."""
        if self.history.prefix:
            return None
        async with locked(self.folder.with_suffix(".lock")):
            if not self.folder.is_dir():
                async with scratch_in(self.cache / "scratch") as scratch:
                    if await self._copy(scratch / "layer/.git"):
                        (scratch / "layer").rename(self.folder)
        return replace(source, lowers=(self.folder, *source.lowers)) if self.folder.is_dir() else None

    async def _copy(self, git_dir: Path) -> bool:
        ask = partial(git, cwd=self.tree.path, env=clean_environment(git_dir))
        self.history.lend_to(git_dir)
        with (git_dir / "config").open("a") as config:
            config.write(_CONFIG)
        listing = await ask("rev-list", "--parents", f"--max-count={MAX_COMMITS}", "HEAD", "--")
        parents = {commit: set(rest) for commit, *rest in map(bytes.split, listing.output.splitlines())}
        if cut := [commit + b"\n" for commit in parents if not parents[commit] <= parents.keys()]:
            (git_dir / "shallow").write_bytes(self.history.shallow + b"".join(cut))
            (git_dir / "cut-short").touch()
        objects = await ask("rev-list", "--objects", "--missing=allow-any", "HEAD", "--")
        if not (listing.ok and objects.ok and (await ask("read-tree", "HEAD")).ok):
            return False
        if not (await ask("update-index", "-q", "--refresh")).ok:
            return False
        lines = objects.output.split(b"\n")[:-1]
        replaced = await replace_secrets(ask, git_dir, lines, self._censor)
        kept = b"".join(line + b"\n" for line in lines if line.partition(b" ")[0] not in replaced)
        (git_dir / "objects/pack").mkdir()
        options = ("--quiet", "--window=0", "--compression=1")
        packed = await ask("pack-objects", *options, git_dir / "objects/pack/pack", stdin=kept)
        (git_dir / "objects/info/alternates").unlink()
        return packed.ok
