"""A project's plan and its environment, each of which depends on the other."""

from pathlib import Path

from kfc_runtime.home import Home
from kfc_schemas.project import Environment, Plan, ProjectTarget
from kfc_schemas.values import Source
from kfc_validator.project import environments
from kfc_validator.project.contract import plan_of
from kfc_validator.project.systems import discover
from kfc_workspace.files import scratch_folder
from kfc_workspace.rooms import open_room
from kfc_workspace.threads import entered_in_thread, in_thread
from kfc_workspace.trees import Tree
from kfc_workspace.workspace import Workspace

_PROBE = ("python3", "-c", "import importlib.util, sys; sys.exit(not importlib.util.find_spec('pytest'))")
_PROBE_SECONDS = 60


async def settle(home: Home, source: Source, tree: Tree, target: ProjectTarget) -> tuple[Plan, str | None, Environment]:
    """Also names the contract file. Tests that are written for unittest run under pytest only where that is there."""
    plan, contract = await in_thread(plan_of, tree.path)
    if plain := await in_thread(without_pytest, tree.path, plan, contract):
        environment = await environments.settle(home, source, tree.path, target, plain)
        async with (
            entered_in_thread(scratch_folder(home.cache / "rooms")) as folder,
            open_room(environment, Workspace(tree, folder / "tree").overlay, folder / "room") as room,
        ):
            if not (await room.run(_PROBE, timeout=_PROBE_SECONDS)).ok:
                return plain, None, environment
    return plan, contract, await environments.settle(home, source, tree.path, target, plan)


def without_pytest(root: Path, plan: Plan, contract: str | None) -> Plan | None:
    return discover(root, "unittest") if contract is None and plan.system == "pytest" else None
