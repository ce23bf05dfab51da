"""Reading a user's git repository without changing it."""

import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kfc_schemas.errors import BadInput
from kfc_text.diffs import unquote
from kfc_workspace.git import READ_ONLY, Answer, Git, clean_environment, create_git_dir, git, quote, users_environment

SHA256_DIGITS = 64


@dataclass(frozen=True)
class History:
    """Where the commits behind a snapshot are. They stay in the repository that the snapshot came from."""

    commit: str
    objects: tuple[Path, ...]
    """The repository's object folder, then those that it borrows from."""
    prefix: str
    """The tree's place in the repository: empty, or a path that ends in a slash."""
    shallow: bytes
    """The commits at which a shallow clone ends, as git lists them."""

    @property
    def is_partial(self) -> bool:
        """Such a clone has left old versions of files on its server."""
        return any(any(folder.glob("pack/*.promisor")) for folder in self.objects)

    def lend_to(self, git_dir: Path) -> Git:
        """Git in a new repository at the commit, which has these objects but none of the user's refs or settings."""
        create_git_dir(git_dir)
        if len(self.commit) == SHA256_DIGITS and not (git_dir / "config").exists():
            (git_dir / "config").write_text(
                "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
            )
        if self.shallow:
            (git_dir / "shallow").write_bytes(self.shallow)
        (git_dir / "objects/info/alternates").write_bytes(b"".join(quote(str(place)) + b"\n" for place in self.objects))
        (git_dir / "HEAD").write_text(f"{self.commit}\n")
        return partial(git, cwd=git_dir, env=clean_environment(git_dir))


@dataclass(frozen=True)
class Repository:
    folder: Path
    common_dir: Path
    prefix: str
    has_working_files: bool

    @classmethod
    async def around(cls, folder: Path) -> "Repository | None":
        questions = ("--is-inside-work-tree", "--path-format=absolute", "--git-common-dir", "--show-prefix")
        answer = await git(*READ_ONLY, "rev-parse", *questions, cwd=folder, env=users_environment())
        if not answer.ok:
            if "not a git repository" in answer.errors:
                return None
            raise BadInput(f"git cannot read {folder}: {answer.reason}")
        inside, common_dir, prefix = [*answer.line.split("\n"), ""][:3]
        return cls(folder, Path(common_dir), prefix, inside == "true")

    async def ask(self, *arguments: str) -> Answer:
        return await git(*READ_ONLY, *arguments, cwd=self.folder, env=users_environment())

    async def names(self, *arguments: str) -> list[str]:
        answer = await self.ask(*arguments)
        if not answer.ok:
            raise BadInput(f"git cannot read {self.folder}: {answer.reason}")
        return answer.names

    async def entries(self, commit: str, *options: str) -> dict[str, str]:
        """Each path that the commit has in this folder, with its mode, type and id as git lists them."""
        listed = await self.names("ls-tree", "-r", "-z", "--full-tree", *options, f"{commit}:{self.prefix}")
        return {path: mark for mark, _, path in (entry.partition("\t") for entry in listed)}

    async def resolve(self, revision: str) -> str | None:
        """The full id of a commit that holds this folder."""
        commit = await self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        if not commit.ok or not commit.line.isalnum():
            return None
        if self.prefix and not (await self.ask("cat-file", "-e", f"{commit.line}:{self.prefix}")).ok:
            return None
        return commit.line

    async def without_filters(self) -> list[str]:
        """Options for a command that would start the programs that convert files, such as LFS."""
        keys = (await self.ask("config", "-z", "--name-only", "--get-regexp", r"^filter\.")).names
        return [part for key in keys for part in ("-c", f"{key}={'false' if key.endswith('.required') else ''}")]

    async def with_submodules(self, commit: str, folder: str = "") -> AsyncIterator[tuple[str, "Repository", str]]:
        """This repository and each submodule that is checked out, with its place in the tree and its commit."""
        yield folder, self, commit
        if not self.has_working_files:
            return
        for path, mark in (await self.entries(commit, "-d")).items():
            place = self.folder / path
            if not mark.startswith("160000") or os.path.realpath(place) != str(place) or not (place / ".git").exists():
                continue
            if (inner := await Repository.around(place)) and not inner.prefix:
                if not await inner.resolve(wanted := mark.split()[2]):
                    raise BadInput(f"the submodule {place} lacks its commit {wanted:.12}; run `git fetch` there")
                async for found in inner.with_submodules(wanted, f"{folder}{path}/"):
                    yield found

    async def history(self, commit: str) -> History | None:
        if await self.resolve(commit) is None:
            return None
        objects = self.common_dir / "objects"
        borrowed = []
        if (objects / "info/alternates").exists():
            report = os.fsdecode((await self.ask("count-objects", "-v")).output).split("\n")
            borrowed = [Path(unquote(line.split(": ", 1)[1])) for line in report if line.startswith("alternate: ")]
        shallow = self.common_dir / "shallow"
        return History(commit, (objects, *borrowed), self.prefix, shallow.read_bytes() if shallow.exists() else b"")
