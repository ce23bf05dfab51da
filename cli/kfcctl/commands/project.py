"""`inspect`, and the options that take a project from Defects4C."""

# ruff: noqa: RUF009

import shlex
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kfc_schemas.errors import BadInput
from kfcctl import groups
from kfcctl.commands import options as opt
from kfcctl.render.terminal import answer
from kfcctl.targets import ProjectOptions

if TYPE_CHECKING:
    from kfc_schemas.project import Step

_bug = partial(groups.option, title="A bug of Defects4C")


@dataclass(frozen=True, kw_only=True)
class Defects4cOptions:
    defects4c: str | None = _bug("--defects4c ALIAS", "Take a bug of this Defects4C project.")
    libyang: bool = _bug("--libyang", "Short for --defects4c libyang.", False)
    fmt: bool = _bug("--fmt", "Short for --defects4c fmt.", False)
    bug_id: str | None = _bug("--bug-id ID", "The bug's fixing commit, or its type id if unique.")
    defects4c_root: Path | None = _bug("--defects4c-root DIR", "A clone. [default: KFC_DEFECTS4C_ROOT or ./defects4c]")

    async def filled_in(self, project: ProjectOptions, *, has_tree: bool, runs: bool) -> tuple[str, ProjectOptions]:
        """The bug's tree, and its test ids and image unless they were given."""
        from kfc_bench.defects4c.options import chosen_bug, image_for

        aliases = [*filter(None, [self.defects4c]), *(name for name in ("libyang", "fmt") if getattr(self, name))]
        bug = await chosen_bug(aliases, self.bug_id, self.defects4c_root, has_tree=has_tree)
        if runs and not (project.backend or project.image or project.container):
            project = replace(project, image=await image_for(bug))
        return str(bug.folder), replace(project, test_ids=project.test_ids or list(bug.test_ids))


def register(app: typer.Typer) -> None:
    groups.add(app, inspect)


def inspect(
    bug: Defects4cOptions,
    tree: Annotated[str, typer.Argument(metavar="[TREE]", help="The project.")] = ".",
    test_id: Annotated[
        list[str] | None, typer.Option("--test-id", "--failing-test", metavar="ID", help="A failing test. Repeats.")
    ] = None,
    json: opt.Json = False,
) -> None:
    """Show the commands that build and test a project. None is run."""
    import msgspec

    from kfc_validator.project import planning
    from kfc_validator.project.contract import plan_of, selects
    from kfc_validator.project.systems import for_test

    project = ProjectOptions(test_ids=test_id)
    if groups.given(bug):
        from kfcctl.running import wait_for

        tree, project = wait_for(bug.filled_in(project, has_tree=tree != ".", runs=False))
    root, test_ids = Path(tree).expanduser().resolve(), project.test_ids or []
    if not root.is_dir():
        raise BadInput(f"the project {tree} is not a folder")
    plan, contract = plan_of(root)
    picked = not any(map(selects, plan.target_test))
    if test_ids and not picked:
        for_each = tuple(for_test(step, id) for id in test_ids for step in plan.target_test)
        plan = msgspec.structs.replace(plan, target_test=for_each)
    stages = {"Setup": plan.setup, "Build": plan.build, "Target": plan.target_test, "Regression": plan.regression_test}
    rows = [("Project", str(root)), ("System", f"{plan.system} ({f'from {contract}' if contract else 'discovered'})")]
    rows += [("Test", each) for each in test_ids]
    rows += [(label, _shown(step)) for label, steps in stages.items() for step in steps]
    rows.append(("Needs", " ".join(plan.executables)))
    if picked:
        rows.append(("Note", "the target command takes no test id, so each test is picked from its results"))
    if planning.without_pytest(root, plan, contract):
        rows.append(("Note", "if the project's Python has no pytest, its tests run under unittest"))
    facts = {"project": str(root), "contract": contract, "test_ids": test_ids, **msgspec.to_builtins(plan)}
    answer(json, facts, *(f"{label:<11} {value}" for label, value in rows))


def _shown(step: "Step") -> str:
    command = shlex.join([*(("env", *map("=".join, step.env.items())) if step.env else ()), *step.argv])
    return command if step.cwd == "." else f"cd {shlex.quote(step.cwd)} && {command}"
