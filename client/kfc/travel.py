"""Getting a job's inputs to workers that may be on other machines."""

from kfc.progress import note
from kfc.session import Session, is_embedded
from kfc_runtime.settings import SharedDisk
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import Bisect, Target
from kfc_schemas.values import Source
from kfc_workspace.trees import Progress


def must_travel() -> bool:
    return not is_embedded() and not SharedDisk.load().shared_disk


def check(target: Target) -> None:
    if not must_travel():
        return
    ways = "run without KFC_NATS_URL, or set KFC_SHARED_DISK=1 if every worker sees these paths"
    if target.image:
        raise BadInput(f"--image and --ssh-key are not sent to a server; {ways}")
    if target.vmcore:
        raise BadInput(f"--vmcore is not sent to a server; give the crash as --report, {ways}")


async def sent(session: Session, source: Source, progress: Progress, bisect: Bisect | None = None) -> Source:
    # A job from the intake, which may be run again, has no snapshot here.
    if source.parcel or not source.tree_id or not must_travel():
        return source
    from kfc_workspace.shipping import shipped, with_history

    source = await shipped(session.home.cache, source, session.bus.blobs, progress)
    if bisect:
        progress("Uploading the history")
        return await with_history(session.home.cache, source, bisect.good, session.bus.blobs)
    if source.commit and source.parcel and not source.parcel.base:
        note("The tree was uploaded without its git history, since no server in KFC_GIT_REMOTES has its commits.")
    return source
