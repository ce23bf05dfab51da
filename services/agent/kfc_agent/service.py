"""The agent service: a job's decisions, and the work on the model queue, which is all of its I/O."""

import asyncio
import json

import msgspec
from msgspec.structs import asdict, replace

from kfc_agent import single_shot, truncation
from kfc_agent.brief import write_brief, write_challenge, write_early_brief, write_search
from kfc_agent.conversation import prompt_for
from kfc_agent.decide import decide
from kfc_agent.replies import to_event
from kfc_agent.reviewer import read_review, review_prompt, reviewed
from kfc_bus.service import Service, Work, Worker
from kfc_llm.client import ModelClient
from kfc_llm.complaints import tools_refused
from kfc_llm.replies import Refused
from kfc_llm.settings import ModelSettings
from kfc_runtime.home import Home
from kfc_schemas import events as ev
from kfc_schemas.address import Queue
from kfc_schemas.errors import BadInput, KfcError
from kfc_schemas.spec import Repair
from kfc_schemas.values import SEARCH, Trajectory
from kfc_text.showing import one_line
from kfc_workspace.trees import TreeStore

CONCURRENCY = 64
"""A model request only waits on the network."""
REVIEW_PAUSE_SECONDS = 1.5
"""Allows two quick retries. A verdict does not wait out an outage for the sake of an opinion."""


def create(home: Home) -> Service:
    worker = ModelWorker(home)
    return Service("agent", [Worker(Queue.MODEL, worker.handle, CONCURRENCY)], decide, worker.close)


class ModelWorker:
    def __init__(self, home: Home) -> None:
        self._trees = TreeStore(home.cache)
        self._clients: dict[ModelSettings, ModelClient] = {}

    async def handle(self, request: ev.Request, work: Work) -> ev.Reply:
        match request, work.job.spec.task:
            case ev.BriefRequested(), Repair(single_shot=True):
                return await single_shot.brief(work, self._trees)
            case ev.BriefRequested(early=True), _:
                return await write_early_brief(work.job, work.blobs)
            case ev.BriefRequested(), _:
                return await write_brief(work.job, work.blobs)
            case ev.ChallengeRequested() as challenge, _:
                return await write_challenge(work.job, challenge, work.blobs)
            case ev.SearchRequested(), _:
                return await write_search(work.job, work.blobs)
            case ev.EndpointCheckRequested(), Repair() as task:
                wire = await (await self._client(task)).check(task.tool_mode, work.job.wire)
                return ev.EndpointChecked(model=wire.model, wire=wire)
            case ev.ModelRequested() as asked, Repair() as task:
                return await (_recorded_reply if task.traits.is_recorded else self._ask)(asked, task, work)
            case ev.ReviewRequested() as wanted, Repair() as task:
                return await (_recorded_review if task.traits.is_recorded else self._review)(wanted, task, work)
            case _:
                raise BadInput(f"the model queue does not serve {type(request).__name__} for this job")

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    async def _client(self, task: Repair) -> ModelClient:
        """Settings are read for each request, so that a job can be resumed once the key in their file is mended."""
        settings = await asyncio.to_thread(ModelSettings.of, task)
        if settings not in self._clients:
            self._clients[settings] = ModelClient(settings)
        return self._clients[settings]

    async def _ask(self, request: ev.ModelRequested, task: Repair, work: Work) -> ev.Reply:
        client, job = await self._client(task), work.job
        outcome = await client.complete(
            prompt_for(job, request), job.wire, price=task.price, timeout=request.timeout, progress=work.progress
        )
        if not isinstance(outcome, Refused):
            reply = await asyncio.to_thread(to_event, request, outcome)
            reply = replace(reply, warning=truncation.warning(job, request, reply.usage.input_tokens))
            return single_shot.with_calls(reply) if task.single_shot else reply
        if outcome.kind == "no-native-tools" and task.tool_mode == "native":
            raise tools_refused(outcome.message)
        return ev.ModelRefused(
            attempt=request.attempt, step=request.step, kind=outcome.kind, message=outcome.message, wire=outcome.wire
        )

    async def _review(self, request: ev.ReviewRequested, task: Repair, work: Work) -> ev.ReviewDone:
        prompt = await review_prompt(work.job, request, work.blobs)
        try:
            client = await self._client(task)
            outcome = await client.complete(
                prompt, work.job.wire, price=task.price, timeout=request.timeout, longest_pause=REVIEW_PAUSE_SECONDS
            )
        except KfcError as error:
            return _no_review(request, str(error))
        if isinstance(outcome, Refused):
            return _no_review(request, outcome.message)
        return await asyncio.to_thread(read_review, request, outcome)


def _no_review(request: ev.ReviewRequested, problem: str) -> ev.ReviewDone:
    return ev.ReviewDone(attempt=request.attempt, round=request.round, problem=one_line(problem))


async def _trajectory(task: Repair, work: Work) -> Trajectory:
    if task.trajectory is None:
        raise BadInput("the replay driver needs a trajectory")
    try:
        # Given bytes, `json` detects a byte order mark and UTF-16.
        return msgspec.convert(json.loads(await work.blobs.get(task.trajectory)), Trajectory)
    except (ValueError, msgspec.ValidationError) as error:
        raise BadInput(f"the trajectory cannot be read: {error}") from None


async def _recorded_review(request: ev.ReviewRequested, task: Repair, work: Work) -> ev.ReviewDone:
    for review in (await _trajectory(task, work)).reviews:
        if review.diff == reviewed(work.job, request).patch.diff.digest:
            return ev.ReviewDone(
                attempt=request.attempt, round=request.round, root_cause=review.root_cause, objections=review.objections
            )
    return _no_review(request, "the recorded trajectory has no review of this patch")


async def _recorded_reply(request: ev.ModelRequested, task: Repair, work: Work) -> ev.Reply:
    trajectory = await _trajectory(task, work)
    if challenge := work.job.attempt(request.attempt).challenge:
        replies = next((each.replies for each in trajectory.challenges if each.diff == challenge.diff.digest), ())
    elif request.attempt == SEARCH:
        replies = trajectory.search
    else:
        replies = trajectory.attempts[request.attempt - 1] if request.attempt <= len(trajectory.attempts) else ()
    if request.step > len(replies):
        message = "the recorded trajectory has no more replies"
        return ev.ModelRefused(attempt=request.attempt, step=request.step, kind="trajectory-ended", message=message)
    recorded = asdict(replies[request.step - 1])
    return ev.ModelReplied(attempt=request.attempt, step=request.step, model="replay", **recorded)
