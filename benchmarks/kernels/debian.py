"""Packages of any Debian suite, from the mirror that apt already uses. The machine's apt state stays as it is."""

import getpass
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.figures import Unavailable
from benchmarks.kernels.cache import command, kept

SUITE = "bookworm"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


async def package(cache: Path, name: str, suite: str) -> Path:
    """The folder that holds the package's files."""
    return await kept(cache / "packages" / name, partial(_fetch, name, suite))


async def source_line(suite: str) -> str:
    """For a sources.list. apt refuses whatever Debian's keys have not signed."""
    if KEYRING.is_file():
        targets = await command("apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)")
        for release, _, mirror in (line.partition(" ") for line in targets.splitlines()):
            if release == SUITE:
                return f"deb [signed-by={KEYRING}] {mirror} {suite} main"
    raise Unavailable("its packages can be fetched only on Debian 12")


async def _fetch(name: str, suite: str, into: Path) -> None:
    line = await source_line(suite)
    with tempfile.TemporaryDirectory(dir=into.parent) as temporary:
        state = Path(temporary)
        for folder in ("lists/partial", "cache", "parts"):
            (state / folder).mkdir(parents=True)
        (state / "sources.list").write_text(f"{line}\n", encoding="utf-8")
        options = {
            "Dir::Etc::sourcelist": state / "sources.list",
            "Dir::Etc::sourceparts": state / "parts",
            "Dir::State::lists": state / "lists",
            "Dir::Cache": state / "cache",
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
            "APT::Sandbox::User": getpass.getuser(),
        }
        apt = ["apt-get", "-qq", *(f"--option={key}={value}" for key, value in options.items())]
        await command(*apt, "update", "--error-on=any")
        await command(*apt, "download", f"{name}/{suite}", cwd=state)
        (archive,) = state.glob("*.deb")
        await command("dpkg-deb", "--extract", archive, into)
