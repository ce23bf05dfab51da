"""Starting, resuming and watching a job, with its progress on the terminal."""

import asyncio
import dataclasses
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kfc import starting
from kfc.client import Client
from kfc.handle import JobHandle
from kfc.progress import reporting_to
from kfc_schemas.errors import BadInput
from kfc_schemas.sizes import MAX_FILE_BYTES
from kfcctl import ci, exits
from kfcctl.render.live import LiveView
from kfcctl.render.terminal import answer, note
from kfcctl.results import Delivery, deliver

if TYPE_CHECKING:
    from kfc.arguments import Kernel, Project, Task

Begin = Callable[[Client], Awaitable[JobHandle]]

_STOPPED = "Stopped. Nothing is lost; continue with: kfcctl resume {0}"
_GOES_ON = "The job goes on. Follow it with: kfcctl resume {0}; stop it with: kfcctl cancel {0}"


async def start(
    tree: str, target: "Kernel | Project", task: "Task", delivery: Delivery, commit: str | None = None
) -> int:
    from kfc.inputs import is_syzbot_bug

    folder = tree
    if delivery.applies and target.kind == "kernel" and (tree == "-" or is_syzbot_bug(tree)):
        from kfc_scraper.settings import ScraperSettings

        folder = ScraperSettings.load(scraper_clone=target.clone).scraper_clone or tree
    with ci.reporting(delivery):
        delivery.check(folder, target)
        source, target, task = _with_standard_input(tree, target, task)
        return await see_through(lambda client: client.submit(source, target, task, commit=commit), delivery)


def _with_standard_input(tree: str, *arguments: Any) -> tuple[Any, ...]:
    """The same, with what standard input holds in place of a file that is named `-`."""
    from kfc.inputs import Contents

    names = [[name for name, file in vars(each).items() if file == Path("-")] for each in arguments]
    wanting = ["mail"] * (tree == "-") + [name.replace("_", " ") for own in reversed(names) for name in own]
    if len(wanting) > 1:
        raise BadInput(f"the {wanting[0]} and the {wanting[1]} cannot both come from standard input")
    data = Contents.named("-", sys.stdin.buffer.read(MAX_FILE_BYTES + 1)) if wanting else None
    filled = (dataclasses.replace(each, **dict.fromkeys(own, data)) for each, own in zip(arguments, names, strict=True))
    return data if tree == "-" else tree, *filled


async def resume(job_text: str, delivery: Delivery) -> int:
    async with Client() as client:
        found = await client.job(job_text)
        before = await found.state()
        delivery.check(before.spec.source.origin, before.spec.target, before.id)
        if before.status == "finished" and not before.learning:
            return await deliver(await client.session(), await found.peek(), delivery)

        async def go_on(client: Client) -> JobHandle:
            job = await client.resume(before.id)
            note(f"resuming job {job.id}")
            return job

        return await _follow(client, go_on, delivery, shown=before.last_seq)


async def see_through(begin: Begin, delivery: Delivery, *, only_looks: bool = False) -> int:
    async with Client() as client:
        return await _follow(client, begin, delivery, only_looks=only_looks)


async def show_events(job: JobHandle, view: LiveView, shown: int) -> None:
    async for state, record in job.follow():
        if record.seq > shown:
            view.event(state, record)


async def _follow(client: Client, begin: Begin, delivery: Delivery, *, shown: int = 0, only_looks: bool = False) -> int:
    """Show the events after `shown` as they come, and then the result."""
    with LiveView() as view, reporting_to(view.progress):
        job = await begin(client)
        starting.end()
        session = await client.session()
        try:
            if not delivery.detach:
                await show_events(job, view, shown)
        except asyncio.CancelledError:
            if not only_looks:
                await job.stop()
                note((_STOPPED if session.embedded else _GOES_ON).format(job.id))
            raise
    if not delivery.detach:
        await job.stop()
        return await deliver(session, await job.peek(), delivery)
    answer(delivery.json, {"job": job.id, "status": "running", "verdict": None, "flags": []}, job.id)
    return exits.DONE
