"""What this machine lacks, and how to get it."""

import importlib
import importlib.util
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence

from kfc.progress import note
from kfc.session import is_embedded
from kfc.wiring import SERVICES
from kfc_runtime.requirements import Requirement, program
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.spec import Target

NATS_SERVER = program("nats-server", "nats-server", "keeps the event log")
_COMMON = (program("setpriv", "util-linux", "ends child processes when KFC is killed"),)

Problem = tuple[Requirement, str]


def requirements(services: Sequence[str] = SERVICES) -> list[Requirement]:
    modules = (f"kfc_{name}.requirements" for name in services)
    found = (importlib.import_module(name).REQUIREMENTS for name in modules if importlib.util.find_spec(name))
    needs: dict[str, Requirement] = {}
    for need in (need for group in (_COMMON, *found) for need in group):
        needs.setdefault(need.name, need)
    return list(needs.values())


def local_requirements(target: Target | None = None) -> list[Requirement]:
    """What this machine needs to run a job. With a server, the services run elsewhere."""
    if not is_embedded():
        return []
    if target is None or target.kind == "kernel":
        return [NATS_SERVER, *requirements()]
    unused = ("patch",) if target.environment.backend in ("local", "auto") else ("patch", "bwrap")
    needs = requirements(("sandbox", "validator"))
    return [NATS_SERVER, *(need for need in needs if not need.kernel_only and need.name not in unused)]


def problems(needs: Iterable[Requirement]) -> list[Problem]:
    return [(need, problem) for need in needs if (problem := need.problem())]


def require(needs: Iterable[Requirement]) -> None:
    if missing := problems(need for need in needs if not need.optional):
        causes = "; ".join(f"{need.name}: {problem}" for need, problem in missing)
        advice = f". Install with: {install_command(missing)}" if installable(missing) else ""
        raise InfrastructureError(causes + advice, retryable=False)


def installable(missing: Sequence[Problem]) -> list[Problem]:
    return [(need, problem) for need, problem in missing if need.package_helps()]


def install_command(missing: Sequence[Problem]) -> str:
    return shlex.join([*_sudo(), "apt-get", "install", "--no-install-recommends", *_packages(missing)])


def install(missing: Sequence[Problem]) -> None:
    note(f"Running: {install_command(missing)}")
    apt = [*_sudo(), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
    try:
        # An unrelated broken source makes the update fail, though the lists that we need are fetched.
        subprocess.run([*apt, "update", "-qq"], stdout=sys.stderr, check=False)
        subprocess.run(
            [*apt, "install", "-qq", "--no-install-recommends", *_packages(missing)], stdout=sys.stderr, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        raise InfrastructureError(f"could not install the packages; run: {install_command(missing)}") from None


def packages_of(needs: Iterable[Requirement]) -> list[str]:
    return sorted({package for need in needs for package in need.package.split()})


def _packages(missing: Sequence[Problem]) -> list[str]:
    return packages_of(need for need, _ in installable(missing))


def _sudo() -> list[str]:
    return [] if os.geteuid() == 0 else ["sudo"]
