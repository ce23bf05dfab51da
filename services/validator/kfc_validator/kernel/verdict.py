"""From what was seen to a verdict. Pure."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from kfc_crash.excerpt import excerpt
from kfc_crash.kinship import same_bug
from kfc_crash.report import Report
from kfc_schemas.evidence import KernelBaseline, Run
from kfc_schemas.spec import RunPolicy
from kfc_schemas.values import Verdict
from kfc_text.showing import clip, readable
from kfc_validator.findings import Doubt, Finding, Refuted
from kfc_validator.kernel import statistics
from kfc_validator.kernel.leaks import is_leak
from kfc_validator.kernel.observation import Boot, Observation
from kfc_validator.kernel.vm.arguments import DELAYS

DETAIL_CHARS = 8000

_MIN_BOOT_SECONDS = 60
_BOOT_MARGIN = 4


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    detail: str = ""
    title: str | None = None
    report: Report | None = None
    p_value: float | None = None
    best_possible: bool = False
    flags: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reproduction:
    """The outcome of a baseline."""

    verdict: Verdict | None
    reason: str
    crash: Observation | None = None
    alt_titles: tuple[str, ...] = ()


def titles_of(seen: Observation) -> tuple[str, ...]:
    return seen.report.titles if seen.report else (seen.title or "",)


def report_detail(report: Report) -> str:
    return clip(excerpt(report), DETAIL_CHARS)


def detail_of(seen: Observation) -> str:
    if seen.report:
        return report_detail(seen.report)
    parts = (("", seen.title or ""), ("Output:\n", readable(seen.output)), ("Console:\n", console_tail(seen.console)))
    return "\n".join(label + text for label, text in parts if text.strip())


def console_tail(console: bytes, lines: int = 40) -> str:
    return clip("\n".join(readable(console).splitlines()[-lines:]), DETAIL_CHARS)


def judge_baseline(runs: Sequence[Observation], watch_seconds: float, reported: Report | None) -> Reproduction:
    crashes = [run for run in runs if run.crashed]
    if not crashes:
        if all(run.outcome == "did-not-run" for run in runs):
            return Reproduction(
                Verdict.DID_NOT_RUN, f"the reproducer did not run on the unpatched kernel: {runs[0].title}"
            )
        status = next((run.exit_status for run in runs if run.exit_status), None)
        hint = f"; the reproducer exits with status {status}" if status else ""
        counts = f"0 of {len(runs)} runs crashed in {watch_seconds:g} s each"
        return Reproduction(Verdict.NOT_REPRODUCED, f"not reproduced on base: {counts}{hint}")
    frequency = Counter(run.title for run in crashes)

    def is_intact(run: Observation) -> bool:
        return run.report is not None and not run.report.corrupted

    chosen = max(
        crashes, key=lambda run: (shows([run], reported), is_intact(run), frequency[run.title], bool(run.dump))
    )
    failed = "leaked" if is_leak(chosen.report) else "crashed"
    reason = f"{len(crashes)} of {len(runs)} runs {failed}, within {max(run.seconds for run in crashes):.1f} s"
    if len(frequency) > 1:
        reason += f", with {len(frequency)} different titles"
    others = dict.fromkeys(title for run in crashes for title in titles_of(run) if title != chosen.title)
    return Reproduction(None, reason, chosen, tuple(others))


def is_reported(run: Observation, reported: Report) -> bool:
    if run.report:
        return same_bug(run.report, reported)
    # The kernel's watchdog does not always get to speak.
    return run.outcome == "hang" and reported.kind in DELAYS


def shows(runs: Sequence[Observation], reported: Report | None) -> bool:
    """Whether a run had the reported bug. With no report, any crash will do."""
    return any(run.crashed and (reported is None or is_reported(run, reported)) for run in runs)


def for_another_crash(baseline: KernelBaseline, judgement: Judgement) -> Judgement:
    """What a verdict is worth when the crash that occurs is not the reported one."""
    if baseline.shows_reported or judgement.verdict is not Verdict.FIXED:
        return judgement
    reason = f'the patch stops the crash that occurs, but the reported "{baseline.reported_title}" was never seen'
    return replace(judgement, verdict=Verdict.INCONCLUSIVE, reason=f"{reason}: {judgement.reason}", best_possible=True)


def on_kernel(baseline: KernelBaseline) -> str:
    """For the end of a reason."""
    if baseline.scope == "whole":
        return ""
    return f"; on a {baseline.scope} config of {baseline.files:,} of the {baseline.whole_files:,} files"


def comparable_crashes(runs: Sequence[Run], watch_seconds: float, run_seconds: float) -> int:
    """The baseline's crashes that a watch of the patched runs' length would have seen too."""
    return sum(run.crashed and (run.seconds <= run_seconds or watch_seconds <= run_seconds) for run in runs)


def planned_runs(baseline: KernelBaseline, policy: RunPolicy) -> int:
    """When no allowed number of runs can prove a fix, those allowed can still refute one."""
    return policy.runs or min(baseline.runs_needed or statistics.MIN_RUNS, policy.max_runs)


def fires_at_once(baseline: KernelBaseline) -> bool:
    """Whether every unpatched run crashed before the reproducer's first end, so that no luck with timing was needed."""
    return all(run.crashed and run.exit_status is None for run in baseline.runs)


def boot_seconds(baseline: KernelBaseline) -> float:
    """How long a patched kernel may take to boot."""
    return max(_MIN_BOOT_SECONDS, _BOOT_MARGIN * baseline.boot_seconds)


def judge_boot(baseline: KernelBaseline, known: Collection[str], boot: Boot) -> Refuted | None:
    """None if the kernel booted as well as the base did. `known` holds the titles of the baseline's crashes."""
    new = next((report for report in boot.reports if set(report.titles).isdisjoint(baseline.boot_warnings)), None)
    if boot.failure:
        detail = report_detail(new) if new else console_tail(boot.console)
        reason = f"the patched kernel does not boot: {boot.failure}"
        return Refuted(Verdict.BOOT_FAILED, reason, detail, new, new.title if new else None)
    if new:
        return _crash(Observation("crash", title=new.title, report=new), known, "while booting")
    return None


def decide(
    baseline: KernelBaseline,
    known: Collection[str],
    runs: Sequence[Observation],
    further_runs: Sequence[Observation] = (),
    findings: Sequence[Finding] = (),
) -> Judgement:
    """A run that went wrong, then the first refutation, then the first doubt, and only then the statistics."""
    if refuted := _refuted_by_runs(known, runs, further_runs):
        return _judgement(refuted)
    crashed = comparable_crashes(baseline.runs, baseline.watch_seconds, baseline.run_seconds)
    p = float(statistics.p_value(crashed, len(baseline.runs), len(runs))) if runs else None
    if refuted := next((each for each in findings if isinstance(each, Refuted)), None):
        return _judgement(refuted, p)
    if doubt := next((each for each in findings if isinstance(each, Doubt)), None):
        so_far = f"no crash in {len(runs)} runs, but " if runs else ""
        return Judgement(Verdict.INCONCLUSIVE, so_far + doubt.reason)
    if not runs:
        shown = "builds and passes the regression program" if baseline.regression else "builds"
        reason = f"the patch {shown}, but there is no reproducer to show that it fixes the crash"
        return Judgement(Verdict.INCONCLUSIVE, reason, best_possible=True)
    faults = "leaks" if any((run.title or "").startswith("memory leak") for run in baseline.runs) else "crashes"
    counts = f"{len(runs)} of {len(runs)} runs clean, against {crashed} {faults} in {len(baseline.runs)} unpatched"
    counts += f" (p = {p:.3g})"
    needed = statistics.runs_needed(crashed, len(baseline.runs))
    if needed is None:
        reason = f"runs of {baseline.run_seconds:g} s are shorter than the unpatched kernel took to crash"
        return Judgement(Verdict.INCONCLUSIVE, f"{counts}: {reason}", p_value=p)
    if len(runs) < needed:
        return Judgement(Verdict.INCONCLUSIVE, f"{counts}: a fix needs {needed} clean runs", p_value=p)
    return Judgement(Verdict.FIXED, counts, p_value=p)


def _refuted_by_runs(
    known: Collection[str], runs: Sequence[Observation], further_runs: Sequence[Observation]
) -> Refuted | None:
    if crashes := [run for run in runs if run.crashed]:
        telling = next((run for run in crashes if is_known(run, known)), crashes[0])
        return _crash(telling, known, f"in {len(crashes)} of {len(runs)} runs")
    if idle := next((run for run in runs if run.outcome != "clean"), None):
        return Refuted(Verdict.DID_NOT_RUN, f"the reproducer did not run: {idle.title}", detail_of(idle))
    if seen := next((run for run in further_runs if run.crashed and run.report), None):
        return _crash(seen, known, "in two guests' scans for leaks" if is_leak(seen.report) else "in a further run")
    return None


def _judgement(refuted: Refuted, p_value: float | None = None) -> Judgement:
    return Judgement(refuted.verdict, refuted.reason, refuted.detail, refuted.title, refuted.report, p_value)


def is_known(seen: Observation, known: Collection[str]) -> bool:
    return any(title in known for title in titles_of(seen))


def is_the_bug(seen: Observation, known: Collection[str], crash: Report | None) -> bool:
    """Another program may meet the bug under a title that the reproducer never gave it."""
    return is_known(seen, known) or bool(crash and seen.report and same_bug(seen.report, crash))


def _crash(seen: Observation, known: Collection[str], when: str) -> Refuted:
    same = is_known(seen, known)
    verdict, which = (Verdict.SAME_CRASH, "the same") if same else (Verdict.DIFFERENT_CRASH, "a different")
    return Refuted(
        verdict,
        f"{which} {'leak' if is_leak(seen.report) else 'crash'} {when}: {seen.title}",
        detail_of(seen),
        seen.report,
        seen.title,
    )
