"""What a backport or a revision takes over from an earlier job or a patch."""

import asyncio
import re
from dataclasses import replace
from typing import TypeVar

from msgspec import Struct, structs

from kfc.arguments import Kernel, Project
from kfc.inputs import Inputs
from kfc.mail import message, notes
from kfc.mail.exporting import draft_of
from kfc.session import Session
from kfc_schemas.backports import sighting_in
from kfc_schemas.earlier import Original
from kfc_schemas.errors import BadInput
from kfc_schemas.job import Job
from kfc_schemas.spec import KernelTarget, Validate
from kfc_text.showing import clip, readable
from kfc_workspace import mending
from kfc_workspace.diffs import as_text
from kfc_workspace.mending.mails import first_posted, posted

S = TypeVar("S", bound=Struct)

_MESSAGE_CHARS = 12_000
_FROM_GIT = re.compile(rb"From (?!0+ )([0-9a-f]{40}|[0-9a-f]{64}) Mon Sep 17")


def of_patch(data: bytes, files: Inputs) -> Original:
    text = as_text(data)
    mail = first_posted(text)
    if len(mending.read(mail, [])) != len(mending.read(text, [])):
        raise BadInput("that is a series of patches, and each needs a mail of its own; give them one at a time")
    written, commit = message.of_patch_file(mail), _FROM_GIT.match(mail)
    return Original(
        diff=files.keep(as_text(posted(mail, []))),
        mail=files.keep(mail),
        subject=written.subject,
        explanation=clip(written.body.strip(), _MESSAGE_CHARS),
        upstream=written.upstream or (readable(commit[1]) if commit else ""),
    )


async def of_job(session: Session, job: Job, files: Inputs) -> Original:
    """A person's patch goes on as they wrote it, and any other as its mail."""
    task, chosen = job.spec.task, job.chosen
    mail = (await draft_of(session, job)).data
    assert chosen
    applied = chosen.outcome.evidence and chosen.outcome.evidence.diff
    return structs.replace(
        of_patch(await session.bus.blobs.get(task.patch) if isinstance(task, Validate) else mail, files),
        diff=applied or chosen.patch.diff,
        job=job.id,
        credit=notes.credit(job, chosen),
        sighting=sighting_in(job),
    )


async def inherited(session: Session, job: Job, given: Kernel | Project | None) -> Inputs:
    """The job's target, but for the options that are given anew."""
    target, blobs = job.kernel if job.reproducer else job.spec.target, session.bus.blobs
    if given and given.kind != target.kind:
        raise BadInput(f"job {job.id} is of a {target.kind}, so it takes no options for a {given.kind}")
    if isinstance(target, KernelTarget):
        given = given if isinstance(given, Kernel) else Kernel()
        given = replace(given, config=given.config or await blobs.get(target.config))
        if target.repro and not given.repro:
            given = replace(given, repro=await blobs.get(target.repro))
        elif target.report and not (given.repro or given.report):
            given = replace(given, report=await blobs.get(target.report))
        else:
            target = structs.replace(target, syz=None)
    files = await asyncio.to_thread((given or Project()).read)
    files.target, files.title = _overlaid(target, files.target), files.title or job.title
    files.reporter = job.spec.reporter
    return files


def _overlaid(base: S, given: S) -> S:
    changes = {}
    for field in structs.fields(given):
        value = getattr(given, field.name)
        if field.name == "policy":
            changes[field.name] = _overlaid(getattr(base, field.name), value)
        elif value not in (field.default, {}):
            changes[field.name] = value
    return structs.replace(base, **changes)
