"""What `inspect` does."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kfc_schemas.errors import BadInput
from kfc_schemas.project import Plan, Step
from kfc_validator.project import planning
from kfc_validator.project.contract import plan_of, selects
from kfc_validator.project.systems import for_test
from kfcctl.render.terminal import say, say_json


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
