"""The jobs that a client starts and drives. Each runs in a `kfcctl` of its own, and the log is all that they share."""

import asyncio
import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from kfc import seat
from kfc.session import Session, open_session
from kfc.tasks import alongside
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.events import JobFailed, JobFinished, ModelRequested
from kfc_schemas.job import Job
from kfc_schemas.spec import Repair
from kfc_text.showing import clip
from kfcctl.mcp.answers import Answer
from kfcctl.mcp.children import MAX_ANSWER_CHARS, command, kfcctl
from kfcctl.render import outcome
from kfcctl.results import chosen_patch

T = TypeVar("T")

ATTEMPT = 1

_SUBMITTED = re.compile(r"\[ *[\d:]+\] job (\w+) submitted")


class Jobs:
    def __init__(self, on_progress: Callable[[str], None]) -> None:
        self._on_progress = on_progress
        self._stack = contextlib.AsyncExitStack()
        self._session: Session | None = None
        self._opening = asyncio.Lock()
        self._runners: list[asyncio.Task[Answer]] = []
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def session(self) -> Session:
        """Opened late, since triage and trace need no server."""
        async with self._opening:
            self._session = self._session or await self._stack.enter_async_context(open_session())
            return self._session

    async def close(self) -> None:
        for runner in self._runners:
            runner.cancel()
        await asyncio.gather(*self._runners, return_exceptions=True)
        await self._stack.aclose()

    async def start(self, argv: Sequence[str], stdin: str = "") -> Answer:
        """Run a command that submits a job, until the job wants a call or has ended."""
        await self.session()
        submitted: asyncio.Future[str] = asyncio.get_running_loop().create_future()

        def hear(line: str) -> None:
            if not submitted.done() and (found := _SUBMITTED.match(line)):
                submitted.set_result(found[1])
            self._on_progress(line)

        runner = self._run(argv, stdin, hear)
        either: list[asyncio.Future[Any]] = [runner, submitted]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not submitted.done():
            return runner.result()
        return await self.status(submitted.result())

    async def status(self, job_text: str) -> Answer:
        session = await self.session()
        job = await session.find(job_text)
        task = job.spec.task
        is_driven = isinstance(task, Repair) and task.driver == "external"
        if is_driven or not isinstance(task, Repair):
            ready = seat.until(session, job.id, lambda job: seat.open_request(job, ATTEMPT) is not None)
            job = await self._attended(job.id, ready)
        if job.end or not (is_driven and job.brief):
            text = outcome.as_text(job, session.status(job.id, job.status), await chosen_patch(session, job))
            return Answer(clip(text, MAX_ANSWER_CHARS), isinstance(job.end, JobFailed), _facts(job))
        tools = ", ".join(tool.name for tool in job.brief.tools)
        parts = [f"Job {job.id} is waiting for your calls. Its tools: {tools}.", job.brief.system, job.brief.task]
        for turn in job.attempt(ATTEMPT).turns[-1:]:
            for call, result in zip(turn.reply.calls, turn.results, strict=False):
                parts.append(f"Your last call, in step {result.step}, was {call.name}. It returned:\n{result.output}")
        return Answer("\n\n".join(parts), facts=_facts(job))

    async def call(self, job_text: str, name: str, arguments: dict[str, Any], thought: str) -> Answer:
        session = await self.session()
        job_id = (await seat.external_job(session, job_text, ATTEMPT)).id
        async with self._turns[job_id]:
            turn = seat.take_turn(session, job_id, ATTEMPT, name, [json.dumps(arguments)], thought)
            step = await self._attended(job_id, turn)
            job = await session.current(job_id)
        attempt = job.attempt(ATTEMPT)
        results = attempt.turns[step - 1].results if len(attempt.turns) >= step else ()
        if not results:
            raise seat.no_seat(job, ATTEMPT)
        result, facts = results[0], _facts(job)
        judged = next((each for each in job.submissions if each.patch.diff == attempt.diff), None)
        is_verdict = name == "submit" and result.output.startswith("Verdict:")
        if is_verdict and judged and not job.end:
            facts |= {"verdict": judged.outcome.verdict, "flags": list(judged.flags)}
        text = "\n\n".join(filter(None, [result.output.rstrip("\n"), _what_next(job)]))
        return Answer(text, result.error and not is_verdict, facts)

    def _run(self, argv: Sequence[str], stdin: str, on_note: Callable[[str], None]) -> asyncio.Task[Answer]:
        runner = asyncio.create_task(kfcctl(argv, stdin, on_note))
        self._runners = [*(other for other in self._runners if not other.done()), runner]
        return runner

    async def _attended(self, job_id: str, waiting: Awaitable[T]) -> T:
        return await alongside(self._keep_going(job_id), waiting)

    async def _keep_going(self, job_id: str) -> None:
        """Take up an embedded job whose process is gone, as after a restart of this server."""
        session = await self.session()

        async def is_abandoned() -> bool:
            return session.status(job_id, (await session.current(job_id)).status) == "interrupted"

        while True:
            if await is_abandoned():
                ended = await asyncio.shield(self._run(command("resume", {}, job_id), "", self._on_progress))
                if await is_abandoned():
                    raise InfrastructureError(f"job {job_id} cannot go on: {ended.text}")
            await asyncio.sleep(1)


def _facts(job: Job) -> dict[str, Any]:
    end = job.end if isinstance(job.end, JobFinished) else None
    return {
        "job": job.id,
        "status": job.status,
        "verdict": end and end.verdict,
        "flags": list(end.flags if end else ()),
    }


def _what_next(job: Job) -> str:
    if isinstance(job.end, JobFinished):
        return f"Job {job.id} has finished as {job.end.verdict}. The tool `patch` gives its best patch."
    if job.end:
        return outcome.why_unfinished(job, job.status)
    request = seat.open_request(job, ATTEMPT)
    return request.event.notice if request and isinstance(request.event, ModelRequested) else ""
