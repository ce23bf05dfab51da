"""Commands in namespaces of their own, with no daemon."""

from kfc_runtime.limits import Limits
from kfc_runtime.process import Finished, require_program
from kfc_workspace.confine import Overlay, run_confined
from kfc_workspace.workspace import MOUNT_POINT


class Bubblewrap:
    async def run(self, command: str, source: Overlay, timeout: float) -> Finished:
        argv = ["bash", "-c", "--", command]
        return await run_confined(
            argv, mounts={MOUNT_POINT: source}, cwd=MOUNT_POINT, timeout=timeout, limits=Limits.for_model()
        )

    async def check(self) -> None:
        require_program("bwrap")

    async def close(self) -> None:
        pass
