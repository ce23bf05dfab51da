"""Settling where a project's commands run."""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from kfc_runtime.home import Home
from kfc_runtime.settings import Settings
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.project import Environment, EnvironmentChoice, Plan, ProjectTarget
from kfc_schemas.values import Source
from kfc_validator.kernel.build.make import cores
from kfc_validator.project import packages
from kfc_validator.project.toolchains import Toolchains
from kfc_workspace.confine import ENVIRONMENT
from kfc_workspace.files import can_enter
from kfc_workspace.layers import MOUNT_POINT
from kfc_workspace.rooms.room import is_python_environment
from kfc_workspace.threads import in_thread

_PLAIN_VARIABLES = (
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_GENERATOR", "CMAKE_BUILD_TYPE"),
    *("PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN", "RUSTFLAGS", "GOFLAGS", "CGO_ENABLED"),
    *("ASAN_OPTIONS", "UBSAN_OPTIONS", "LSAN_OPTIONS", "TSAN_OPTIONS"),
)
_PATH_VARIABLES = (
    *("PYTHONPATH", "NODE_PATH", "PERL5LIB", "GEM_HOME", "GEM_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME"),
    *("GOROOT", "DOTNET_ROOT", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH"),
)
_COMPILERS = ("cc", "c++")


class ProjectSettings(Settings):
    toolchain_paths: str = ""
    allow_unconfined: bool = False
    nats_url: str | None = None


async def settle(home: Home, source: Source, snapshot: Path, target: ProjectTarget, plan: Plan) -> Environment:
    settings = ProjectSettings.load()
    environment, inherited = await _choose(target.environment)
    if environment.backend in ("current", "container") and settings.nats_url and not settings.allow_unconfined:
        raise BadInput(f"a served validator offers the {environment.backend} backend only with KFC_ALLOW_UNCONFINED=1")
    project = Path(source.origin) if can_enter(Path(source.origin)) else None

    def fill_in() -> Environment:
        installed = tuple(packages.dependencies_in(project, snapshot)) if project else ()
        found = replace(environment, project=project and str(project), dependencies=installed)
        if found.backend in ("local", "current"):
            found = _on_host(found, home, plan, settings)
        else:
            portable = tuple(name for name in installed if project and not is_python_environment(project / name))
            found = replace(found, dependencies=portable, variables=inherited)
        given = {name: _as_seen(value, project) for name, value in target.variables.items()}
        found = replace(found, variables=found.variables | given)
        # The snapshot must stay ahead of any installed copy on Python's path.
        given.pop("PYTHONPATH", None)
        found = replace(found, variables=_completed(found, snapshot, target.jobs) | given)
        return replace(found, digest=digest_of(found, plan))

    return await in_thread(fill_in)


def digest_of(environment: Environment, plan: Plan) -> str:
    """Covers the settings, the plan's programs and the names of the installed packages."""
    facts: list[Any] = [replace(environment, digest="", masked=())]
    if environment.backend in ("local", "current"):
        search = host_search_path(environment)
        for name in (*plan.executables, *_COMPILERS):
            if found := shutil.which(name, path=os.pathsep.join(map(str, search))):
                facts.append((str(Path(found).resolve()), Path(found).stat().st_size))
        if any(name.startswith("py") for name in plan.executables):
            facts += [sorted(path.name for path in site.glob("*-info")) for site in packages.site_packages(search)]
    for name in environment.dependencies:
        facts.append(sorted(path.name for path in Path(environment.project or "", name).glob("[!._]*")))
    return hashlib.sha256(repr(msgspec.to_builtins(facts, order="sorted")).encode(errors="replace")).hexdigest()


def host_search_path(environment: Environment) -> list[Path]:
    folders = map(Path, environment.variables["PATH"].split(os.pathsep))
    project = Path(environment.project or MOUNT_POINT)
    return [project / f.relative_to(MOUNT_POINT) if f.is_relative_to(MOUNT_POINT) else f for f in folders]


async def _choose(choice: EnvironmentChoice) -> tuple[Environment, dict[str, str]]:
    """Also gives the variables of an image or container that ours add to."""
    if choice.backend == "current":
        return Environment(backend="current"), {}
    for kind, name in (("container", choice.container), ("image", choice.image)):
        if not name or choice.backend not in (kind, "auto"):
            continue
        from kfc_workspace.docker import inspect

        try:
            found = await inspect(kind, name)
        except InfrastructureError:
            if choice.backend == "auto":
                continue
            raise
        if found:
            settings = (entry.partition("=") for entry in found["Config"].get("Env") or ())
            inherited = {variable: value for variable, _, value in settings if variable == "PYTHONPATH"}
            if kind == "image":
                return Environment(backend="image", image=found["Id"]), inherited
            return Environment(backend="container", container=found["Id"]), inherited
        if choice.backend != "auto":
            advice = "pull or build it" if kind == "image" else "start it"
            raise BadInput(f"the engine has no {'running ' * (kind == 'container')}{kind} {name}; {advice}")
    return Environment(backend="local"), {}


def _on_host(environment: Environment, home: Home, plan: Plan, settings: ProjectSettings) -> Environment:
    project = Path(environment.project) if environment.project else None
    tools = Toolchains(project, (home.state, home.cache))
    usual = map(Path, ENVIRONMENT["PATH"].split(":"))
    search = list(dict.fromkeys([*_own_search_path(project, plan), *_paths("PATH"), *usual]))
    tools.add_search_path(search, (*plan.executables, *_COMPILERS))
    tools.add_package_caches(plan.system)
    tools.add(*(Path(path).expanduser() for path in settings.toolchain_paths.split(os.pathsep) if path))
    lists = {name: list(_paths(name)) for name in _PATH_VARIABLES}
    tools.add(*(path for paths in lists.values() for path in paths))
    for source, root in packages.editable_installs(packages.site_packages(search)):
        if project and source.resolve().is_relative_to(project):
            lists["PYTHONPATH"].append(root)
        elif packages.holds_modules(source):
            tools.add(source)
    variables = {name: os.environ[name] for name in _PLAIN_VARIABLES if os.environ.get(name)}
    for name, paths in (lists | {"PATH": search}).items():
        if paths:
            variables[name] = os.pathsep.join(_relocated(path, project) for path in paths)
    if environment.backend == "current":
        return replace(environment, variables=variables)
    return replace(
        environment,
        variables=variables | tools.variables,
        toolchains=tuple(map(str, tools.paths())),
        caches=tuple(map(str, tools.caches)),
        masked=tuple(map(str, tools.secrets())),
    )


def _own_search_path(project: Path | None, plan: Plan) -> list[Path]:
    """A virtualenv that the user has activated outranks the project's, unless it is only there to run KFC."""
    active = os.environ.get("VIRTUAL_ENV")
    runner = "python3" if any("unittest" in (plan.system, *step.argv) for step in plan.regression_test) else "pytest"
    own = packages.own_environment(project, runner) if project and active in (None, "", sys.prefix) else None
    return [own] if own else []


def _paths(variable: str) -> Iterator[Path]:
    return (Path(os.path.abspath(part)) for part in os.environ.get(variable, "").split(os.pathsep) if part)  # noqa: PTH100


def _relocated(path: Path, project: Path | None) -> str:
    for spelling in (path, path.resolve()):
        if project and spelling.is_relative_to(project):
            return str(MOUNT_POINT / spelling.relative_to(project))
    return str(path)


def _as_seen(value: str, project: Path | None) -> str:
    """A path in the user's folder must lead to the snapshot."""
    return os.pathsep.join(
        _relocated(Path(part), project) if project and Path(part).is_relative_to(project) else part
        for part in value.split(os.pathsep)
    )


def _completed(environment: Environment, snapshot: Path, jobs: int | None) -> dict[str, str]:
    variables = dict(environment.variables)
    given = list(filter(None, variables.get("PYTHONPATH", "").split(os.pathsep)))
    ours = [path for path in given if Path(path).is_relative_to(MOUNT_POINT)]
    if roots := dict.fromkeys([*ours, *packages.source_roots(snapshot), *given]):
        variables["PYTHONPATH"] = os.pathsep.join(roots)
    variables["CMAKE_BUILD_PARALLEL_LEVEL"] = str(jobs or cores())
    if jobs:
        # Only when asked, since not every Makefile is safe to run in parallel.
        variables |= {"MAKEFLAGS": f"-j{jobs}", "CARGO_BUILD_JOBS": str(jobs)}
    if environment.backend in ("local", "image"):
        variables["GOCACHE"] = f"{MOUNT_POINT}/.kfc-cache/go"
    return variables
