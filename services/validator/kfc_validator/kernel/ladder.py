"""Finding a kernel that shows the crash: a cut config first, then more of it, and another compiler if need be."""

import re
from contextlib import aclosing

from msgspec.structs import replace

from kfc_bus.progress import Notice
from kfc_bus.service import Work
from kfc_crash.report import Report
from kfc_schemas.errors import BadInput
from kfc_schemas.events import BaselineDone
from kfc_validator.kernel.baseline import DoesNotBoot, measure_on
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build import compilers, kernels, needs, options
from kfc_validator.kernel.build.configure import DoesNotBuild
from kfc_validator.kernel.reuse import Detours

# What a compiler or linker says when an option is missing that Kconfig should have demanded.
_LEFT_OUT = re.compile(r"undefined (reference|symbol)|implicit declaration|undeclared|no member named")


async def measure_baseline(bench: Bench, work: Work) -> BaselineDone:
    needs.require_all()
    target = work.job.kernel
    reported = await kernels.first_report(work, target.report)
    if reported is None and not target.repro:
        raise BadInput("the job has neither a reproducer nor a report of a crash")
    await bench.check_inputs(work)
    discarded: list[str] = []
    try:
        return await _climb(bench, work, reported, discarded)
    except DoesNotBuild as failure:
        is_bound = target.build_image or compilers.sole_family(options.read(await work.blobs.get(target.config)))
        if is_bound or failure.tools.family == compilers.DEFAULT:
            raise
        _discard(work, discarded, f"{failure.tools.compiler}: {failure}")
    return await _climb(bench, work, reported, discarded, compilers.DEFAULT)


async def _climb(
    bench: Bench, work: Work, reported: Report | None, discarded: list[str], compiler: str | None = None
) -> BaselineDone:
    tree = await bench.tree(work)
    detours = Detours.of(bench.storage, work.job, tree.id)
    async with aclosing(kernels.candidates(bench.storage, tree, work, compiler)) as configs:
        async for config in configs:
            if why := detours.reason_to_skip(config):
                _discard(work, discarded, why)
                continue
            try:
                done, evidence = await measure_on(bench, work, *await bench.prepare(work, config), reported)
            except (DoesNotBuild, DoesNotBoot) as failure:
                if config.whole is None or (isinstance(failure, DoesNotBuild) and not _LEFT_OUT.search(str(failure))):
                    raise
                _discard(work, discarded, f"the {config.scope} config: {failure}")
                continue
            has_arrived = done.verdict is None and evidence.shows_reported
            if config.whole is None or has_arrived:
                detours.end(has_arrived=has_arrived)
                return replace(done, evidence=replace(evidence, discarded=tuple(discarded)))
            detours.add(config, done.reason)
            _discard(work, discarded, done.reason)
    raise AssertionError("the last candidate is the whole config")


def _discard(work: Work, discarded: list[str], why: str) -> None:
    discarded.append(why)
    work.progress(Notice(f"trying another kernel after {why}"))
