"""Commands in a project's own environment, as the validator runs them."""

from dataclasses import dataclass
from pathlib import Path

from kfc_bus.service import Work
from kfc_runtime.limits import Limits
from kfc_runtime.process import Finished
from kfc_schemas.project import ProjectEvidence
from kfc_workspace.bases import PROJECTS, base_folder, on_base
from kfc_workspace.confine import Overlay
from kfc_workspace.files import scratch_folder
from kfc_workspace.rooms import open_room
from kfc_workspace.threads import entered_in_thread

# An image need not have bash.
_SHELL = ("/bin/sh", "-c", 'exec "$(command -v bash || echo sh)" -c -- "$1"', "sh")


@dataclass(frozen=True)
class ProjectBackend:
    work: Work
    attempt: int
    cache: Path
    tree_id: str

    async def run(self, command: str, source: Overlay, timeout: float) -> Finished:
        baseline = self.work.job.project_baseline
        environment = baseline.environment
        assert environment
        base = base_folder(self.cache / PROJECTS, self.tree_id, baseline.plan_digest, environment.digest)
        async with (
            entered_in_thread(scratch_folder(self.cache / "rooms")) as folder,
            on_base(source, base) as built,
            open_room(environment, built, folder, await logs_of(self.work, self.attempt), Limits.for_model()) as room,
        ):
            finished = await room.run([*_SHELL, command], timeout=timeout)
            await room.keep_changes()
        return finished

    async def check(self) -> None:
        """The baseline has tried the environment."""

    async def close(self) -> None:
        pass


async def logs_of(work: Work, attempt: int) -> dict[str, bytes]:
    job = work.job
    own = [each.outcome.evidence for each in job.submissions if each.patch.attempt == attempt]
    logs = {
        "failure.log": job.project_baseline.failure_output,
        "reported.log": job.project.failure_output,
        "validation.log": own[-1].failure_output if own and isinstance(own[-1], ProjectEvidence) else None,
    }
    return {name: await work.blobs.get(blob) for name, blob in logs.items() if blob}
