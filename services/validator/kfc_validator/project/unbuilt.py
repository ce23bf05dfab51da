"""Finding the compiled source in a patch that no command compiles, and that the tests therefore say nothing of."""

import re
from collections.abc import Sequence

from kfc_text.showing import readable
from kfc_validator.project.builds import Builds
from kfc_validator.project.review.paths import C_SOURCE
from kfc_workspace.files import File, Mode
from kfc_workspace.scan import Change

_COMPILED = (*C_SOURCE, ".m", ".mm", ".cu", ".S", ".pyx", ".pxd", ".rs")
_MARK = "kfc_probe_{}_"


async def never_built(builds: Builds, changes: Sequence[Change], code: Sequence[Change], log: bytes) -> list[str]:
    """`code` is those of the `changes` that are no tests. A file is spoilt, to see whether any command minds."""
    if len(changes) == 1:
        # It has changed what the targets do.
        return []
    said = readable(log)
    left = [c.path for c in code if c.new and c.path.endswith(_COMPILED) and not _is_compiled(c.path, said)]
    while left:
        marks = {path: _MARK.format(number) for number, path in enumerate(left)}
        spoilt = [_spoilt(change, marks[change.path]) if change.path in marks else change for change in changes]
        async with builds.trial(spoilt, "a spoilt copy", "is the file compiled?") as trial:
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
