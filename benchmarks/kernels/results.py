"""A job's figures."""

from collections.abc import Iterator
from typing import Any

from benchmarks.figures import Figure
from benchmarks.kernels.cases import Case
from benchmarks.kernels.jobs import Outcome


def of(case: Case, outcome: Outcome) -> Iterator[Figure | str]:
    result = outcome.result
    verdict = result.get("verdict")
    yield Figure(f"  the verdict is `fixed` (it is {verdict or 'missing'})", int(verdict == "fixed"), at_least=1)
    if outcome.log:
        yield f"  why: {result.get('reason', 'kfcctl refused the job, as it says above')}"
        yield f"  the log is kept in KFC_HOME={outcome.log}"
    yield from (f"  flag: {flag}" for flag in result.get("flags", ()))
    yield from (f"  remark: {remark}" for remark in result.get("remarks", ()))
    if baseline := result.get("baseline"):
        yield f"  crash: {result['title'] if outcome.report else 'none'}"
        yield from _build(case, baseline, must_be_small=outcome.command == "fix")
    yield Figure("  the whole job", outcome.seconds, "s")


def _build(case: Case, baseline: dict[str, Any], *, must_be_small: bool) -> Iterator[Figure | str]:
    compiler, files, whole = baseline["compiler"], baseline["files"], baseline["whole_files"]
    if case.compiler:
        yield Figure(
            f"  the compiler is {case.compiler} (it is {compiler})", int(case.compiler in compiler), at_least=1
        )
    else:
        yield f"  compiler: {compiler}"
    # The most that is under a quarter.
    most = (whole - 1) // 4 if must_be_small else None
    yield Figure(f"  files compiled, of the config's {whole:,} (scope: {baseline['scope']})", files, at_most=most)
    cached = " (it was in the cache)" if baseline["build_cached"] else ""
    yield Figure(f"  the unpatched build{cached}", baseline["build_seconds"], "s")
