"""Which kernel a job builds: its compiler, and how much of the user's config."""

from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import partial

from kfc_bus.progress import Notice
from kfc_bus.service import Work
from kfc_crash.parser import parse
from kfc_crash.report import Report
from kfc_schemas.spec import Validate
from kfc_validator.kernel import fitness
from kfc_validator.kernel.build import compilers, options, scopes
from kfc_validator.kernel.build.configure import Config, configure
from kfc_validator.kernel.build.reproducers import Program, examine
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.storage import Storage
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import Tree


async def reported_crash(work: Work) -> Report | None:
    report = work.job.kernel.report
    return next(iter(parse(await work.blobs.get(report))), None) if report else None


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
    target, task = work.job.kernel, work.job.spec.task
    given = options.read(await work.blobs.get(target.config))
    wanted = compiler or compilers.preferred(given, Sources(tree.path).version, target.compiler)
    whole = await _whole(storage, tree, work, wanted)
    reported = await reported_crash(work)
    if target.repro:
        fitness.require_detectors(reported.title if reported else None, whole.request.given, whole.options, whole.tools)
    if wanted and (family := compilers.family_of(wanted)) != whole.tools.family:
        work.progress(Notice(f"building with {whole.tools.compiler}, as there is no {family}; {fitness.REMEDY}"))
    diff = await work.blobs.get(task.patch) if isinstance(task, Validate) else b""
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


async def _whole(storage: Storage, tree: Tree, work: Work, compiler: str | None) -> Config:
    target = work.job.kernel
    work.progress("configuring the kernel")
    return await configure(
        storage,
        tree,
        await work.blobs.get(target.config),
        disk_image=target.image is not None,
        for_32_bit=any(program.is_32_bit for program in (await programs_of(work)).values()),
        tools=await compilers.tools_for(storage, compiler, target.build_image),
    )
