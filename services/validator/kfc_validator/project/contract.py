"""A project's plan: from its own contract file, or else discovered."""

import posixpath
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec.structs import replace
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, field_validator

from kfc_schemas.errors import BadInput
from kfc_schemas.project import Plan, Step
from kfc_validator.project.systems import discover
from kfc_validator.project.systems.common import manifest
from kfc_validator.project.systems.selectors import PLACEHOLDER

CONTRACT_FILES = (".kfc.json", ".debugging-framework.json")

_FILTER_OPTIONS = ("-R", "--tests-regex", "-k", "-run", "-t", "-g", "--grep", "--filter", "--tests", "--test", "-Dtest")
_PYTEST_OPTIONS = ("--maxfail=0", "-rfE", "-o", "junit_family=xunit1", "--junitxml={reports}/pytest.xml")

_Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]


class _Step(BaseModel, extra="forbid"):
    command: list[_Text] = Field(min_length=1)
    cwd: _Text = "."
    env: dict[Annotated[str, Field(pattern=r"^\w+$")], _Text] = {}
    evidence_pattern: str | None = Field(default=None, min_length=1)
    failure_pattern: str | None = Field(default=None, min_length=1)

    @field_validator("cwd")
    @classmethod
    def _inside(cls, cwd: str) -> str:
        if posixpath.normpath(cwd).partition("/")[0] in ("", ".."):
            raise ValueError("must be a folder inside the project")
        return posixpath.normpath(cwd)

    @field_validator("evidence_pattern", "failure_pattern")
    @classmethod
    def _expression(cls, pattern: str | None) -> str | None:
        try:
            if pattern and re.search(pattern, ""):
                raise ValueError("must not match empty output")
        except re.error as error:
            raise ValueError(f"is not a regular expression: {error}") from None
        return pattern

    def planned(self) -> Step:
        return Step(argv=_with_report(self.command), **self.model_dump(exclude={"command"}))


def _as_steps(steps: Any) -> Any:
    if not isinstance(steps, list):
        return steps
    if any(isinstance(step, str) for step in steps):
        raise ValueError('each step is a list of arguments, as in [["make", "check"]], or an object with "command"')
    return [{"command": step} if isinstance(step, list) else step for step in steps]


_Steps = Annotated[list[_Step], BeforeValidator(_as_steps)]


class _Contract(BaseModel):
    schema_version: Literal[1, 2] = 2
    system: str = "custom"
    setup: _Steps = []
    build: _Steps = []
    target_test: _Steps = []
    regression_test: _Steps = []
    test: _Steps = []

    @field_validator("system")
    @classmethod
    def _plain(cls, system: str) -> str:
        return system.strip().lower() or "custom"


def plan_of(root: Path) -> tuple[Plan, str | None]:
    """Also names the contract file, if the plan comes from one."""
    name = next((name for name in CONTRACT_FILES if (root / name).is_file()), None)
    if name:
        return _from_contract(root, name), name
    plan = discover(root)
    if plan is None:
        raise BadInput(f"cannot tell how this project is tested; give its commands in {CONTRACT_FILES[0]}")
    return plan, None


def selects(step: Step) -> bool:
    """Whether the step runs only the test that it is given."""
    return any(PLACEHOLDER in text for text in (*step.argv, *step.env.values()))


def _from_contract(root: Path, name: str) -> Plan:
    contract = _read(root, name)
    setup, build = tuple(map(_Step.planned, contract.setup)), tuple(map(_Step.planned, contract.build))
    target = tuple(map(_Step.planned, contract.target_test or contract.test or contract.regression_test))
    suite = tuple(map(_Step.planned, contract.regression_test or contract.test or contract.target_test))
    if any(selects(step.planned()) for step in (*contract.setup, *contract.build, *contract.regression_test)):
        raise BadInput(f"{name}: only target_test and test can hold {PLACEHOLDER}")
    if not target:
        known = discover(root, None if contract.system == "custom" else contract.system)
        if known is None:
            raise BadInput(f"{name} has no target_test, regression_test or test, and none could be discovered")
        return replace(known, setup=setup or known.setup, build=build or known.build)
    programs = (step.argv[0] for step in (*setup, *build, *target, *suite) if "/" not in step.argv[0])
    return Plan(
        system=contract.system,
        setup=setup,
        build=build,
        target_test=target,
        regression_test=tuple(map(_unfiltered, suite)),
        executables=tuple(dict.fromkeys(program for program in programs if PLACEHOLDER not in program)),
    )


def _read(root: Path, name: str) -> _Contract:
    content = manifest(root, name)
    if misspelt := [key for key in content if key not in _Contract.model_fields and re.search("test|build", key)]:
        raise BadInput(f"{name}: {misspelt[0]} is not one of {', '.join(_Contract.model_fields)}")
    try:
        return _Contract.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise BadInput(f"{name}: {where}: {problem['msg'].removeprefix('Value error, ')}") from None


def _with_report(argv: list[str]) -> tuple[str, ...]:
    """pytest and unittest do not name the tests that pass unless they are asked to."""
    if argv[1:3] == ["-m", "unittest"]:
        end = 4 if argv[3:4] == ["discover"] else 3
        return (*argv[:end], "-v", *argv[end:])
    for index, word in enumerate(argv[:3]):
        is_run = index == 0 or argv[index - 1] in ("-m", "run")
        if is_run and posixpath.basename(word) in ("pytest", "py.test") and "junit" not in " ".join(argv):
            return (*argv[: index + 1], *_PYTEST_OPTIONS, *argv[index + 1 :])
    return tuple(argv)


def _unfiltered(step: Step) -> Step:
    """A step that serves as both kinds runs the whole suite when its test id is left out."""
    argv = [step.argv[0]]
    for word in step.argv[1:]:
        if PLACEHOLDER not in word:
            argv.append(word)
        elif " " in word:
            argv.append(word.replace(PLACEHOLDER, ""))
        elif argv[-1] in _FILTER_OPTIONS:
            argv.pop()
    env = {name: value for name, value in step.env.items() if PLACEHOLDER not in value}
    return replace(step, argv=tuple(argv), env=env)
