"""What `inspect` and `doctor PROJECT` do."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kfc_runtime.home import Home
from kfc_schemas.errors import BadInput
from kfc_schemas.project import EnvironmentChoice, Plan, ProjectTarget, Step
from kfc_text.showing import one_line
from kfc_validator.project import planning
from kfc_validator.project.contract import plan_of, selects
from kfc_validator.project.systems import for_test
from kfc_workspace.files import scratch_folder
from kfc_workspace.rooms import Room, open_room
from kfc_workspace.threads import entered_in_thread
from kfc_workspace.trees import TreeStore
from kfc_workspace.workspace import Workspace
from kfcctl.render.terminal import say, say_json

_PROBE_SECONDS = 60


def inspect(tree: str, test_ids: Sequence[str], as_json: bool) -> None:
    root = Path(tree).expanduser().resolve()
    if not root.is_dir():
        raise BadInput(f"the project {tree} is not a folder")
    plan, contract = plan_of(root)
    picked = not any(map(selects, plan.target_test))
    if test_ids and not picked:
        plan = replace(plan, target_test=tuple(for_test(step, id) for id in test_ids for step in plan.target_test))
    if as_json:
        say_json({"project": str(root), "contract": contract, "test_ids": list(test_ids), **msgspec.to_builtins(plan)})
        return
    rows = [("Project", str(root)), ("System", f"{plan.system} ({f'from {contract}' if contract else 'discovered'})")]
    rows += [("Test", test_id) for test_id in test_ids]
    rows += _command_rows(plan)
    if picked:
        rows.append(("Note", "the target command takes no test id, so each test is picked from its results"))
    if planning.without_pytest(root, plan, contract):
        rows.append(("Note", "if the project's Python has no pytest, its tests run under unittest"))
    say("\n".join(f"{label:<11} {value}" for label, value in rows))


def _command_rows(plan: Plan) -> Iterator[tuple[str, str]]:
    stages = {"Setup": plan.setup, "Build": plan.build, "Target": plan.target_test, "Regression": plan.regression_test}
    for label, steps in stages.items():
        yield from ((label, _shown(step)) for step in steps)
    yield "Needs", " ".join(plan.executables)


def _shown(step: Step) -> str:
    command = shlex.join([*(("env", *map("=".join, step.env.items())) if step.env else ()), *step.argv])
    return command if step.cwd == "." else f"cd {shlex.quote(step.cwd)} && {command}"


async def programs(tree: str, choice: EnvironmentChoice) -> list[tuple[str, bool, str]]:
    """Each program that the plan needs, whether it is there, and where. It is sought where the tests will run."""
    home = Home.from_settings()
    store = TreeStore(home.cache)
    source = await store.snapshot(tree)
    snapshot = await store.open(source)
    plan, _, environment = await planning.settle(home, source, snapshot, ProjectTarget(environment=choice))
    async with (
        entered_in_thread(scratch_folder(home.cache / "rooms")) as folder,
        open_room(environment, Workspace(snapshot, folder / "tree").overlay, folder / "room") as room,
    ):
        probes = {name: ["sh", "-c", 'command -v "$1"', "sh", name] for name in plan.executables}
        for step in plan.regression_test:
            if step.argv[1:3] == ("-m", "pytest"):
                probes["pytest"] = [*step.argv[:3], "--version"]
        return [await _probe(room, name, argv) for name, argv in probes.items()]


async def _probe(room: Room, name: str, argv: Sequence[str]) -> tuple[str, bool, str]:
    finished = await room.run(argv, timeout=_PROBE_SECONDS)
    missing = f"not in the project's {room.environment.backend} environment, and KFC installs nothing there"
    return name, finished.ok, one_line(finished.text) if finished.ok else missing
