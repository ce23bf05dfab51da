"""One round: Codex works on the attempt's workspace until it stops or a cap is reached. The files are its answer."""

import asyncio
import json
import socket
import tempfile
from pathlib import Path
from typing import Any

from kfc_bus.service import Work
from kfc_bus.tools import MAX_OUTPUT_CHARS
from kfc_llm.relay import RelayClient
from kfc_llm.replies import Refused
from kfc_llm.settings import ModelSettings
from kfc_runtime.keys import own_mask
from kfc_runtime.limits import DiskAtRisk, Limits
from kfc_runtime.process import Finished
from kfc_sandbox.backends import logs_of
from kfc_sandbox.codex.journal import Journal
from kfc_sandbox.codex.program import check_nesting, find_codex, run_codex, write_home
from kfc_sandbox.codex.relay import relay
from kfc_sandbox.git_layer import GitLayer
from kfc_sandbox.pool import Lease, Pool
from kfc_schemas.codex import CodexOrder, CodexRound
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.events import EndpointChecked, EndpointCheckRequested, ModelReplied, ModelRequested, Reply
from kfc_schemas.project import Environment, ProjectBaseline
from kfc_schemas.spec import Repair
from kfc_schemas.values import Call
from kfc_text.showing import clip, one_line
from kfc_workspace.confine import Overlay
from kfc_workspace.rooms.confined import ConfinedRoom
from kfc_workspace.trees import Tree
from kfc_workspace.workspace import DiffTooLarge


async def check(model: str | None) -> str:
    """The model's name, if Codex is installed and the endpoint answers."""
    find_codex()
    await check_nesting()
    async with RelayClient(ModelSettings.load(model=model)) as client:
        await client.check()
    return client.model


async def serve(
    request: EndpointCheckRequested | ModelRequested, work: Work, pool: Pool, tree: Tree, git: GitLayer | None
) -> Reply:
    task = work.job.spec.task
    assert isinstance(task, Repair)
    if isinstance(request, EndpointCheckRequested):
        return EndpointChecked(model=await check(task.model))
    assert request.codex
    round = Round(request, request.codex, task, work)
    try:
        async with pool.lease(work, request.attempt, tree, request.codex.diff) as lease:
            source = (git and await git.added_to(lease.workspace.overlay)) or lease.workspace.overlay
            with tempfile.TemporaryDirectory(dir=lease.workspace.directory) as scratch:
                room = await _room(work, request.attempt, source, Path(scratch).resolve())
                return await round.play(lease, room)
    except DiffTooLarge as excess:
        return round.undone(str(excess))
    except DiskAtRisk:
        return round.undone("they were filling the disk")


async def _room(work: Work, attempt: int, source: Overlay, scratch: Path) -> ConfinedRoom:
    """Codex always runs under bubblewrap, so of a project's environments it can share only the local one."""
    match work.job.baseline and work.job.baseline.evidence:
        case ProjectBaseline(environment=Environment(backend="local") as shared):
            environment = shared
        case _:
            environment = Environment(backend="local")
    room = ConfinedRoom(environment, source, scratch, Limits.for_model())
    for name, data in (await logs_of(work, attempt)).items():
        (room.exchange / "logs" / name).write_bytes(data)
    return room


class Round:
    def __init__(self, request: ModelRequested, order: CodexOrder, task: Repair, work: Work) -> None:
        self._request, self._order, self._task, self._work = request, order, task, work
        self._client = RelayClient(ModelSettings.of(task))
        self._journal = Journal(request, work)
        self._replies = 0
        self._refusal = ""

    async def play(self, lease: Lease, room: ConfinedRoom) -> ModelReplied:
        try:
            async with self._client, asyncio.TaskGroup() as group:
                group.create_task(self._journal.keep())
                finished = await self._run(room)
                self._journal.output.feed_eof()
        except* DiskAtRisk as stopped:
            raise DiskAtRisk("Codex filled it") from stopped
        changed = await lease.record(self._work.blobs)
        if changed and changed.size:
            return self._reply(CodexRound(diff=changed, replies=self._replies), _submission(self._journal.last_message))
        if finished and finished.status and not finished.timed_out:
            cause = one_line(self._journal.last_problem) or f"exit status {finished.status}"
            raise InfrastructureError(f"Codex failed: {cause}", retryable=False)
        said = one_line(self._refusal or self._journal.last_message)
        ending = ("Codex undid its changes" if changed else "Codex changed nothing") + (f": {said}" if said else "")
        diff = None if changed else self._order.diff
        return self._reply(CodexRound(diff=diff, replies=self._replies, ending=ending))

    def undone(self, cause: str) -> ModelReplied:
        ending = f"Codex's changes were dropped: {cause}"
        return self._reply(CodexRound(diff=self._order.diff, replies=self._replies, ending=ending))

    def _reply(self, outcome: CodexRound, *calls: Call) -> ModelReplied:
        return ModelReplied(
            attempt=self._request.attempt,
            step=self._request.step,
            model=self._client.model,
            text=clip(self._journal.last_message, MAX_OUTPUT_CHARS),
            calls=calls,
            codex=outcome,
        )

    async def _run(self, room: ConfinedRoom) -> Finished | None:
        """None when the relay stopped it."""
        write_home(room, self._order.prompt, self._client.model, self._task.limits.context_tokens)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            running = run_codex(room, theirs.fileno(), self._request.timeout, self._journal.output.feed_data)
            async with asyncio.TaskGroup() as group:
                codex, relaying = group.create_task(running), group.create_task(relay(ours, self._forward))
                codex.add_done_callback(lambda _: relaying.cancel())
                relaying.add_done_callback(lambda _: codex.cancel())
        return None if codex.cancelled() else codex.result()

    async def _forward(self, body: dict[str, Any]) -> str | None:
        # The log has the spending of the job's other attempts too.
        job = await self._work.log.job(self._work.job.id) or self._work.job
        if job.cap_reached(self._task.limits) or self._replies >= self._order.replies:
            return None
        body = json.loads(own_mask().text(json.dumps(body)))
        outcome = await self._client.complete(body, price=self._task.price, progress=self._work.progress)
        if isinstance(outcome, Refused):
            if outcome.kind == "no-native-tools":
                raise BadInput(f"the endpoint refuses Codex's tools; use --driver model ({outcome.message})")
            self._refusal = f"{outcome.kind}: {outcome.message}"
            return None
        self._replies += 1
        await self._journal.log(kind="model_reply", usage=outcome.usage)
        return outcome.text


def _submission(message: str) -> Call:
    """Codex does not enforce an output schema, so any last message will do."""
    subject, _, explanation = clip(message, MAX_OUTPUT_CHARS).strip().partition("\n")
    subject = subject.removeprefix("Subject:").strip(" #*`") or "Changes by Codex"
    return Call(name="submit", arguments=json.dumps({"subject": subject, "explanation": explanation.strip()}))
