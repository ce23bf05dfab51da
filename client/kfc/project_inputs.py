"""Reading what a project job is given."""

from collections.abc import Sequence
from typing import Any

from kfc.inputs import File, Inputs, read_file
from kfc_crash.decoding import decode
from kfc_schemas.errors import BadInput
from kfc_schemas.project import VARIABLE_NAME, EnvironmentChoice, ProjectTarget
from kfc_text.showing import one_line


class ProjectFiles(Inputs):
    def __init__(self, test_ids: Sequence[str], failure_output: File | None = None, **options: Any) -> None:
        super().__init__()
        ids = tuple(dict.fromkeys(map(_checked_id, test_ids)))
        text = None if failure_output is None else decode(read_file(failure_output, "failure output"))
        output = self.keep(text.encode(errors="replace")) if text else None
        self.target = target = ProjectTarget(test_ids=ids, failure_output=output, **options)
        if not target.run_baseline and not (ids and output):
            raise BadInput("--no-baseline takes the failure on trust, so it needs --test-id and --failure-output")
        for name, value in target.variables.items():
            if not VARIABLE_NAME.fullmatch(name):
                raise BadInput(f"--env takes NAME=VALUE, as in --env TZ=UTC, and was given {one_line(name, 80)!r}")
            if value != value.encode(errors="replace").decode():
                raise BadInput(f"the value of --env {name} is not UTF-8")
        self.title = one_line(", ".join(ids)) or None


def _checked_id(text: str) -> str:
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
