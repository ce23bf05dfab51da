"""`inspect`, and the options that take a project from Defects4C."""

# ruff: noqa: RUF009

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from kfcctl import groups
from kfcctl.commands import options as opt
from kfcctl.targets import ProjectOptions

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
    from kfcctl import inspecting

    project = ProjectOptions(test_ids=test_id)
    if groups.given(bug):
        from kfcctl.running import wait_for

        tree, project = wait_for(bug.filled_in(project, has_tree=tree != ".", runs=False))
    inspecting.inspect(tree, project.test_ids or (), json)
