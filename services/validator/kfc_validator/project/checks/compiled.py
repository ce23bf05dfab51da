"""Finding the compiled source in a patch that no command compiles, and that the tests therefore say nothing of."""

import re
from collections.abc import AsyncIterator, Collection, Iterator

from kfc_text.showing import listed, readable
from kfc_validator.findings import Finding, Flag
from kfc_validator.project import hunks
from kfc_validator.project.judging import Passing
from kfc_validator.project.review.paths import C_SOURCE
from kfc_validator.project.shortcuts import is_idle
from kfc_workspace.files import File, Mode
from kfc_workspace.scan import Change

_COMPILED = (*C_SOURCE, ".m", ".mm", ".cu", ".S", ".pyx", ".pxd", ".rs", ".go")
_CONDITION = re.compile(r"\s*#\s*(if|el|endif)")
_MARK = "kfc_probe_{}_"

Spot = tuple[str, int]
"""A file, and the line of an `#if` or `#else` in it, or 0 for all of it."""


async def check(patch: Passing) -> AsyncIterator[Finding]:
    result, said = patch.result, readable(patch.result.build_output)
    changes = [change for change in patch.code if change.new and change.path.endswith(_COMPILED)]
    # A lone change is what has changed the targets' outcome.
    is_shown = len(patch.changes) == 1 and "passed" in result.targets.values()
    doubtful = [c.path for c in changes if not (is_shown or result.compiled.get(c.path) or _is_compiled(c.path, said))]
    unbuilt = await _never_built(patch, [(path, 0) for path in doubtful])
    built = [c for c in changes if c.old and c.path.endswith(C_SOURCE) and (c.path, 0) not in unbuilt]
    unbuilt += await _never_built(patch, [s for c in built for s in _branches(c, result.compiled.get(c.path, ()))])
    if names := [f"the branch at {path}:{line}" if line else path for path, line in unbuilt]:
        yield Flag(f"not-built: no command compiles {listed(names)}, so that change is untested")


def _branches(change: Change, compiled: Collection[int]) -> Iterator[Spot]:
    """The preprocessor's branches that have new lines, and no line that is known to be compiled."""
    new, lines = {number for hunk in hunks.added(change) for number in hunk}, hunks.text_of(change.new).split("\n")
    around: list[int] = []
    changed, seen = set(), set()
    for number, line in enumerate(lines, 1):
        if found := _CONDITION.match(line):
            around = (around if found[1] == "if" else around[:-1]) + [number] * (found[1] != "endif")
        elif number in compiled:
            seen.update(around)
        elif number in new and not is_idle(line.replace("#", "")):
            changed.update(around[-1:])
    # A mark cannot follow a line that goes on, and a header's part for C++ is no branch of its logic.
    return ((change.path, n) for n in sorted(changed - seen) if not re.search(r"__cplusplus|\\\s*$", lines[n - 1]))


async def _never_built(patch: Passing, left: list[Spot]) -> list[Spot]:
    """Each is spoilt, to see whether any command minds."""
    while left:
        marks = {spot: _MARK.format(number) for number, spot in enumerate(left)}
        spoilt = [_spoilt(change, marks) for change in patch.changes]
        async with patch.judge.builds.trial(spoilt, "a spoilt copy", "is the file compiled?") as trial:
            if not trial.failure:
                await trial.test(())
            output = readable(b"".join((trial.build_output, *trial.outputs.values())))
        unseen = [spot for spot in left if marks[spot] not in output]
        if unseen == left:
            # A build that fails in silence has minded one of them, and does not say which.
            return [] if trial.failure else left
        left = unseen
    return []


def _spoilt(change: Change, marks: dict[Spot, str]) -> Change:
    own = {line: mark.encode() for (path, line), mark in marks.items() if path == change.path}
    if not (own and change.new):
        return change
    if 0 not in own:
        lines = enumerate(change.new.data.split(b"\n"), 1)
        data = b"\n".join(line + b"\n#error " + own[number] if number in own else line for number, line in lines)
    elif change.path.endswith(".go"):
        # Its first lines say whether it is built.
        data = change.new.data + b"\nvar _ = " + own[0] + b"\n"
    else:
        data = b"#error %s\n! %s\n" % (own[0], own[0])
    return Change(change.path, change.old, File(Mode.PLAIN, data))


def _is_compiled(path: str, log: str) -> bool:
    lines = (line for line in log.splitlines() if path in line)
    named = re.compile(
        rf"(?:cc|\+\+|clang|Building|Compiling)\b.*(?:\s|\./|\.dir/|/src/){re.escape(path)}(?:\.o)?(?!\S)"
    )
    return any(map(named.search, lines))
