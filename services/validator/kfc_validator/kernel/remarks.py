"""What a maintainer would ask to have tidied: new compiler warnings, and checkpatch's errors."""

import posixpath
import re
from collections import Counter
from pathlib import Path, PurePosixPath

import structlog

from kfc_text.showing import one_line
from kfc_validator.kernel.build.make import PLAIN_PATH, SOURCE, diagnostics
from kfc_validator.kernel.build.patched import Patched, unpatched
from kfc_validator.storage import Storage
from kfc_workspace.confine import ReadOnly, run_confined

_CHECKER = "scripts/checkpatch.pl"
_CHECKER_SECONDS = 120
_MAX_PER_TOOL = 10
_WARNING = re.compile(r"^(\S+?):\d+(?::\d+)?: [Ww]arning: (.*)", re.MULTILINE)
_COMPILED_FILE = re.compile(r"(?:^|from | at )(\S+\.[cS]):", re.MULTILINE)
_ERROR = re.compile(r"^ERROR:(?:[A-Z_]+:)? (.*)\n(?:#\d+: FILE: (\S+:\d+):)?", re.MULTILINE)


async def remarks_on(storage: Storage, kernel: Patched, build_log: str) -> tuple[str, ...]:
    warnings = await _new_warnings(storage, kernel, build_log)
    errors = await checkpatch(storage, kernel.base.tree.path, kernel.diff)
    by_tool = (("compiler", warnings), ("checkpatch", errors))
    return tuple(f"{tool}: {one_line(text, 300)}" for tool, texts in by_tool for text in texts[:_MAX_PER_TOOL])


def new_warnings(before: str, after: str) -> list[str]:
    """Of two build logs. A patch moves lines, so a warning is known by its file and text."""
    spare = Counter(found.groups() for found in _warnings(before))
    new = []
    for found in _warnings(after):
        spare[found.groups()] -= 1
        if spare[found.groups()] < 0:
            new.append(found[0])
    return new


async def checkpatch(storage: Storage, tree: Path, diff: bytes) -> list[str]:
    """`tree` is the unpatched one, so the patch has no say in the checker or its settings."""
    if not (tree / _CHECKER).is_file():
        return []
    async with storage.scratch() as folder:
        (folder / "diff").write_bytes(diff)
        finished = await run_confined(
            ["perl", _CHECKER, "--no-signoff", "/patch/diff"],
            mounts={SOURCE: ReadOnly(tree), "/patch": ReadOnly(folder)},
            cwd=SOURCE,
            timeout=_CHECKER_SECONDS,
        )
    if not finished.ok and "total: " not in finished.text:
        structlog.get_logger().warning("checkpatch did not finish", reason=one_line(finished.text[-200:]))
    return [f"{place}: {message}" if place else message for message, place in _ERROR.findall(finished.text)]


async def _new_warnings(storage: Storage, kernel: Patched, log: str) -> list[str]:
    """The base's own log will not do, as it may have been seeded or resumed. So its files are compiled again."""
    if not _warnings(log):
        return []
    base = kernel.base
    named = filter(PLAIN_PATH.fullmatch, map(posixpath.normpath, _COMPILED_FILE.findall(_plain(log))))
    objects = {path: str(PurePosixPath(path).with_suffix(".o")) for path in named}
    built = {path: target for path, target in objects.items() if (base.output / target).is_file()}
    if not built:
        return new_warnings("", log)
    async with unpatched(storage, base, stale=list(built)) as again:
        return new_warnings((await again.make(["--keep-going", *built.values()])).text, log)


def _warnings(log: str) -> list[re.Match[str]]:
    """One in a header counts once, however many files include it."""
    return list({found[0]: found for found in _WARNING.finditer(_plain(log))}.values())


def _plain(log: str) -> str:
    return diagnostics(log, len(log) + 1)
