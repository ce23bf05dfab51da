"""`inspect`, and the options that take a project from Defects4C."""

# ruff: noqa: RUF009

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from kfcctl import groups
from kfcctl.commands import options as opt
from kfcctl.commands.targets import ProjectOptions

_bug = partial(groups.option, title="A bug of Defects4C")


# Only `doctor` uses these four. It should take `targets.EnvironmentOptions`.
class Backend(StrEnum):
    local = "local"
    current = "current"
    image = "image"
    oci = "oci"
    container = "container"
    auto = "auto"


BackendOption = Annotated[
    Backend | None, typer.Option(help="Where a project's commands run; current has no isolation. [default: local]")
]
Image = Annotated[str | None, typer.Option(metavar="IMAGE", help="A local image with the project's toolchain.")]
Container = Annotated[str | None, typer.Option(metavar="NAME", help="A running container with the toolchain.")]


@dataclass(frozen=True, kw_only=True)
class Defects4cOptions:
    defects4c: str | None = _bug("--defects4c ALIAS", "Take a bug of this Defects4C project.")
    libyang: bool = _bug("--libyang", "Short for --defects4c libyang.", False)
    fmt: bool = _bug("--fmt", "Short for --defects4c fmt.", False)
    bug_id: str | None = _bug("--bug-id ID", "The bug's fixing commit, or its type id if unique.")
    defects4c_root: Path | None = _bug("--defects4c-root DIR", "A clone. [default: KFC_DEFECTS4C_ROOT or ./defects4c]")

    def filled_in(self, tree: str, project: ProjectOptions, **others: Any) -> tuple[str, ProjectOptions]:
        from kfc_bench.defects4c.options import with_bug
        from kfcctl.running import showing_notes

        if others:
            others |= {f"environment_{name}": getattr(project, name) for name in ("backend", "image", "container")}
        with showing_notes():
            found = with_bug(vars(self) | others | {"tree": tree, "test_id": project.test_ids})
        return found["tree"], replace(project, test_ids=found["test_id"], image=found.get("environment_image"))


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

    tree, project = bug.filled_in(tree, ProjectOptions(test_ids=test_id))
    inspecting.inspect(tree, project.test_ids or (), json)
