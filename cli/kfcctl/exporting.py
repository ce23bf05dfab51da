"""What `export` does."""

from pathlib import Path

from kfc import artifacts
from kfc.session import open_session
from kfcctl.render.terminal import say, say_json
from kfcctl.results import Delivery, chosen_patch


async def export_artifacts(job_text: str, folder: Path | None, as_json: bool) -> None:
    async with open_session() as session:
        job = await session.find(job_text)
        folder = folder or Path(f"kfc-{job.id}")
        Delivery(results=folder).check(job.spec.source.origin, job.spec.target)
        await artifacts.write(session, job, await chosen_patch(session, job), folder)
    if as_json:
        say_json({"job": job.id, "format": "artifacts", "output": str(folder)})
    else:
        say(str(folder))
