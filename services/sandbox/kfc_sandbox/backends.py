"""Ways to run an untrusted command on a workspace."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from kfc_bus.service import Work
from kfc_runtime.limits import Limits
from kfc_runtime.process import Finished, require_program
from kfc_workspace.bases import PROJECTS, base_folder, on_base
from kfc_workspace.confine import Overlay, run_confined
from kfc_workspace.rooms import SHELL, open_room
from kfc_workspace.threads import scratch_in
from kfc_workspace.workspace import MOUNT_POINT


class Backend(Protocol):
    async def run(self, command: str, source: Overlay, timeout: float) -> Finished:
        """Runs shell text in /src. However the call ends, nothing of it is left running or mounted."""

    async def check(self) -> None:
        """Raises a `KfcError` with the cause if no command could run."""


class Bubblewrap:
    """Commands in namespaces of their own, with no daemon."""

    async def run(self, command: str, source: Overlay, timeout: float) -> Finished:
        argv = ["bash", "-c", "--", command]
        return await run_confined(
            argv, mounts={MOUNT_POINT: source}, cwd=MOUNT_POINT, timeout=timeout, limits=Limits.for_model()
        )

    async def check(self) -> None:
        require_program("bwrap")


@dataclass(frozen=True)
class ProjectBackend:
    """Commands in a project's own environment, as the validator runs them."""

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
            scratch_in(self.cache / "rooms") as folder,
            on_base(source, base) as built,
            open_room(environment, built, folder, await logs_of(self.work, self.attempt), Limits.for_model()) as room,
        ):
            finished = await room.run([*SHELL, command], timeout=timeout)
            await room.keep_changes()
        return finished

    async def check(self) -> None:
        """The baseline has tried the environment."""


async def logs_of(work: Work, attempt: int) -> dict[str, bytes]:
    """What commands find in $KFC_LOGS. A kernel's job has none."""
    job = work.job
    own = [each.outcome.evidence for each in job.submissions if each.patch.attempt == attempt]
    logs = {
        "failure.log": job.baseline and job.baseline.evidence.failure_output,
        "reported.log": job.spec.target.failure_output,
        "validation.log": own[-1].failure_output if own and own[-1] else None,
    }
    return {name: await work.blobs.get(blob) for name, blob in logs.items() if blob}
