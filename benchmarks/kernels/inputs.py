"""What a user would bring to one case."""

import asyncio
import lzma
import re
from dataclasses import dataclass
from pathlib import Path

from benchmarks.figures import Unavailable
from benchmarks.kernels import debian, image, trees
from benchmarks.kernels.cases import Bug, Case
from kfc_runtime.locks import locked


@dataclass(frozen=True)
class Inputs:
    tree: Path
    config: Path
    bug: Bug
    guest: image.Image | None = None

    @property
    def options(self) -> list[str | Path]:
        guest: list[str | Path] = ["--image", self.guest.disk, "--ssh-key", self.guest.key] if self.guest else []
        return ["--config", self.config, "--repro", self.bug.repro, "--quick", *guest]

    @property
    def version(self) -> str:
        makefile = (self.tree / "Makefile").read_text(encoding="utf-8")
        return ".".join(re.findall(r"^(?:VERSION|PATCHLEVEL|SUBLEVEL) = (\d+)$", makefile, re.MULTILINE))


def syzbot_config(folder: Path | None, name: str) -> Path:
    if folder is None:
        raise Unavailable("it needs syzbot's configs and builds for hours; run: make bench ONLY=kernels CONFIGS=DIR")
    for file in (folder.expanduser() / f"{name}.config{suffix}" for suffix in (".gz", "")):
        if file.is_file():
            return file
    raise Unavailable(f"{folder} has neither {name}.config.gz nor {name}.config")


def prepare(cache: Path, case: Case, config: Path | None) -> Inputs:
    """Without a config it is Debian's, with a Debian disk."""
    return asyncio.run(_prepare(cache, case, config))


async def _prepare(cache: Path, case: Case, config: Path | None) -> Inputs:
    async with locked(cache / "lock"):
        tree = await trees.planted(cache, case.release)
        if config:
            return Inputs(tree, config, case.bug)
        return Inputs(tree, await _debian_config(cache, case.release.version), case.bug, await image.prepare(cache))


async def _debian_config(cache: Path, version: str) -> Path:
    name = f"linux-config-{version}"
    packed = await debian.package(cache, name, debian.SUITE) / "usr/src" / name / "config.amd64_none_amd64.xz"
    config = cache / f"debian-{version}.config"
    # Another run may be reading it.
    partial = config.with_suffix(".partial")
    partial.write_bytes(lzma.decompress(packed.read_bytes()))
    return partial.replace(config)
