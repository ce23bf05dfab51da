"""What `doctor` does."""

import shutil
from dataclasses import asdict, dataclass, replace

from kfc import health
from kfc.session import is_embedded, open_session
from kfc.wiring import ON_REQUEST, SERVICES
from kfc_bench.demo import lab
from kfc_llm.settings import ModelSettings
from kfc_runtime.home import Home
from kfc_runtime.settings import unread_settings
from kfc_schemas.errors import BadInput, KfcError
from kfc_schemas.project import EnvironmentChoice, ProjectTarget
from kfcctl import exits
from kfcctl.render.terminal import say, say_json

# A snapshot of Linux takes 1.5 GB, a small base build 0.7 GB, and each validation 0.4 GB.
_ENOUGH_FREE_BYTES = 5e9


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    required: bool = True


async def doctor(install: bool, as_json: bool, project: str | None, choice: EnvironmentChoice) -> int:
    demo_source = replace(lab.REQUIREMENT, optional=True)
    needs = [*([health.NATS_SERVER] if is_embedded() else []), *health.requirements(), demo_source]
    if project is not None:
        needs = health.local_requirements(ProjectTarget(environment=choice))
    elif choice != EnvironmentChoice():
        raise BadInput("the environment options go with a PROJECT")
    missing = health.problems(needs)
    if install and health.installable(missing):
        health.install(missing)
        missing = health.problems(needs)
    causes = {need.name: f"{problem} ({need.purpose})" for need, problem in missing}
    checks = [
        Check(need.name, need.name not in causes, causes.get(need.name, need.purpose), not need.optional)
        for need in needs
    ]
    if project is not None and not missing:
        from kfcctl.inspecting import programs

        checks += [Check(*found) for found in await programs(project, choice)]
    checks += [
        *([] if project is not None else await _engine()),
        _disk(),
        await _log(),
        await _model(probe=not install),
    ]
    if unread := unread_settings():
        checks.append(Check("settings", False, unread, False))
    command = health.install_command(missing) if health.installable(missing) else None
    healthy = all(check.ok or not check.required for check in checks)
    if as_json:
        say_json({"ok": healthy, "checks": [asdict(check) for check in checks], "install": command})
    else:
        for check in checks:
            say(f"{'ok' if check.ok else 'PROBLEM' if check.required else 'note':<8} {check.name:<20} {check.detail}")
        if command:
            say(f"\nInstall what is missing with:\n  {command}")
    return exits.DONE if healthy else exits.INFRASTRUCTURE


def list_packages(as_json: bool) -> None:
    packages = health.packages_of(health.requirements(SERVICES + ON_REQUEST))
    if as_json:
        say_json({"packages": packages})
    else:
        say("\n".join(packages))


def _disk() -> Check:
    cache = Home.from_settings().cache
    free = shutil.disk_usage(next(folder for folder in (cache, *cache.parents) if folder.exists())).free
    return Check("disk", free >= _ENOUGH_FREE_BYTES, f"{free / 1e9:.0f} GB free for {cache}; 5 GB is enough", False)


async def _engine() -> list[Check]:
    """A kernel job's commands go to Docker if the settings say so."""
    from kfc_sandbox.service import try_docker

    try:
        return [Check("docker", True, "runs the model's commands")] if await try_docker(Home.from_settings()) else []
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
