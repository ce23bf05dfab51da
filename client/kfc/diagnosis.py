"""Whether this machine is ready for jobs, point by point."""

import shutil
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kfc import health
from kfc.session import is_embedded, open_session
from kfc_llm.settings import ModelSettings
from kfc_runtime.home import Home
from kfc_runtime.requirements import Requirement
from kfc_runtime.settings_file import unread_settings
from kfc_schemas.errors import BadInput, KfcError
from kfc_schemas.project import EnvironmentChoice, ProjectTarget
from kfc_text.showing import one_line

# A snapshot of Linux takes 1.5 GB, a small base build 0.7 GB, and each validation 0.4 GB.
_ENOUGH_FREE_BYTES = 5e9
_PROBE_SECONDS = 60


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    required: bool = True


@dataclass(frozen=True)
class Diagnosis:
    ok: bool
    checks: list[Check]
    install: str | None
    """The command that installs what is missing."""


async def diagnose(
    project: str | None, choice: EnvironmentChoice, extras: Sequence[Requirement], install: bool
) -> Diagnosis:
    """For a project in the chosen environment, or else for kernels and the `extras`."""
    if project is None and choice != EnvironmentChoice():
        raise BadInput("the environment options go with a PROJECT")
    target = ProjectTarget(environment=choice)
    if project is None:
        needs = [*([health.NATS_SERVER] if is_embedded() else []), *health.requirements(), *extras]
    else:
        needs = health.local_requirements(target)
    missing = health.problems(needs)
    if install and health.installable(missing):
        health.install(missing)
        missing = health.problems(needs)
    causes = {need.name: f"{problem} ({need.purpose})" for need, problem in missing}
    checks = [
        Check(need.name, need.name not in causes, causes.get(need.name, need.purpose), not need.optional)
        for need in needs
    ]
    home = Home.from_settings()
    if project is None:
        checks += await _engine(home)
    elif not missing:
        checks += [check async for check in _programs(home, project, target)]
    checks += [_disk(home.cache), await _log(), await _model(probe=not install)]
    if unread := unread_settings():
        checks.append(Check("settings", False, unread, False))
    command = health.install_command(missing) if health.installable(missing) else None
    return Diagnosis(all(check.ok or not check.required for check in checks), checks, command)


async def _programs(home: Home, project: str, target: ProjectTarget) -> AsyncIterator[Check]:
    """Each program that the plan needs. It is sought where the tests will run."""
    from kfc_validator.project import planning
    from kfc_workspace.rooms import open_room
    from kfc_workspace.threads import scratch_in
    from kfc_workspace.trees import TreeStore
    from kfc_workspace.workspace import Workspace

    store = TreeStore(home.cache)
    source = await store.snapshot(project)
    snapshot = await store.open(source)
    plan, _, environment = await planning.settle(home, source, snapshot, target)
    probes = {name: ["sh", "-c", 'command -v "$1"', "sh", name] for name in plan.executables}
    for step in plan.regression_test:
        if step.argv[1:3] == ("-m", "pytest"):
            probes["pytest"] = [*step.argv[:3], "--version"]
    missing = f"not in the project's {environment.backend} environment, and KFC installs nothing there"
    async with (
        scratch_in(home.cache / "rooms") as folder,
        open_room(environment, Workspace(snapshot, folder / "tree").overlay, folder / "room") as room,
    ):
        for name, argv in probes.items():
            finished = await room.run(argv, timeout=_PROBE_SECONDS)
            yield Check(name, finished.ok, one_line(finished.text) if finished.ok else missing)


def _disk(cache: Path) -> Check:
    free = shutil.disk_usage(next(folder for folder in (cache, *cache.parents) if folder.exists())).free
    return Check("disk", free >= _ENOUGH_FREE_BYTES, f"{free / 1e9:.0f} GB free for {cache}; 5 GB is enough", False)


async def _engine(home: Home) -> list[Check]:
    """A kernel job's commands go to Docker if the settings say so."""
    from kfc_sandbox.service import try_docker

    try:
        return [Check("docker", True, "runs the model's commands")] if await try_docker(home) else []
    except KfcError as error:
        return [Check("docker", False, str(error))]


async def _log() -> Check:
    try:
        async with open_session() as session:
            return Check("event log", True, session.server or f"private, in {session.home.state}")
    except KfcError as error:
        return Check("event log", False, str(error))


async def _model(probe: bool) -> Check:
    """Setting a machine up does not depend on a model, so `--install` leaves it alone."""
    settings = ModelSettings.load()
    if not settings.model:
        return Check("model", False, "none; `fix` needs KFC_MODEL, and OPENAI_API_KEY or OPENAI_BASE_URL", False)
    if not probe:
        return Check("model", True, f"{settings.model} (not contacted)")
    from kfc_llm.client import check_endpoint

    try:
        wire = await check_endpoint(settings)
        return Check("model", True, f"{wire.model} answers (protocol: {wire.protocol})")
    except KfcError as error:
        return Check("model", False, str(error))
