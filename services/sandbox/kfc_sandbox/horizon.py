"""Where a tree's history must end for a job that has a cut-off.

Git cannot leave one commit out of a history, so the history is wound back to the last commit before any hidden one.
"""

import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from kfc_schemas.spec import Cutoff
from kfc_workspace.git import Git
from kfc_workspace.repository import History
from kfc_workspace.threads import scratch_in

_HASH = re.compile(r"[0-9a-f]{7,64}")
_CITED_DIGITS = 12
_REMEMBERED = 256


class Horizons:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._known: dict[tuple[History, Cutoff], History | None] = {}

    async def limit(self, history: History | None, cutoff: Cutoff) -> History | None:
        """None when no commit is left."""
        if history is None or cutoff == Cutoff():
            return history
        if (history, cutoff) not in self._known:
            async with scratch_in(self._scratch) as folder:
                commit = await _last_allowed(history.lend_to(folder / "git"), history.commit, cutoff)
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            self._known[history, cutoff] = replace(history, commit=commit) if commit else None
        return self._known[history, cutoff]


async def _last_allowed(ask: Git, head: str, cutoff: Cutoff) -> str | None:
    async def listed(*arguments: str) -> list[str]:
        return (await ask("rev-list", *arguments, "--")).checked().line.split()

    allowed = [head]
    if cutoff.before:
        midnight = int(datetime.fromisoformat(cutoff.before).replace(tzinfo=UTC).timestamp())
        allowed = await listed("--max-count=1", "--first-parent", f"--min-age={max(midnight - 1, 0)}", head)
    hashes = [name.lower() for name in cutoff.excluded_fixes if _HASH.fullmatch(name.lower())]
    if allowed and hashes:
        # The commits themselves are hidden, and those that cite them, as a backport or a revert does.
        found = [await ask("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}") for name in hashes]
        citing = await listed("--fixed-strings", *(f"--grep={name[:_CITED_DIGITS]}" for name in hashes), allowed[0])
        for commit in [answer.line for answer in found if answer.ok] + citing:
            if allowed and (await ask("merge-base", "--is-ancestor", commit, allowed[0])).ok:
                holding = {commit, *await listed("--ancestry-path", f"{commit}..{allowed[0]}")}
                line = await listed("--first-parent", f"--max-count={len(holding) + 1}", allowed[0])
                allowed = [each for each in line if each not in holding]
    return next(iter(allowed), None)
