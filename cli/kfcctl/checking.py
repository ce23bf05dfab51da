"""What `check` does."""

from kfc import launch
from kfc.inputs import Inputs
from kfc_runtime.cache import in_use
from kfc_runtime.home import Home
from kfc_schemas.errors import BadInput
from kfc_schemas.sizes import MAX_FILE_BYTES, in_units
from kfc_schemas.spec import Validate
from kfc_workspace import uncommitted
from kfc_workspace.files import scratch_folder
from kfc_workspace.threads import entered_in_thread
from kfc_workspace.trees import TreeStore
from kfcctl.render.live import LiveView
from kfcctl.results import Delivery


async def check(tree: str, files: Inputs, delivery: Delivery, *, detach: bool) -> int:
    delivery.check(tree, files.target)
    cache = Home.from_settings().cache
    store = TreeStore(cache)
    async with in_use(cache), entered_in_thread(scratch_folder(cache / "scratch")) as scratch:
        with LiveView() as view:
            source, diff = await uncommitted.split(store, tree, scratch, view.progress)
    launch.note_withheld(store)
    if len(diff) > MAX_FILE_BYTES:
        raise BadInput(f"the uncommitted change is larger than the limit of {in_units(MAX_FILE_BYTES)}")
    return await launch.start(
        tree, None, files, Validate(patch=files.keep(diff)), delivery, detach=detach, taken=source
    )
