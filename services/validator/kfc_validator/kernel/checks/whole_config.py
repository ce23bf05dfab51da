"""Compiling a patch's files under the user's whole config, when its kernel was built from a cut one."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial

from kfc_bus.service import Work
from kfc_runtime.process import Finished
from kfc_schemas.values import Verdict
from kfc_validator.findings import Finding, Refuted, Remark
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build.configure import DoesNotBuild
from kfc_validator.kernel.build.make import PLAIN_PATH, diagnostics, first_error
from kfc_validator.kernel.build.patched import Patched, patched
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.kernel.slim.patches import files_to_check
from kfc_validator.kernel.trial import Check, Stage, Trial
from kfc_workspace.threads import in_thread


@dataclass(frozen=True)
class Compiled:
    files: tuple[str, ...] = ()
    failure: Finished | None = None
    """One that the patch is to blame for."""
    obstacle: str | None = None
    """Why nothing can be said."""


class WholeConfig(Check):
    name = "whole-config"
    stage = Stage.APPLIED

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        compiled = await compile_whole(patched.bench, patched.work, patched.build)
        if compiled.obstacle:
            yield Remark(f"compiler: the patch's files were not checked with the whole config: {compiled.obstacle}")
        if failure := compiled.failure:
            patched.evidence["build_log"] = await patched.work.blobs.put(failure.output)
            reason = f"the patch does not compile with the whole config: {first_error(failure.text)}"
            yield Refuted(Verdict.BUILD_FAILED, reason, diagnostics(failure.text))


async def compile_whole(bench: Bench, work: Work, kernel: Patched) -> Compiled:
    tree, whole = kernel.base.tree, kernel.base.config.whole
    if whole is None:
        return Compiled()
    sources = Sources(tree.path)
    built = await in_thread(partial(sources.compiled, whole.options))
    files = await in_thread(partial(files_to_check, dict.fromkeys(built), sources.read, kernel.diff))
    targets = [f"{path[:-2]}.o" for path in files if PLAIN_PATH.fullmatch(path)]
    if not targets:
        return Compiled()
    try:
        base = await bench.bases.prepared(tree, whole, work.progress)
    except DoesNotBuild as error:
        return Compiled(obstacle=str(error))
    work.progress("compiling the patch's files with the whole config")
    async with patched(bench.storage, base, kernel.diff) as changed:
        after = await changed.make(["--keep-going", *targets])
    if after.ok:
        return Compiled(tuple(files))
    async with patched(bench.storage, base) as original:
        before = await original.make(targets)
    if not before.ok:
        return Compiled(obstacle=f"they do not compile without the patch either: {first_error(before.text)}")
    return Compiled(tuple(files), after)
