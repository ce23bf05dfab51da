"""Events as lines, and conversations as transcripts."""

from collections.abc import Iterator

from kfc.reports.outcome import opinion
from kfc_schemas import events as ev
from kfc_schemas.address import Record
from kfc_schemas.job import KNOWN_FIX_ATTEMPT, Attempt, Job
from kfc_schemas.wording import cost, counted, seat_name
from kfc_text.showing import one_line


def describe(record: Record) -> str:
    event = record.event
    said = _job_event(record) or _aid_event(event) or _challenge_event(event) or _search_event(event)
    return one_line(_where(event) + (said or _attempt_event(event)), 300)


def _where(event: ev.Event) -> str:
    names = (("attempt", seat_name), ("round", "round {}".format))
    parts = (named(getattr(event, field)) for field, named in names if getattr(event, field, None))
    step = "" if hasattr(event, "round") or not hasattr(event, "step") else f", step {event.step}"
    where = ", ".join(parts) + step
    if getattr(event, "attempt", None) == KNOWN_FIX_ATTEMPT:
        where = where.replace("round", "known fix")
    return f"{where}: " if where else ""


def _job_event(record: Record) -> str:
    match event := record.event:
        case ev.CrashSubmitted():
            backport = getattr(event.task, "earlier", None)
            return f"job {record.job} submitted for {getattr(backport, 'name', event.source.origin)}"
        case ev.EndpointChecked():
            return f"the model {event.model} answers"
        case ev.BaselineRequested() if event.repro:
            return "measuring how often the reproducer fires"
        case ev.BaselineRequested():
            return "reproducing on the unpatched tree"
        case ev.BaselineDone():
            return event.reason if not event.title or event.title in event.reason else f"{event.title}: {event.reason}"
        case ev.CommitsListed(line=line):
            return f"{counted(line.count, 'commit')} to search, {line.suspicious} of them touching a suspect"
        case ev.ProbeRequested():
            return f"trying {event.commit:.12}" + (f" {event.amendment}" if event.amendment else "")
        case ev.ProbeDone(probe=probe):
            return f"{probe.outcome}: {probe.name} ({one_line(probe.commit.subject, 60)}): {probe.finding}"
        case ev.BisectionEnded():
            return event.blame.reason
        case ev.ToolsOffered() | ev.BriefReady():
            return "tools: " + ", ".join(tool.name for tool in event.tools)
        case ev.JobFinished():
            return f"{event.verdict}: {event.reason}"
        case ev.WorkFailed() | ev.JobFailed():
            return f"{event.kind} failure: {event.message}"
        case ev.UnknownEvent():
            return f"a {event.original_type} that this version cannot read: {event.problem}"
        case _:
            return ""


def _aid_event(event: ev.Event) -> str:
    match event:
        case ev.DeadlineSet():
            return f"{event.seconds:g} s to answer"
        case ev.KnownFixesFound():
            found = [f"known fixes to try: {len(event.fixes)}"] if event.fixes else []
            return "; ".join([*found, *event.notes])
        case ev.PlanReady():
            return "; ".join([*([counted(len(event.cases), "similar case")] if event.cases else []), *event.notes])
        case ev.MemoryRecalled() if event.lessons:
            return f"recalled {counted(len(event.lessons), 'lesson')}"
        case ev.PatchGraded():
            return f"{event.model} graded the patch {event.grade or 'with no usable reply'}: {event.reason}"
        case ev.ReviewRequested():
            return "reviewing in a fresh context"
        case ev.ReviewDone():
            return f"review: {opinion(event)}"
        case ev.LessonForgotten():
            return f"forgot the lesson {event.lesson}"
        case ev.LessonLearned():
            return "; ".join([f"learned {counted(len(event.lessons), 'lesson')}", *event.notes])
        case _:
            return ""


def _challenge_event(event: ev.Event) -> str:
    match event:
        case ev.ChallengeRequested():
            return "a fresh context tries to break the patch"
        case ev.ComparisonRequested():
            return "running a challenger's program with and without the patch"
        case ev.ComparisonDone():
            return f"{event.verdict}: " * bool(event.verdict) + f"a challenger's program {event.reason}"
        case ev.ObjectionRaised():
            return f"objects: {event.text}"
        case _:
            return ""


def _search_event(event: ev.Event) -> str:
    match event:
        case ev.SearchRequested():
            return "looking for a program that gives the reported crash"
        case ev.ProgramSubmitted():
            return "running a program"
        case ev.ProgramRan():
            return f"the program {event.reason}"
        case ev.ShrinkRequested():
            return "shrinking the program"
        case ev.ProgramShrunk():
            left = f"{event.statements} of its {event.original_statements} statements are left"
            return left if event.is_minimal else f"{left}, and the time for shrinking is up"
        case _:
            return ""


def _attempt_event(event: ev.Event) -> str:
    match event:
        case ev.CodexEvent():
            said = f"{event.usage.tokens} tokens, cost {cost(event.usage)}" if event.usage.tokens else event.text
            return f"Codex {event.kind}: {said}".removesuffix(": ")
        case ev.ModelRequested() if event.codex:
            return "starting Codex"
        case ev.ModelRequested():
            return f"asking for a reply ({event.mode} calls)"
        case ev.ModelReplied():
            size = f"{counted(len(event.calls), 'call')}, {event.usage.tokens} tokens, cost {cost(event.usage)}"
            return f"{size}: {event.text}" if event.text else size
        case ev.ModelRefused():
            return f"{event.kind}: {event.message}"
        case ev.ModelCorrected():
            return f"no usable call: {event.text}"
        case ev.ToolCall():
            return f"{event.name} {event.arguments}"
        case ev.ToolResult():
            return f"{'error: ' if event.error else ''}{event.output}"
        case ev.PatchSubmitted():
            doing = "confirming in fresh runs" if event.confirmation else "validating"
            return f"{doing} {event.subject or 'the patch'}"
        case ev.ValidationDone():
            return f"{event.verdict}{' (flagged)' if event.flags else ''}: {event.reason}"
        case ev.AttemptEnded():
            return f"ended: {event.reason}"
        case _:
            return ""


def transcript(job: Job) -> Iterator[str]:
    yield from _conversations([job.search] if job.search else [])
    if job.brief:
        yield f"=== Task\n{job.brief.task.rstrip()}\n"
    yield from _conversations([each for each in job.conversations if each is not job.search])


def _conversations(attempts: list[Attempt]) -> Iterator[str]:
    for attempt in attempts:
        name = seat_name(attempt.number).capitalize()
        if attempt.brief:
            yield f"=== {name}\n{attempt.brief.task.rstrip()}\n"
        for turn in attempt.turns:
            yield f"=== {name}, step {turn.reply.step} ({turn.reply.model})"
            if turn.reply.text.strip():
                yield turn.reply.text.strip()
            for index, call in enumerate(turn.reply.calls):
                yield f"> {call.name} {call.arguments}"
                if index < len(turn.results):
                    yield turn.results[index].output.rstrip()
            if turn.correction:
                yield turn.correction
            yield ""
        if attempt.end_reason:
            yield f"=== {name} ended: {attempt.end_reason}\n"
