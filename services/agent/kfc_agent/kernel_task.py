"""How a kernel crash is put to the model."""

from collections.abc import Sequence

import msgspec

from kfc_agent.templates import render
from kfc_bus.service import Blobs
from kfc_crash.decoding import decode, program_text, tidy
from kfc_crash.excerpt import excerpt
from kfc_crash.execution import Execution
from kfc_crash.injections import injected_fault
from kfc_crash.parser import parse
from kfc_crash.report import Report, Suspect
from kfc_history.cases import same_commit
from kfc_history.cutoff import day_of
from kfc_schemas.background import Background, Message
from kfc_schemas.events import BaselineDone
from kfc_schemas.evidence import SuspectFunction
from kfc_schemas.job import Job
from kfc_schemas.spec import Cutoff, Repair
from kfc_schemas.values import Blob
from kfc_text.showing import clip, one_line, readable, visible

SUSPECTS = 5
PATH_FUNCTIONS = 25
CRASH_CHARS = 16_000
"""Clipping takes the middle, where a KASAN report has its allocation and free stacks."""
REPRODUCER_HEAD_CHARS = 1500
REPRODUCER_TAIL_CHARS = 6500
"""A generated reproducer starts with set-up code. The calls that matter come last."""
INJECTION_CHARS = 4000
DISCUSSION_CHARS = 12_000


async def describe(job: Job, baseline: BaselineDone, blobs: Blobs, form: str) -> str:
    target, evidence = job.kernel, job.kernel_baseline
    report = await _report_in(evidence.report, blobs)
    # A hang that no watchdog has described says nothing of where it is, or of whether it is the reported one.
    reported = None if not target.repro or (report and report.stacks) else await _report_in(target.report, blobs)
    telling = reported or report
    located = () if reported else evidence.suspects
    background = _within(job.spec.cutoff, target.background or Background())
    own_injection = await _own_injection(job, baseline, blobs)
    return render(
        f"kernel_{form}",
        target=target,
        baseline=baseline,
        evidence=evidence,
        crash=clip(excerpt(report) if report else baseline.detail, CRASH_CHARS),
        reported_crash=clip(excerpt(reported), CRASH_CHARS) if reported else "",
        telling_title=reported.title if reported else baseline.title,
        suspects=_suspects(telling, located),
        is_located=bool(located),
        path=await _path(evidence.executed, blobs),
        has_executed=_is_offered(job, "executed"),
        injection=clip(own_injection or await _reported_injection(job, background, blobs), INJECTION_CHARS),
        injection_is_own=bool(own_injection),
        cause=background.cause and f"{background.cause.commit} {visible(one_line(background.cause.subject))}",
        discussion=clip("\n\n".join([await _said(each, blobs) for each in background.discussion]), DISCUSSION_CHARS),
        reproducer=_shortened(program_text(await blobs.get(target.repro))) if target.repro else None,
        experiments=_experiments(job),
    )


def _within(cutoff: Cutoff, background: Background) -> Background:
    """What the job may be told. The cut-off is applied here, so that it binds every submitter."""

    def is_early(date: str) -> bool:
        return cutoff.before is None or day_of(date) < day_of(cutoff.before)

    cause = background.cause
    if cause and (not is_early(cause.date) or any(same_commit(cause.commit, fix) for fix in cutoff.excluded_fixes)):
        cause = None
    # A thread may quote or describe a fix without naming it, so nothing in it can be shown to be free of one.
    messages = () if cutoff.excluded_fixes else background.discussion
    discussion = tuple(message for message in messages if is_early(message.date))
    return Background(cause=cause, injection=background.injection, discussion=discussion)


async def _report_in(log: Blob | None, blobs: Blobs) -> Report | None:
    return next(iter(parse(await blobs.get(log))), None) if log else None


async def _own_injection(job: Job, baseline: BaselineDone, blobs: Blobs) -> str:
    """The best source: it is of this tree, and of the very crash that the model is shown."""
    runs = (run for run in job.kernel_baseline.runs if run.crashed and run.title == baseline.title)
    for console in filter(None, (run.console for run in runs)):
        if fault := injected_fault(tidy(readable(await blobs.get(console))), [baseline.title or ""]):
            return fault
    return ""


async def _reported_injection(job: Job, background: Background, blobs: Blobs) -> str:
    for log in filter(None, (job.kernel.report, background.injection)):
        if fault := injected_fault(decode(await blobs.get(log))):
            return fault
    return ""


async def _said(message: Message, blobs: Blobs) -> str:
    heading = one_line(f"{message.author or 'Someone'} wrote{f' on {message.date[:10]}' if message.date else ''}:")
    return visible(f"{heading}\n{readable(await blobs.get(message.text))}")


def _is_offered(job: Job, name: str) -> bool:
    """Codex has only its own tools."""
    is_served = any(tool.name == name for tools in job.tools.values() for tool in tools)
    return is_served and not job.spec.task.traits.has_own_loop


def _experiments(job: Job) -> int:
    task = job.spec.task
    return task.limits.experiments if _is_offered(job, "experiment") and isinstance(task, Repair) else 0


async def _path(executed: Blob | None, blobs: Blobs) -> str:
    visits = msgspec.json.decode(await blobs.get(executed), type=Execution).path() if executed else []
    return "\n".join(map(str, visits[-PATH_FUNCTIONS:]))


def _suspects(report: Report | None, located: Sequence[SuspectFunction]) -> str:
    lines = [f"Guilty file: {report.guilty_file}"] if report and report.guilty_file else []
    ranked: Sequence[Suspect | SuspectFunction] = located or (report.suspects if report else ())
    # The ranking also guesses at files that the report does not name, which this tree may not have.
    named = [each for each in ranked if each.function or each.line]
    for number, each in enumerate(named[:SUSPECTS], 1):
        place = f"{each.file}:{each.line}" if each.file and each.line else each.file
        lines.append(f"{number}. {' '.join(filter(None, (place, each.function)))} ({each.score:.0%}): {each.reason}")
    return "\n".join(lines)


def _shortened(reproducer: str) -> str:
    left_out = len(reproducer) - REPRODUCER_HEAD_CHARS - REPRODUCER_TAIL_CHARS
    if left_out <= 0:
        return reproducer
    head, tail = reproducer[:REPRODUCER_HEAD_CHARS], reproducer[-REPRODUCER_TAIL_CHARS:]
    return f"{head}\n[... {left_out} characters left out ...]\n{tail}"
