"""Checking what a project job is given."""

from collections.abc import Mapping
from typing import Any

from kfc_schemas.errors import BadInput
from kfc_schemas.project import VARIABLE_NAME, EnvironmentChoice
from kfc_text.showing import one_line


def checked_variables(variables: Mapping[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if not VARIABLE_NAME.fullmatch(name):
            raise BadInput(f"--env takes NAME=VALUE, as in --env TZ=UTC, and was given {one_line(name, 80)!r}")
        if value != value.encode(errors="replace").decode() or "\0" in value:
            raise BadInput(f"the value of --env {name} is not UTF-8 text")
    return dict(variables)


def checked_id(text: str) -> str:
    test_id = text.strip()
    if not test_id or not test_id.isprintable():
        raise BadInput(f"{text!r} is not a test id")
    if test_id.startswith("-"):
        raise BadInput(f"the test id {test_id} would be taken for an option by the test runner")
    return test_id


def environment_choice(backend: Any, image: str | None, container: str | None) -> EnvironmentChoice:
    named = {kind for kind, name in (("image", image), ("container", container)) if name}
    implied = "auto" if len(named) > 1 else next(iter(named), "local")
    chosen: Any = "image" if backend == "oci" else str(backend or implied)
    if chosen in ("image", "container") and chosen not in named:
        raise BadInput(f"--environment-backend {backend} needs --environment-{chosen}")
    if chosen != "auto" and (unused := named - {chosen}):
        raise BadInput(f"--environment-{min(unused)} does not go with --environment-backend {backend}")
    return EnvironmentChoice(backend=chosen, image=image, container=container)
