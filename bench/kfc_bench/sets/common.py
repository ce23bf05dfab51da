"""What every data set gives, and needs."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from kfc.inputs import Inputs
from kfc_bus.service import Blobs
from kfc_runtime.home import Home
from kfc_schemas.bench import BenchBug, RealFix
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import Cutoff
from kfc_schemas.values import Source
from kfc_text.showing import one_line
from kfc_workspace.confine import hidden_paths, system_paths
from kfc_workspace.diffs import PatchDoesNotApply, changes


@dataclass(frozen=True)
class Supplies:
    home: Home
    blobs: Blobs
    progress: Callable[[str], None]

    async def bug(self, source: Source, files: Inputs, cutoff: Cutoff, kind: str, fix: RealFix) -> BenchBug:
        for data in files.contents.values():
            await self.blobs.put(data)
        kind = one_line(kind, 60)
        return BenchBug(source=source, target=files.target, title=files.title, cutoff=cutoff, kind=kind, fix=fix)

    async def real_fix(self, diff: bytes, subject: str = "") -> RealFix:
        return RealFix(files=fixed_files(diff), diff=await self.blobs.put(diff), subject=one_line(subject))


@dataclass(frozen=True)
class Listed:
    fetch: Callable[[Supplies], Awaitable[BenchBug]]
    check: Callable[[], str | None]
    """Makes no request. What is wrong with the bug itself is raised, as in `fetch`."""

    def obstacle(self) -> str | None:
        """Why this machine cannot build and run the bug, as far as that shows before it is fetched."""
        try:
            return self.check()
        except BadInput as error:
            return str(error)


Listing = Mapping[str, Listed]
"""By the bug's id."""


def files_of(diff: bytes) -> tuple[str, ...]:
    try:
        return tuple(dict.fromkeys(file.path for file in changes(diff)))
    except PatchDoesNotApply:
        return ()


def fixed_files(real_fix: bytes) -> tuple[str, ...]:
    if not (files := files_of(real_fix)):
        raise BadInput("its real fix is not a diff, so no patch could be compared with it")
    return files


def require_out_of_sight(answers: Path) -> None:
    """The model's shell can read this machine's programs and libraries."""
    place = answers.resolve()
    if any(map(place.is_relative_to, system_paths())) and not any(map(place.is_relative_to, hidden_paths())):
        raise BadInput(f"{place} holds the real fixes, and the model's shell could read them there; move it elsewhere")
