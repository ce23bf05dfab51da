"""What a challenger's program shows, from its runs with and without a patch, for kernels and projects alike."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from kfc_bus.service import Work
from kfc_schemas.events import ComparisonDone, ComparisonRequested, Sign
from kfc_schemas.values import Verdict
from kfc_schemas.wording import counted
from kfc_text.showing import clip

RUNS = 3
"""On each side, before a difference counts. Two sides that are alike differ in all of them at most once in 64."""

_BEFORE_CHARS = 1000
_DETAIL_CHARS = 4500


@dataclass(frozen=True)
class Outcome:
    """Of one run."""

    kind: Literal["passed", "failed", "bug", "crashed"]
    """`crashed` is a kernel's crash or hang that is not the bug."""
    text: str
    """Follows "the program"."""
    detail: str = ""


class DidNotRun(Exception):
    """Its text follows "the program"."""


Side = Callable[[], Awaitable[Outcome]]


def finding(before: Sequence[Outcome], after: Sequence[Outcome], *, is_test: bool) -> Verdict | Sign | None:
    """A project's test has only its exit status to say that the bug is there."""
    then, now = ({run.kind for run in side} for side in (before, after))
    if "bug" in now:
        return Verdict.SAME_CRASH
    if {run.text for run in after if run.kind == "crashed"} - {run.text for run in before}:
        # An earlier crash may have kept the unpatched kernel from getting as far as this one.
        return Verdict.REGRESSION if now == {"crashed"} and then <= {"passed", "failed"} else "other-crash"
    if now != {"failed"}:
        return None
    return "changed-behaviour" if then == {"passed"} else "fails-on-both" if is_test and then == {"failed"} else None


async def compared(request: ComparisonRequested, work: Work, unpatched: Side, patched: Side) -> ComparisonDone:
    """A program that has broken another patch gets all its runs, as does any where the bug is flaky."""
    is_test = work.job.spec.target.kind == "project"
    is_doubted = request.attempt >= 0 or bool(work.job.baseline and work.job.baseline.flaky)
    before: list[Outcome] = []
    after: list[Outcome] = []
    for number in range(1, RUNS + 1):
        work.progress(f"running a challenger's program with and without the patch: run {number}")
        try:
            before.append(await unpatched())
            after.append(await patched())
        except DidNotRun as problem:
            return await not_run(request, work, str(problem))
        found = finding(before, after, is_test=is_test)
        if found is Verdict.SAME_CRASH or not (found or is_doubted):
            break
    then, now = _worst(before), _worst(after)
    passes = now.kind == "passed"
    # Its readers have the bug's report already, and need the room for the patched side's.
    earlier = "" if then.kind == "bug" else clip(then.detail.strip(), _BEFORE_CHARS)
    details = {"Without": earlier, "With": clip(now.detail.strip(), _DETAIL_CHARS - len(earlier))}
    return await _done(
        request,
        work,
        reason=_reason(before, after),
        detail="\n\n".join(f"{side} the patch:\n{text}" for side, text in details.items() if text),
        passes=passes,
        meets_bug=then.kind == "bug" or (is_test and passes and then.kind == "failed"),
        **{"verdict" if isinstance(found, Verdict) else "sign": found},
    )


async def not_run(request: ComparisonRequested, work: Work, reason: str) -> ComparisonDone:
    return await _done(request, work, reason=reason, ran=False)


async def _done(request: ComparisonRequested, work: Work, **fields: Any) -> ComparisonDone:
    return ComparisonDone(attempt=request.attempt, program=await work.blobs.put(request.program.encode()), **fields)


def _worst(runs: Sequence[Outcome]) -> Outcome:
    return min(runs, key=lambda run: ("bug", "crashed", "failed", "passed").index(run.kind))


def _reason(before: Sequence[Outcome], after: Sequence[Outcome]) -> str:
    then, now = _told(before), _told(after)
    both = f"{now} with and without the patch" if now == then else f"{now} with the patch, and {then} without it"
    return f"{both}, in {len(after)} runs each" if len(after) > 1 else both


def _told(runs: Sequence[Outcome]) -> str:
    worst = _worst(runs)
    alike = sum(run.kind == worst.kind for run in runs)
    return worst.text if alike == len(runs) else f"{worst.text} {counted(alike, 'time')}"


def by_status(status: int | None, output: str) -> Outcome:
    if status is None:
        return Outcome("failed", "does not end", output)
    return Outcome("failed", f"exits with {status}", output) if status else Outcome("passed", "passes", output)
