"""The plan: similar cases and suspects, and what a model makes of them."""

import asyncio
import json
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from kfc_bus.service import Work
from kfc_crash.report import Suspect
from kfc_history.search import Match
from kfc_llm.client import ModelClient
from kfc_llm.prompts import Prompt, question
from kfc_llm.replies import Refused, objects_in
from kfc_llm.settings import ModelSettings
from kfc_planner import suspects
from kfc_planner.accounts import account
from kfc_schemas.errors import KfcError
from kfc_schemas.events import PlanReady
from kfc_schemas.plans import Lead, SimilarCase
from kfc_schemas.spec import Repair
from kfc_text.showing import clip, one_line

MAX_CASES = 5

_PROMPT = Path(__file__).with_name("plan.md")
_PARTS = ("hypotheses", "strategy", "steps")
_MAX_SUSPECTS = 5
_MAX_LEADS = 6
_LEAD_CHARS = 600
_CRASH_CHARS = 6000
_FIRST_ACCOUNT_CHARS = 3600
"""Each later case gets less."""
_SHARE_OF_DEADLINE = 0.75
"""The cases must arrive in time even if the model does not."""


def outline(own: Sequence[Suspect], leads: Sequence[Match]) -> PlanReady:
    leads = leads[:MAX_CASES]
    if not leads:
        return PlanReady(notes=("history has no similar crash",))
    cases = (
        SimilarCase(
            id=match.case.id,
            title=one_line(match.title),
            score=match.score,
            url=match.case.url,
            account=account(match.case, _FIRST_ACCOUNT_CHARS // place),
        )
        for place, match in enumerate(leads, 1)
    )
    ranked = (
        Lead(text=one_line(f"{each.place} ({each.reason})"), cases=tuple(each.cases))
        for each in suspects.rank(own, leads)[:_MAX_SUSPECTS]
    )
    return PlanReady(cases=tuple(cases), suspects=tuple(ranked))


async def written(plan: PlanReady, crash: str, task: Repair, work: Work) -> PlanReady:
    """Whatever goes wrong with the model, the outline stands."""
    settings = await asyncio.to_thread(ModelSettings.of, task)
    if not (plan.cases and task.traits.asks_model and settings.model):
        return plan
    try:
        async with ModelClient(settings) as client:
            timeout = task.aids.model_seconds * _SHARE_OF_DEADLINE
            reply = await client.complete(
                _request(plan, crash), work.job.wire, price=task.price, timeout=timeout, progress=work.progress
            )
    except KfcError as error:
        return _noting(plan, str(error))
    if isinstance(reply, Refused):
        return _noting(plan, reply.message)
    return with_reply(replace(plan, usage=reply.usage), reply.text)


def with_reply(plan: PlanReady, text: str) -> PlanReady:
    answers = objects_in(text.rpartition("</think>")[2])
    fields = next((found for found in answers if found.keys() & _PARTS), {})
    hypotheses, strategies, steps = (_leads(fields.get(name), plan) for name in _PARTS)
    if hypotheses or strategies or steps:
        return replace(plan, hypotheses=hypotheses, strategy=next(iter(strategies), None), steps=steps)
    if fields.get("hypotheses") == []:
        return _noting(plan, "it found that none of the cases bears on this crash")
    return _noting(plan, "its reply was not a plan that cites the cases")


def _request(plan: PlanReady, crash: str) -> Prompt:
    """As JSON, so that no text from outside can pass for an instruction's frame."""
    evidence = {
        "crash": clip(crash, _CRASH_CHARS),
        "suspects": [suspect.text for suspect in plan.suspects],
        "cases": [
            {"case": number, "title": case.title, "likeness": case.score, "account": case.account}
            for number, case in enumerate(plan.cases, 1)
        ],
    }
    return question(_PROMPT.read_text(encoding="utf-8").strip(), json.dumps(evidence, indent=1))


def _leads(value: object, plan: PlanReady) -> tuple[Lead, ...]:
    """A lead that cites none of the cases is a guess, which the agent can make as well with the source at hand."""
    ids = {case.id: case.id for case in plan.cases} | {str(at): case.id for at, case in enumerate(plan.cases, 1)}
    leads = []
    for item in value if isinstance(value, list) else [value]:
        match item:
            case {"text": str(text), "cases": list(cited)} if text.strip():
                if cases := tuple(dict.fromkeys(ids[str(each)] for each in cited if str(each) in ids)):
                    leads.append(Lead(text=one_line(text.encode(errors="replace").decode(), _LEAD_CHARS), cases=cases))
    return tuple(leads[:_MAX_LEADS])


def _noting(plan: PlanReady, cause: str) -> PlanReady:
    return replace(plan, notes=(*plan.notes, one_line(f"the model wrote no plan: {cause}")))
