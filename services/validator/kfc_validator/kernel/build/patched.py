"""Building a patched tree in throwaway layers over its base."""

import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from kfc_runtime.process import Finished
from kfc_validator.kernel.build.bases import Base, freshen, later_than_build
from kfc_validator.kernel.build.make import Progress, make
from kfc_validator.kernel.flags.source import ChangedFile
from kfc_validator.storage import Storage
from kfc_workspace.confine import Overlay
from kfc_workspace.diffs import changes
from kfc_workspace.workspace import Workspace


@dataclass(frozen=True)
class Patched:
    base: Base
    folder: Path
    source: Workspace
    output: Overlay
    diff: bytes
    """The patch as git would write it, whatever form it came in. Empty for the base itself."""

    @property
    def paths(self) -> list[str]:
        """Both names of a renamed file."""
        names = (name for file in changes(self.diff) for name in (file.source_file, file.target_file))
        return list(dict.fromkeys(name[2:] for name in names if name != "/dev/null"))

    @property
    def image(self) -> Path:
        return self.built(self.base.config.arch.image_path)

    def changed_files(self) -> list[ChangedFile]:
        layers = (self.base.tree.path, self.source.overlay.upper)
        return [ChangedFile(path, *(_text_of(layer / path) for layer in layers)) for path in self.paths]

    def built(self, path: str) -> Path:
        """The patch's makefiles ran in our layer, so a link there is not followed."""
        ours = self.output.upper / path
        return ours if ours.is_file() and ours.resolve() == ours else self.base.output / path

    async def make(self, targets: Sequence[str], progress: Progress | None = None) -> Finished:
        config = self.base.config
        if any(PurePosixPath(path).name.startswith("Kconfig") for path in self.paths):
            configured = await make(["olddefconfig"], self.source.overlay, self.output, tools=config.tools)
            if not configured.ok:
                return configured
        # BTF is made from DWARF.
        quick_link = config.options.get("DEBUG_INFO_BTF") != "y"
        return await make(
            targets, self.source.overlay, self.output, progress, quick_link=quick_link, tools=config.tools
        )

    async def make_image(self, progress: Progress | None = None) -> Finished:
        return await self.make([self.base.config.arch.image], progress)

    def rebuilt_objects(self) -> list[Path]:
        """Unlike the vmlinux that they were linked into, they have their debug info."""
        upper, arch = self.output.upper, self.base.config.arch
        outside = re.compile(
            rf"[^/]*$|scripts/|tools/|arch/{arch.source}/(?:{'|'.join(arch.folders_outside_vmlinux)})/"
        )
        paths = (path.relative_to(upper) for path in upper.rglob("*.o"))
        wanted = (path for path in paths if not outside.match(str(path)))
        return sorted(upper / path for path in wanted if self.built(str(path)).is_relative_to(upper))


@asynccontextmanager
async def patched(
    storage: Storage, base: Base, diff: bytes | None = None, stale: Sequence[str] = ()
) -> AsyncIterator[Patched]:
    """Raises `PatchDoesNotApply`. make takes the source files `stale` for changed too."""
    async with storage.scratch() as folder:
        source = Workspace(base.tree, folder / "source")
        if diff is not None:
            await source.apply(diff)
            diff = await source.diff()
        newer = later_than_build(base.folder)
        freshen(source, stale, newer)
        for path in source.overlay.upper.rglob("*"):
            os.utime(path, (newer, newer), follow_symlinks=False)
        output = Overlay((base.output,), folder.resolve() / "output", folder / "work")
        output.upper.mkdir()
        output.work.mkdir()
        yield Patched(base, folder, source, output, diff or b"")


def _text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() and not path.is_symlink() else ""
