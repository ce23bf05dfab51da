"""What a tree's git history says about a patch."""

import re
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path

from kfc.mail.message import Citation
from kfc.mail.prose import single_line
from kfc_text.showing import one_line, readable
from kfc_workspace.files import File
from kfc_workspace.repository import History
from kfc_workspace.scan import Change

_RECENT_COMMITS = 10
_LIKENESS_OF_SUBJECTS = 0.8


@dataclass(frozen=True)
class Unverified:
    reason: str


class Past:
    def __init__(self, history: History, git_dir: Path) -> None:
        self._git = history.lend_to(git_dir)

    async def fixes_tag(self, citation: Citation) -> str | Unverified:
        name = citation.commit[:12]
        if not name:
            return Unverified(f'"{one_line(citation.subject, 60)}" names no commit')
        found = await self._git("rev-parse", "--verify", "--quiet", f"{citation.commit}^{{commit}}")
        if not (found.ok and (await self._git("merge-base", "--is-ancestor", found.line, "HEAD")).ok):
            return Unverified(f"{name} is not in the history of the tested tree")
        subject = single_line(readable((await self._git("show", "--no-patch", "--format=%s", found.line)).output))
        if not _agree(citation.subject, subject):
            return Unverified(f"{name} has another subject than the one that was cited")
        short = await self._git("rev-parse", "--short=12", found.line)
        return f'Fixes: {short.line} ("{subject}")'

    async def recent_subjects(self, path: str) -> list[str]:
        options = (f"--max-count={_RECENT_COMMITS}", "--no-merges", "--format=%s")
        answer = await self._git("--literal-pathspecs", "log", *options, "HEAD", "--", path)
        return [single_line(line) for line in readable(answer.output).split("\n")]

    async def on_commit(self, change: Change) -> Change | None:
        """The change as one to the commit, or None if the tested file had uncommitted edits."""
        stored = await self._git("cat-file", "blob", f"HEAD:{change.path}")
        committed = stored.output if stored.ok else None
        if committed == (change.old and change.old.data):
            return change
        # A checkout may have CRLF where the repository has LF.
        as_stored = replace(change, old=_with_lf(change.old), new=_with_lf(change.new))
        return as_stored if committed == (as_stored.old and as_stored.old.data) else None


def _with_lf(file: File | None) -> File | None:
    return file and replace(file, data=file.data.replace(b"\r\n", b"\n"))


def _agree(cited: str, real: str) -> bool:
    """A subject that differs much shows that the hash is a slip or a guess."""
    ours, theirs = (" ".join(re.findall(r"\w+", text.lower())) for text in (cited, real))
    return ours in theirs or SequenceMatcher(None, ours, theirs).ratio() >= _LIKENESS_OF_SUBJECTS
