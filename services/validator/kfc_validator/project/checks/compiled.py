"""Finding the compiled source in a patch that no command compiles, and that the tests therefore say nothing of."""

import re
from collections.abc import AsyncIterator

from kfc_text.showing import listed, readable
from kfc_validator.findings import Finding, Flag
from kfc_validator.project.judging import Passing
from kfc_validator.project.review.paths import C_SOURCE
from kfc_workspace.files import File, Mode
from kfc_workspace.scan import Change

_COMPILED = (*C_SOURCE, ".m", ".mm", ".cu", ".S", ".pyx", ".pxd", ".rs")
_MARK = "kfc_probe_{}_"


async def check(patch: Passing) -> AsyncIterator[Finding]:
    # A lone change is what has changed the targets' outcome.
    if len(patch.changes) > 1 and (unbuilt := await _never_built(patch)):
        yield Flag(f"not-built: no command compiles {listed(unbuilt)}, so that change is untested")


async def _never_built(patch: Passing) -> list[str]:
    """A file is spoilt, to see whether any command minds."""
    said = readable(patch.result.build_output)
    left = [c.path for c in patch.code if c.new and c.path.endswith(_COMPILED) and not _is_compiled(c.path, said)]
    while left:
        marks = {path: _MARK.format(number) for number, path in enumerate(left)}
        spoilt = [_spoilt(c, marks[c.path]) if c.path in marks else c for c in patch.changes]
        async with patch.judge.builds.trial(spoilt, "a spoilt copy", "is the file compiled?") as trial:
            if not trial.failure:
                await trial.test(())
            output = readable(b"".join((trial.build_output, *trial.outputs.values())))
        unseen = [path for path in left if marks[path] not in output]
        if unseen == left:
            # A build that fails in silence has minded one of them, and does not say which.
            return [] if trial.failure else left
        left = unseen
    return []


def _spoilt(change: Change, mark: str) -> Change:
    return Change(change.path, change.old, File(Mode.PLAIN, f"#error {mark}\n! {mark}\n".encode()))


def _is_compiled(path: str, log: str) -> bool:
    lines = (line for line in log.splitlines() if path in line)
    named = re.compile(
        rf"(?:cc|\+\+|clang|Building|Compiling)\b.*(?:\s|\./|\.dir/|/src/){re.escape(path)}(?:\.o)?(?!\S)"
    )
    return any(map(named.search, lines))
