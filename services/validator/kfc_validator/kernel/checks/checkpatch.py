"""The errors of the tree's own checker of style."""

import re
from collections.abc import AsyncIterator
from pathlib import Path

from kfc_runtime import telemetry
from kfc_text.showing import one_line
from kfc_validator.findings import Finding
from kfc_validator.kernel.build.make import SOURCE
from kfc_validator.kernel.checks.new_warnings import remarks
from kfc_validator.kernel.trial import Check, Stage, Trial
from kfc_validator.storage import Storage
from kfc_workspace.confine import ReadOnly, run_confined

_CHECKER = "scripts/checkpatch.pl"
_SECONDS = 120
_ERROR = re.compile(r"^ERROR:(?:[A-Z_]+:)? (.*)\n(?:#\d+: FILE: (\S+:\d+):)?", re.MULTILINE)


class Checkpatch(Check):
    name = "checkpatch"
    stage = Stage.APPLIED

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        errors = await checkpatch(patched.bench.storage, patched.build.base.tree.path, patched.build.diff)
        for remark in remarks("checkpatch", errors):
            yield remark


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
            timeout=_SECONDS,
        )
    if not finished.ok and "total: " not in finished.text:
        telemetry.log.warning("checkpatch did not finish", reason=one_line(finished.text[-200:]))
    return [f"{place}: {message}" if place else message for message, place in _ERROR.findall(finished.text)]
