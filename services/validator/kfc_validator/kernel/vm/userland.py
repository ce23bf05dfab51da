"""Where the built-in guest's programs come from: this machine, or Debian's packages for a foreign architecture."""

import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kfc_bus.progress import Notice
from kfc_runtime import debian
from kfc_runtime.locks import locked
from kfc_runtime.process import require_program, run
from kfc_schemas.errors import InfrastructureError
from kfc_validator.kernel.arches import Arch
from kfc_validator.kernel.build.configure import digest
from kfc_validator.kernel.build.make import Progress
from kfc_validator.kernel.build.needs import SELFTEST_TOOLS
from kfc_validator.storage import Storage
from kfc_workspace.confine import ENVIRONMENT, system_paths
from kfc_workspace.threads import in_thread

_FOR_SCRIPTS = ("coreutils", "dash", "e2fsprogs", "grep", "mount", "sed")
_PACKAGES = ("busybox-static", *_FOR_SCRIPTS, *SELFTEST_TOOLS)
_LIBRARY = re.compile(r"(/\S+) \(0x")


@dataclass(frozen=True)
class ThisMachine:
    def find(self, name: str) -> Path | None:
        """Only what a sandbox could read too."""
        return _program(shutil.which(name, os.R_OK | os.X_OK, ENVIRONMENT["PATH"]), system_paths())

    def require(self, name: str) -> Path:
        return Path(require_program(name))

    async def libraries(self, programs: Iterable[Path]) -> dict[str, Path]:
        """By their paths in the guest."""
        return {path[1:]: Path(path) for path in _LIBRARY.findall((await run(["ldd", *programs], env={})).text)}


@dataclass(frozen=True)
class Unpacked:
    root: Path
    triplet: str

    def find(self, name: str) -> Path | None:
        places = (self.root / folder[1:] / name for folder in ENVIRONMENT["PATH"].split(":"))
        return _program(next((place for place in places if place.is_file()), None), [self.root])

    def require(self, name: str) -> Path:
        if program := self.find(name):
            return program
        raise self._damaged(name)

    async def libraries(self, programs: Iterable[Path]) -> dict[str, Path]:
        return await in_thread(partial(self._loaded_by, list(programs)))

    def _loaded_by(self, waiting: list[Path]) -> dict[str, Path]:
        """ldd would have to run them."""
        found: dict[str, Path] = {}
        while waiting:
            for name in _needed_by(waiting.pop()):
                places = [name[1:]] if "/" in name else [f"{top}/{self.triplet}/{name}" for top in ("lib", "usr/lib")]
                if not (place := next((each for each in places if (self.root / each).is_file()), None)):
                    raise self._damaged(name)
                if place not in found:
                    waiting.append(found.setdefault(place, self.root / place))
        return found

    def _damaged(self, name: str) -> InfrastructureError:
        return InfrastructureError(f"{self.root} has no {name}; remove it, and it is fetched anew", retryable=False)


Userland = ThisMachine | Unpacked
THIS_MACHINE = ThisMachine()


async def userland_for(storage: Storage, arch: Arch, progress: Progress) -> Userland:
    if not arch.is_foreign:
        return THIS_MACHINE
    root = (storage.root / "userlands" / f"{arch.debian}-{digest(debian.SUITE, *_PACKAGES)}").resolve()
    async with locked(storage.root / "userlands.lock"):
        if not root.is_dir():
            progress(Notice(f"fetching Debian's {arch.name} packages for the built-in guest"))
            async with storage.scratch() as scratch:
                await in_thread(partial(_fetch, arch, draft := scratch.resolve() / "root"))
                await run(["sync", "--file-system", draft])
                root.parent.mkdir(exist_ok=True)
                draft.rename(root)
    return Unpacked(root, arch.triplet)


def _fetch(arch: Arch, root: Path) -> None:
    try:
        debian.unpack(_PACKAGES, root, foreign=arch.debian)
    except InfrastructureError as error:
        problem = f"the built-in {arch.name} guest needs Debian's packages, which apt could not fetch ({error})"
        raise InfrastructureError(f"{problem}; --image boots a disk of your own") from None
    shutil.rmtree(root / "usr/share", ignore_errors=True)
    for link in [path for path in root.rglob("*") if path.is_symlink() and path.readlink().is_absolute()]:
        target = os.path.relpath(f"{root}{link.readlink()}", link.parent)
        link.unlink()
        link.symlink_to(target)


def _program(found: str | Path | None, within: Iterable[Path]) -> Path | None:
    if found is None or not any(map((path := Path(found).resolve()).is_relative_to, within)):
        return None
    with path.open("rb") as file:
        return path if file.read(4) == b"\x7fELF" else None


def _needed_by(program: Path) -> list[str]:
    """Its loader's path, and the names of its libraries."""
    # Only now, since it is slow to import.
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile
    from elftools.elf.segments import InterpSegment

    with program.open("rb") as file:
        elf = ELFFile(file)
        loaders = [each.get_interp_name() for each in elf.iter_segments() if isinstance(each, InterpSegment)]
        dynamic = [each for each in elf.iter_sections() if isinstance(each, DynamicSection)]
        return [*loaders, *(vars(tag)["needed"] for each in dynamic for tag in each.iter_tags("DT_NEEDED"))]
