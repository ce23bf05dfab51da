"""Which kernel a job builds: its compiler, and how much of the user's config."""

from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import partial

from kfc_bus.progress import Notice
from kfc_bus.service import Work
from kfc_crash.parser import parse
from kfc_crash.report import Report
from kfc_schemas.earlier import Backport
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.spec import Reproduce
from kfc_schemas.values import Blob
from kfc_text.diffs import changed_files
from kfc_text.showing import readable
from kfc_validator.kernel.arches import Arch, arch_of
from kfc_validator.kernel.build import options, scopes
from kfc_validator.kernel.build.compilers import COMPILERS, Tools, family_of, preferred, sole_family, tools_for
from kfc_validator.kernel.build.configure import Config, configure
from kfc_validator.kernel.build.needs import COMPILER_NEEDS, REMEDY, lacking_for
from kfc_validator.kernel.build.options import Options
from kfc_validator.kernel.build.reproducers import Program, examine
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.storage import Storage
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import Tree

_DETECTORS = ("KASAN", "KMSAN", "KCSAN", "UBSAN", "KFENCE")
_SOLE_WITNESSES = ("KMSAN", "KCSAN")
"""What these report has no other symptom."""


async def first_report(work: Work, log: Blob | None) -> Report | None:
    return next(iter(parse(await work.blobs.get(log))), None) if log else None


async def arch_of_job(work: Work) -> Arch:
    """Raises if this machine lacks the tools for it."""
    arch = arch_of(options.read(await work.blobs.get(work.job.kernel.config)))
    if lack := lacking_for(arch):
        raise InfrastructureError(lack, retryable=False)
    return arch


async def programs_of(work: Work) -> dict[str, Program]:
    """By their names in the guest."""
    target = work.job.kernel
    programs = {}
    if target.repro:
        programs["reproducer"] = examine("reproducer", await work.blobs.get(target.repro), syz=target.syz is not None)
    if target.regression:
        programs["regression"] = examine("regression program", await work.blobs.get(target.regression))
    return programs


async def candidates(
    storage: Storage, tree: Tree, work: Work, compiler: str | None = None
) -> AsyncGenerator[Config, None]:
    """The configs on which to look for the crash, in turn. The last is the whole one."""
    target, task, patch = work.job.kernel, work.job.spec.task, work.job.given_patch
    given = options.read(await work.blobs.get(target.config))
    wanted = compiler or preferred(given, Sources(tree.path).version, target.compiler)
    whole = await _whole(storage, tree, work, wanted)
    reported = await first_report(work, target.report)
    if target.repro or isinstance(task, Reproduce):
        _require_detectors(reported.title if reported else None, whole.request.given, whole.options, whole.tools)
    if wanted and (family := family_of(wanted)) != whole.tools.family:
        work.progress(Notice(f"building with {whole.tools.compiler}, as there is no {family}; {REMEDY}"))
    diff = await work.blobs.get(patch) if patch else b""
    needs = scopes.Needs(reported, list((await programs_of(work)).values()), diff, target.image is not None)
    if not target.full_config:
        async for config in scopes.narrowest_first(storage, tree, whole, needs):
            yield config
    if modules := whole.request.modules_built_in:
        work.progress(Notice(f"the config's modules are built in: {modules:,} of them"))
    yield whole


async def measured(storage: Storage, tree: Tree, work: Work) -> Config:
    """The config on which the job's baseline was measured."""
    baseline = work.job.kernel_baseline
    whole = await _whole(storage, tree, work, baseline.compiler)
    if baseline.scope == "whole" or baseline.config is None:
        return whole
    return replace(whole, text=(await work.blobs.get(baseline.config)).decode(), whole=whole, scope=baseline.scope)


async def count_files(tree: Tree, config: Config) -> int:
    return len(await in_thread(partial(Sources(tree.path).compiled, config.options)))


async def unbuilt(work: Work, tree: Tree, config: Config) -> tuple[str, ...]:
    """An option may have another name in this version. Quiet runs then say nothing of the code that it builds."""
    if not isinstance(backport := work.job.earlier, Backport):
        return ()
    sources, changed = Sources(tree.path), changed_files(readable(await work.blobs.get(backport.original.diff)))
    built = await in_thread(partial(sources.compiled, config.options))
    return tuple(path for path in changed if path.endswith(".c") and sources.has(path) and path not in built)


def detectors_needed(title: str | None, given: Options) -> list[str]:
    """The one that made the report. Without a report, any sanitizer of the config's may have."""
    if title is None:
        return [name for name in ("KASAN", *_SOLE_WITNESSES) if given.get(name) == "y"]
    named = (name for name in _DETECTORS if title.startswith(f"{name}:"))
    return [name for name in named if name in _SOLE_WITNESSES or given.get(name) == "y"]


def _require_detectors(title: str | None, given: Options, resolved: Options, tools: Tools) -> None:
    for name in detectors_needed(title, given):
        if resolved.get(name) == "y":
            continue
        if given.get(name) != "y":
            raise BadInput(f"the report is {name}'s, and the config lacks CONFIG_{name}=y, so it cannot be reproduced")
        family = sole_family({name: "y"})
        if family and family != tools.family:
            remedy = f"; {REMEDY} ({COMPILERS[family].package})" if COMPILER_NEEDS[family].problem() else ""
            raise BadInput(f"CONFIG_{name} needs {family}, and the compiler at hand is {tools.compiler}{remedy}")
        raise BadInput(
            f"this tree and {tools.compiler} cannot build CONFIG_{name}, without which the crash is not seen"
        )


async def _whole(storage: Storage, tree: Tree, work: Work, compiler: str | None) -> Config:
    target = work.job.kernel
    work.progress("configuring the kernel")
    return await configure(
        storage,
        tree,
        await work.blobs.get(target.config),
        disk_image=target.image is not None,
        for_32_bit=any(program.is_32_bit for program in (await programs_of(work)).values()),
        tools=await tools_for(storage, compiler, target.build_image, await arch_of_job(work)),
    )
