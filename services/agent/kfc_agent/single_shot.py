"""The baseline that an agent is measured against: excerpts of the source, one reply and no tools."""

import asyncio
import json
import re

from msgspec.structs import replace

from kfc_agent import excerpts
from kfc_agent.brief import task_text
from kfc_agent.templates import render
from kfc_bus.service import Work
from kfc_schemas.events import BriefReady, ModelReplied
from kfc_schemas.values import Call
from kfc_workspace.trees import TreeStore

_EDIT = re.compile(
    r"^[ \t#*`]*(?P<path>[^\s`*]+)[ \t*`:]*\n+(?:```\w*\n)?"
    r"<{5,} SEARCH *\n(?P<old>.*?)^={5,} *\n(?P<new>.*?)^>{5,} REPLACE *$",
    re.M | re.S,
)
_SUBJECT = re.compile(r"^\W*Subject:\W*(.+)$", re.M)


async def brief(work: Work, trees: TreeStore) -> BriefReady:
    task = await task_text(work.job, work.blobs)
    tree = await trees.open(work.job.spec.source, work.blobs)
    shown = await asyncio.to_thread(excerpts.choose, work.job, tree.path)
    return BriefReady(system=render("single_shot"), task=render("excerpts", task=task, excerpts=shown), tools=())


def with_calls(reply: ModelReplied) -> ModelReplied:
    """The reply's edits, as the calls that make and submit them. The model never sees their results."""
    text = reply.text.replace("\r\n", "\n").rpartition("</think>")[2]
    edits = list(_EDIT.finditer(text))
    if not edits:
        return replace(reply, calls=())
    subject = _SUBJECT.search(text)
    explanation = text[subject.end() if subject else 0 : edits[0].start()].strip()
    calls = [("edit", edit.groupdict()) for edit in edits]
    calls.append(("submit", {"subject": subject[1] if subject else "", "explanation": explanation}))
    return replace(reply, calls=tuple(Call(name=name, arguments=json.dumps(values)) for name, values in calls))
