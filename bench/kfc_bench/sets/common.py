"""What every data set gives, and needs."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kfc.inputs import Inputs
from kfc.progress import listener
from kfc_bus.service import Blobs
from kfc_runtime.home import Home
from kfc_schemas.bench import BenchBug, RealFix
from kfc_schemas.errors import BadInput
from kfc_schemas.values import Source
from kfc_text.showing import one_line
from kfc_workspace.confine import hidden_paths, system_paths
from kfc_workspace.diffs import PatchDoesNotApply, changes
from kfc_workspace.trees import TreeStore


@dataclass(frozen=True)
class Selection:
    data_set: str
    path: Path | None = None
    only: Sequence[str] = ()
    limit: int | None = None
    build_image: str | None = None
    syz_execprog: str | None = None
    """A path, in which `{commit}` stands for the bug's syzkaller commit."""
    clone: str | None = None


@dataclass(frozen=True)
class Listed:
    fetch: Callable[[Blobs], Awaitable[BenchBug]]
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


async def snapshot(origin: Path | str, commit: str | None = None) -> Source:
    return await TreeStore(Home.from_settings().cache).snapshot(str(origin), commit, listener())


async def stored(blobs: Blobs, source: Source, files: Inputs, kind: str, diff: bytes, subject: str = "") -> BenchBug:
    """`diff` and `subject` are the real fix's."""
    fix = RealFix(files=fixed_files(diff), diff=await blobs.put(diff), subject=one_line(subject))
    for data in files.contents.values():
        await blobs.put(data)
    kind = one_line(kind, 60)
    return BenchBug(source=source, target=files.target, title=files.title, cutoff=files.cutoff, kind=kind, fix=fix)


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
