"""The opening of a job's conversations."""

from msgspec.structs import replace

from kfc_agent import challenger_tools, kernel_task, own_tools, project_task, search_tools, sequels
from kfc_agent.decide import TOOL_QUEUES
from kfc_agent.templates import render
from kfc_bus.service import Blobs
from kfc_crash.decoding import decode
from kfc_crash.parser import parse
from kfc_schemas.address import AID_QUEUES, Queue
from kfc_schemas.events import BaselineDone, BriefReady, ChallengeRequested
from kfc_schemas.evidence import UNBUILT
from kfc_schemas.job import KNOWN_FIX_ATTEMPT, Job
from kfc_schemas.spec import Cutoff, Limits, Repair
from kfc_schemas.values import ToolSpec
from kfc_text.showing import clip, readable

_DESCRIBERS = {"kernel": kernel_task.describe, "project": project_task.describe}
_FOR_AUTHORS = ("edit", "compile", "experiment", *(tool.name for tool in own_tools.SPECS))
_MESSAGE_CHARS = 4000
_DIFF_CHARS = 20_000


async def write_brief(job: Job, blobs: Blobs) -> BriefReady:
    tools = (*_served(job), *own_tools.specs_for(job))
    sections = [await task_text(job, blobs)]
    # A cut-off may hide the guilty commit.
    if job.blame and job.spec.cutoff == Cutoff():
        sections.append(render("blame", blame=job.blame))
    if job.plan:
        tried = [submission for submission in job.submissions if submission.patch.attempt == KNOWN_FIX_ATTEMPT]
        notes = job.known_fixes.notes if job.known_fixes else ()
        sections.append(render("plan", plan=job.plan, tried=tried, notes=notes))
    if job.recalled and job.recalled.lessons:
        sections.append(render("lessons", lessons=job.recalled.lessons))
    sections.append(await sequels.describe(job, blobs))
    return BriefReady(
        system=render("system", tool_names=[tool.name for tool in tools], limits=_limits(job)),
        task="\n\n".join(filter(None, sections)),
        tools=tools,
        text_tools=render("text_tools", tools=tools),
    )


async def write_early_brief(job: Job, blobs: Blobs) -> BriefReady:
    """As if the report had been taken on trust, and without what only the validator can give."""
    target = replace(job.kernel, vmcore=None)
    text = decode(await blobs.get(target.report)) if target.report else ""
    title = next((report.title for report in parse(text)), job.spec.title)
    on_trust = BaselineDone(reason="", title=title, detail=text, evidence=replace(UNBUILT, report=target.report))
    tools = {queue: offered for queue, offered in job.tools.items() if queue != Queue.COMPILER}
    brief = await write_brief(
        replace(job, spec=replace(job.spec, target=target), baseline=on_trust, tools=tools), blobs
    )
    return replace(brief, task=f"{brief.task}\n\n{render('head_start', has_reproducer=bool(target.repro))}")


async def write_challenge(job: Job, request: ChallengeRequested, blobs: Blobs) -> BriefReady:
    """It holds nothing that the author wrote but the patch and its message."""
    if not (job.brief and (submission := job.judged(request.diff))):
        raise ValueError("a challenge cannot precede its patch's verdict")
    tools = (*(tool for tool in job.brief.tools if tool.name not in _FOR_AUTHORS), *challenger_tools.SPECS)
    patch = render(
        "challenge_task",
        message=clip(f"{submission.patch.subject}\n\n{submission.patch.explanation}", _MESSAGE_CHARS),
        diff=clip(readable(await blobs.get(request.diff)), _DIFF_CHARS),
        submission=submission,
    )
    return BriefReady(
        system=render("challenge", kind=job.spec.target.kind, budget=request.budget),
        task=f"{await task_text(job, blobs, 'facts')}\n\n{patch}",
        tools=tools,
        text_tools=render("text_tools", tools=tools),
    )


async def write_search(job: Job, blobs: Blobs) -> BriefReady:
    tools = (*(tool for tool in _served(job) if tool.name not in (*_FOR_AUTHORS, "diff")), *search_tools.SPECS)
    return BriefReady(
        system=render("search", limits=_limits(job)),
        task=await task_text(job, blobs, "search"),
        tools=tools,
        text_tools=render("text_tools", tools=tools),
    )


def _served(job: Job) -> list[ToolSpec]:
    return [tool for queue in (*TOOL_QUEUES, *AID_QUEUES) for tool in job.tools.get(queue, ())]


def _limits(job: Job) -> Limits:
    return job.spec.task.limits if isinstance(job.spec.task, Repair) else Limits()


async def task_text(job: Job, blobs: Blobs, form: str = "task") -> str:
    """The `facts` are the failure without the advice on how to mend it."""
    if job.baseline is None:
        raise ValueError("a brief cannot precede the job's baseline")
    return await _DESCRIBERS[job.spec.target.kind](job, job.baseline, blobs, form)
