"""Reading the commits behind a snapshot, and reverting one, without a checkout."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from kfc_runtime.keys import own_mask
from kfc_schemas.bisection import Amendment, Commit
from kfc_schemas.errors import BadInput
from kfc_text.diffs import unquote
from kfc_text.showing import one_line, readable
from kfc_workspace import credentials
from kfc_workspace.files import File, Mode
from kfc_workspace.git import Answer
from kfc_workspace.repository import History, Repository

Keeps = Callable[[str], bool]
"""Whether a path is to be left as it is."""

_SUBMODULE = "160000"
_PROSE = re.compile(r"(?i)\.(?:md|rst|adoc)$|^(?:Documentation/|(?:changes|changelog|news|history|maintainers)[^/]*$)")
_MAX_OBSTACLES = 50


class Commits:
    """Paths are the snapshot's. What it writes goes to `git_dir`, and never to the user's repository."""

    def __init__(self, history: History, git_dir: Path) -> None:
        self.history = history
        self._lent = history.lend_to(git_dir)
        self.repository = Repository(git_dir, git_dir, history.prefix, has_working_files=False)
        (git_dir / "info").mkdir(exist_ok=True)
        # Or a hunk's heading may name a label, and not its function.
        (git_dir / "info/attributes").write_text("*.[ch] diff=cpp\n")

    async def between(self, good: Sequence[str], bad: str) -> dict[str, list[str]]:
        """The parents of each commit that `bad` has and none of `good` has."""
        listing = await self._git("rev-list", "--parents", "--stdin", stdin=await self._range(good, bad))
        return {commit: parents for commit, *parents in map(str.split, listing.line.splitlines())}

    async def touching(self, good: Sequence[str], bad: str, paths: Collection[str]) -> dict[str, dict[str, set[str]]]:
        """For each path, the commits that change it, with the words in their changed lines and hunks' headings."""
        found: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        if not paths:
            return found
        options = ("--format=%x00%H", "--patch", "--unified=0", "--no-merges", "--no-renames", "--full-history")
        named = (self.history.prefix + path for path in paths)
        log = await self._git("log", *options, "--stdin", "--", *named, stdin=await self._range(good, bad))
        for entry in readable(log.output.replace(b"\0", b"\ncommit ")).split("\ncommit ")[1:]:
            commit, *files = entry.split("\ndiff --git ")
            for text in files:
                if name := re.search(r'(?m)^\+\+\+ ("b/.+"|b/[^\t\n]+)', text):
                    path = unquote(name[1]).removeprefix(f"b/{self.history.prefix}")
                    found[path][commit.strip()].update(re.findall(r"\w+", text[name.end() :]))
        return found

    async def described(self, commit: str) -> Commit:
        shown = await self._git("show", "--no-patch", "--format=%H%n%cI%n%s", commit, "--")
        identity, date, subject = readable(shown.output).split("\n", 2)
        return Commit(id=identity, subject=one_line(subject, 200), date=date)

    async def paths(self, old: str, new: str) -> list[str]:
        """Each of the two is a commit or a tree, as in `files`."""
        return list(await self._differences(old, new))

    async def files(self, old: str, new: str, keeps: Keeps) -> dict[str, File | None]:
        """What turns the one into the other, screened as a snapshot is. Submodules stay as they are."""
        wanted = {
            path: entry
            for path, entry in (await self._differences(old, new)).items()
            if not (keeps(path) or credentials.is_login(path))
        }
        names = "".join(f"{blob}\n" for mode, blob in wanted.values() if int(mode))
        output, at, mask = (await self._git("cat-file", "--batch", stdin=names.encode())).output, 0, own_mask()
        files: dict[str, File | None] = dict.fromkeys(wanted)
        for path, (mode, _) in wanted.items():
            if int(mode):
                heading = output[at : (start := output.index(b"\n", at) + 1)].split()
                if heading[-1] == b"missing":
                    raise BadInput(f"the repository lacks an old version of {path}; is it a partial clone?")
                at = start + int(heading[-1]) + 1
                files[path] = File(Mode.from_git(mode), mask(output[start : at - 1]))
        return files

    async def amended(self, commit: str, amendment: Amendment, keeps: Keeps) -> str | None:
        """The id of the tree, or None after a conflict. One in a changelog or a manual does not count."""
        paths = [path for path in await self.paths(*_sides(amendment)) if not keeps(path)]
        code = [path for path in paths if not _PROSE.search(path)]
        tree = await self._applied(commit, amendment, paths)
        return tree or (await self._applied(commit, amendment, code) if code != paths else None)

    async def obstacle(self, tip: str, amendment: Amendment, keeps: Keeps) -> str | None:
        """The first commit after the reverted one in which the revert conflicts, or has nothing left to do."""
        paths = [self.history.prefix + path for path in await self.paths(*_sides(amendment))]
        question = "\n".join([f"{amendment.commit}..{tip}", "--", *(path for path in paths if "\n" not in path), ""])
        options = ("--reverse", "--topo-order", "--ancestry-path", "--stdin")
        later = await self._git("rev-list", *options, stdin=os.fsencode(question))
        for commit in later.line.split()[:_MAX_OBSTACLES]:
            tree = await self.amended(commit, amendment, keeps)
            if tree is None or not await self.paths(commit, tree):
                return commit
        return None

    async def _applied(self, commit: str, amendment: Amendment, paths: Collection[str]) -> str | None:
        options = ("-r", "--patch", "--binary", "--full-index", "--no-renames")
        whole = (await self._git("diff-tree", *options, *_sides(amendment))).output
        listed = await self._git("diff-tree", "-r", "-z", "--name-only", "--no-renames", *_sides(amendment))
        # A file that changes its kind has two parts, under one heading.
        parts: dict[bytes, bytes] = defaultdict(bytes)
        for part in re.split(rb"(?m)^(?=diff --git )", whole)[1:]:
            parts[part.partition(b"\n")[0]] += part
        wanted = {self.history.prefix + path for path in paths}
        patch = b"".join(part for name, part in zip(listed.names, parts.values(), strict=True) if name in wanted)
        await self._git("read-tree", commit)
        if patch and not (await self._lent("apply", "--cached", "--3way", "--whitespace=nowarn", stdin=patch)).ok:
            return None
        return (await self._git("write-tree")).line

    async def _differences(self, old: str, new: str) -> dict[str, tuple[str, str]]:
        """The new mode and blob of each path. The mode of one that goes is zero."""
        prefix = self.history.prefix
        listing = await self._git("diff-tree", "-r", "-z", "--no-renames", old, new, "--", *filter(None, [prefix]))
        entries = ((mark[1:].split(), path) for mark, path in zip(*[iter(listing.names)] * 2, strict=True))
        return {path.removeprefix(prefix): (mark[1], mark[3]) for mark, path in entries if _SUBMODULE not in mark[:2]}

    async def _range(self, good: Sequence[str], bad: str) -> bytes:
        """Where a history is cut short, the last commits seem to have written everything, and are left out."""
        ends = (await self._git("cat-file", "--batch-check", stdin=self.history.shallow)).line.splitlines()
        present = [line.split()[0] for line in ends if not line.endswith("missing")]
        return "".join([f"{bad}\n", *(f"^{commit}\n" for commit in (*good, *present))]).encode()

    async def _git(self, *arguments: str, stdin: bytes = b"") -> Answer:
        answer = await self._lent("--literal-pathspecs", *arguments, stdin=stdin)
        if not answer.ok and ("bad object" in answer.errors or "unable to read" in answer.errors):
            raise BadInput(f"the repository lacks a part of its history: {answer.reason}")
        return answer.checked()


def _sides(amendment: Amendment) -> tuple[str, str]:
    """Of its diff."""
    before = amendment.since or f"{amendment.commit}^"
    return (amendment.commit, before) if amendment.reverts else (before, amendment.commit)
