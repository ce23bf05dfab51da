"""The compiler's warnings that the unpatched tree does not get."""

import posixpath
import re
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from pathlib import PurePosixPath

from kfc_text.showing import one_line
from kfc_validator.findings import Finding, Remark
from kfc_validator.kernel.build.make import PLAIN_PATH, plain_log
from kfc_validator.kernel.build.patched import patched
from kfc_validator.kernel.trial import Check, Stage, Trial

_MAX_PER_TOOL = 10
_WARNING = re.compile(r"^(\S+?):\d+(?::\d+)?: [Ww]arning: (.*)", re.MULTILINE)
_COMPILED_FILE = re.compile(r"(?:^|from | at )(\S+\.[cS]):", re.MULTILINE)


class NewWarnings(Check):
    name = "new-warnings"
    stage = Stage.BUILT

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        if _warnings(patched.build_log):
            for remark in remarks("compiler", new_warnings(await _unpatched_log(patched), patched.build_log)):
                yield remark


def remarks(tool: str, texts: Sequence[str]) -> list[Remark]:
    return [Remark(f"{tool}: {one_line(text, 300)}") for text in texts[:_MAX_PER_TOOL]]


def new_warnings(before: str, after: str) -> list[str]:
    """Of two build logs. A patch moves lines, so a warning is known by its file and text."""
    spare = Counter(found.groups() for found in _warnings(before))
    new = []
    for found in _warnings(after):
        spare[found.groups()] -= 1
        if spare[found.groups()] < 0:
            new.append(found[0])
    return new


async def _unpatched_log(trial: Trial) -> str:
    """The base's own log will not do, as it may have been seeded or resumed. So its files are compiled again."""
    base = trial.build.base
    named = filter(PLAIN_PATH.fullmatch, map(posixpath.normpath, _COMPILED_FILE.findall(plain_log(trial.build_log))))
    objects = {path: str(PurePosixPath(path).with_suffix(".o")) for path in named}
    built = {path: target for path, target in objects.items() if (base.output / target).is_file()}
    if not built:
        return ""
    async with patched(trial.bench.storage, base, stale=list(built)) as again:
        return (await again.make(["--keep-going", *built.values()])).text


def _warnings(log: str) -> list[re.Match[str]]:
    """One in a header counts once, however many files include it."""
    return list({found[0]: found for found in _WARNING.finditer(plain_log(log))}.values())
