"""Planted bugs on the kernels, configs and compilers that real reports come with. Each takes a long first build.

make bench ONLY=kernels CONFIGS=DIR [CASES="6.1 debian"]
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.figures import Figure, Unavailable
from benchmarks.kernels import inputs, jobs, results
from benchmarks.kernels.cases import CASES
from kfc_runtime.home import Home


def run(configs: Path | None = None, names: Sequence[str] = ()) -> Iterator[Figure | str]:
    cases = [case for case in CASES if not names or case.name in names]
    # Before the first build, so that a missing config does not show an hour later.
    syzbots = {case: inputs.syzbot_config(configs, case.config) for case in cases if case.config}
    cache = Home.from_settings().cache
    for case in cases:
        try:
            given = inputs.prepare(cache / "kernels", case, syzbots.get(case))
        except Unavailable as reason:
            yield f"{case.name}: not measured: {reason}"
            continue
        yield f"{case.name}: Linux {given.version}, {given.config.name}, a planted {case.bug.name}"
        if not case.repaired:
            yield from results.of(case, jobs.validate(given, cache))
            continue
        yield "  first `kfcctl validate` without a report, to get one"
        first = jobs.validate(given, cache)
        yield from results.of(case, first)
        if first.report is None:
            yield Figure("  there is a report for `kfcctl fix`", 0, at_least=1)
            continue
        yield "  then `kfcctl fix` with that report. The model is scripted and knows the fix: this is no fix rate"
        yield from results.of(case, jobs.fix(given, cache, first.report))
