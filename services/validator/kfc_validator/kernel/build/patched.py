"""Building a patched tree in throwaway layers over its base."""

import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from kfc_runtime.process import Finished
from kfc_validator.kernel.build.bases import Base, freshen, later_than_build
from kfc_validator.kernel.build.make import Progress, make
from kfc_validator.kernel.build.recipes import recipe_for
from kfc_validator.kernel.build.relinking import relinked
from kfc_validator.kernel.build.unpacked import is_unpacked
from kfc_validator.kernel.flags.source import ChangedFile
from kfc_validator.storage import Storage
from kfc_workspace.confine import Overlay
from kfc_workspace.diffs import changes
from kfc_workspace.files import remove_tree
from kfc_workspace.threads import in_thread
from kfc_workspace.workspace import Workspace


@dataclass(frozen=True)
class Patched:
    storage: Storage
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
        quick_link = self.base.links_without_dwarf
        return await make(
            targets, self.source.overlay, self.output, progress, quick_link=quick_link, tools=config.tools
        )

    async def make_image(self, progress: Progress | None = None) -> Finished:
        return await self._relink(progress) or await self.make([self.base.config.arch.image], progress)

    async def rebuilt_with(self, variable: str, sources: Sequence[str], name: str) -> "Patched | None":
        """In a further layer, with a variable for make that changes how the C files `sources` are compiled."""
        afresh = replace(self, output=Overlay.kept_in(self.folder / f"{name}-relinked", self.base.output))
        if await afresh._relink(None, sources, [variable]):
            return afresh
        over = replace(self, output=Overlay.kept_in(self.folder / name, self.output.upper, *self.output.lowers))
        return over if (await over.make([variable, self.base.config.arch.image])).ok else None

    async def pack(self) -> bool:
        """Puts kbuild's own image in the place of an unpacked one. Returns whether there was one."""
        if not await in_thread(is_unpacked, self.image):
            return False
        self.image.unlink()
        return (await self.make([self.base.config.arch.image])).ok

    async def _relink(
        self, progress: Progress | None, also: Sequence[str] = (), variables: Sequence[str] = ()
    ) -> Finished | None:
        changed, built = self.source.overlay.upper, self.output.upper
        files = [path for path in changed.rglob("*") if path.is_symlink() or not path.is_dir()]
        is_c = all(path.suffix == ".c" and path.is_file() and not path.is_symlink() for path in files)
        if not (files and is_c) or any(built.iterdir()) or not (recipe := await recipe_for(self.storage, self.base)):
            return None
        paths = list(dict.fromkeys([*(str(path.relative_to(changed)) for path in files), *also]))
        if not recipe.goals.keys() >= {*paths, *self.paths}:
            return None
        finished = await relinked(recipe, self.base, self.source.overlay, self.output, paths, progress, variables)
        if not finished:
            # Or make would not compile the files again, and their warnings would be lost.
            await in_thread(remove_tree, built)
            built.mkdir()
        return finished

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
        yield Patched(storage, base, folder, source, output, diff or b"")


def _text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() and not path.is_symlink() else ""
