"""The opening of a job's conversations."""

from kfc_agent import kernel_task, own_tools, project_task
from kfc_agent.decide import TOOL_QUEUES
from kfc_agent.templates import render
from kfc_bus.service import Blobs
from kfc_schemas.address import AID_QUEUES
from kfc_schemas.events import BriefReady
from kfc_schemas.job import KNOWN_FIX_ATTEMPT, Job
from kfc_schemas.spec import Limits, Repair

_DESCRIBERS = {"kernel": kernel_task.describe, "project": project_task.describe}


async def write_brief(job: Job, blobs: Blobs) -> BriefReady:
    tools = (*(tool for queue in (*TOOL_QUEUES, *AID_QUEUES) for tool in job.tools.get(queue, ())), *own_tools.SPECS)
    limits = job.spec.task.limits if isinstance(job.spec.task, Repair) else Limits()
    sections = [await task_text(job, blobs)]
    if job.plan:
        tried = [submission for submission in job.submissions if submission.patch.attempt == KNOWN_FIX_ATTEMPT]
        notes = job.known_fixes.notes if job.known_fixes else ()
        sections.append(render("plan", plan=job.plan, tried=tried, notes=notes))
    if job.recalled and job.recalled.lessons:
        sections.append(render("lessons", lessons=job.recalled.lessons))
    return BriefReady(
        system=render("system", tool_names=[tool.name for tool in tools], limits=limits),
        task="\n\n".join(filter(None, sections)),
        tools=tools,
        text_tools=render("text_tools", tools=tools),
    )


async def task_text(job: Job, blobs: Blobs) -> str:
    if job.baseline is None:
        raise ValueError("a brief cannot precede the job's baseline")
    return await _DESCRIBERS[job.spec.target.kind](job, job.baseline, blobs)
