"""Debian's packages as plain files, from the mirrors that apt already uses.

That needs no root, apt checks the signature, and the system's packages, sources and architectures stay as they are.
"""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kfc_schemas.errors import InfrastructureError
from kfc_text.showing import one_line

SUITE = "bookworm"

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_STEP_SECONDS = 900


def unpack(packages: Sequence[str], into: Path, *, suite: str = SUITE, foreign: str | None = None) -> None:
    """Those of a `foreign` architecture come with all that they depend on. No package's script is run."""
    with tempfile.TemporaryDirectory(dir=into.parent, prefix=".apt-") as folder:
        work = Path(folder)
        apt = _apt_of_its_own(work, suite, foreign)
        # A source that is not Debian's fails the update, though the list that we need is fetched.
        updating = _run([*apt, "update"], work, check=False).stderr
        fetch = ["install", "--download-only", "--no-install-recommends"] if foreign else ["download"]
        try:
            _run([*apt, *fetch, *(f"{name}/{suite}" for name in packages)], work)
        except InfrastructureError as error:
            raise InfrastructureError(one_line(f"{updating} {error}")) from None
        for archive in sorted(work.glob("*.deb")):
            _run(["dpkg-deb", "--extract", str(archive), str(into)], work)


def source_lines(suite: str) -> list[str]:
    """For a sources.list."""
    listed = _run(["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"]).stdout
    mirrors = sorted(set(re.findall(rf"(?m)^(\S+) (?:{SUITE}|oldstable|stable)$", listed)))
    if not mirrors:
        raise InfrastructureError("apt has no source of Debian 12")
    return [f"deb [signed-by={_KEYRING}] {uri} {suite} main" for uri in mirrors]


def _apt_of_its_own(work: Path, suite: str, foreign: str | None) -> list[str]:
    """The command of an apt that keeps all its state in `work`, and takes nothing for installed."""
    for folder in ("lists/partial", "partial", "parts"):
        (work / folder).mkdir(parents=True)
    (work / "status").touch()
    (work / "sources.list").write_text("".join(f"{line}\n" for line in source_lines(suite)))
    # The system's hooks would rebuild its own indexes from our lists.
    (work / "apt.conf").write_text("#clear APT::Update;\n#clear Acquire::IndexTargets::deb::DEP-11;\n")
    settings = {
        "Dir::Etc::sourcelist": work / "sources.list",
        "Dir::Etc::sourceparts": work / "parts",
        "Dir::State": work,
        "Dir::State::lists": work / "lists",
        "Dir::State::status": work / "status",
        "Dir::Cache": work,
        "Dir::Cache::archives": work,
        "Acquire::Languages": "none",
        "Acquire::Retries": 3,
        # Root would otherwise download as a user who cannot enter `work`.
        "APT::Sandbox::User": "root",
        **({"APT::Architecture": foreign, "APT::Architectures": foreign} if foreign else {}),
    }
    options = (word for name, value in settings.items() for word in ("-o", f"{name}={value}"))
    return ["apt-get", "-qq", "-c", str(work / "apt.conf"), *options]


def _run(argv: list[str], work: Path | None = None, *, check: bool = True) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(
            argv, cwd=work, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_STEP_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InfrastructureError(one_line(str(error))) from None
    if check and done.returncode:
        raise InfrastructureError(one_line(done.stderr))
    return done
