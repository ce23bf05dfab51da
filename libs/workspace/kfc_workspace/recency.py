"""Which functions have changed lately."""

import asyncio
import contextlib
from collections.abc import Iterable
from pathlib import Path

from kfc_text.c import functions_in
from kfc_text.showing import readable
from kfc_workspace.git import Git
from kfc_workspace.repository import History

_RECENT_DAYS = 90
"""Before the tree's own commit: about one release."""
_SECONDS = 10


async def recent_commits(
    history: History, functions: Iterable[tuple[str, str]], scratch: Path
) -> dict[tuple[str, str], str]:
    """For each file and function, its last commit and date, if that is recent and is found in time."""
    git = history.lend_to(scratch / "past")
    found = {}
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS):
            now = (await git("log", "-1", "--format=%ct")).line
            for file, name in functions if now.isdigit() else ():
                if commit := await _last_change(git, history.prefix + file, name, int(now) - _RECENT_DAYS * 86400):
                    found[file, name] = commit
    return found


async def _last_change(git: Git, path: str, name: str, since: int) -> str:
    # The working file may have other lines than the commit's.
    source = readable((await git("cat-file", "blob", f"HEAD:{path}")).output)
    function = next((each for each in functions_in(source) if each.name == name), None)
    if function is None:
        return ""
    # From the opening brace, or the loss of a first line would not count.
    lines = f"-L{function.first - 1},{function.last}:{path}"
    # The first commit, or the end of a shallow clone, seems to have written everything.
    options = ("-1", "--no-patch", "--min-parents=1", "--no-merges", "--abbrev=12", f"--max-age={since}")
    return (await git("log", *options, "--format=%h of %as", lines)).line
