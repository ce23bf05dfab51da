"""Taking into a snapshot what a tree's links lead to, where the user has allowed that."""

import asyncio
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from kfc_runtime.keys import holds_any, own_keys
from kfc_runtime.settings import Settings
from kfc_schemas.errors import BadInput
from kfc_workspace.links import SETTING, stays_inside
from kfc_workspace.listing import list_folder


class LinkSettings(Settings):
    linked_folders: str = ""


def allowed_folders() -> list[Path]:
    folders = [Path(name).expanduser() for name in LinkSettings.load().linked_folders.split(os.pathsep) if name]
    if missing := next((folder for folder in folders if not os.path.isdir(folder)), None):
        raise BadInput(f"the setting {SETTING} is not valid: {missing} is not a folder")
    return [folder.resolve() for folder in folders]


@dataclass(frozen=True)
class Grafts:
    allowed: Collection[Path]
    cache: Path

    async def onto(self, tree: Path, paths: Collection[str]) -> tuple[set[str], dict[str, str]]:
        """The snapshot's paths, and the real place of each that lies beyond a link."""
        if not self.allowed:
            return set(paths), {}
        places = await self._places(tree, paths, (tree,))
        return set(places), {path: place for path, place in places.items() if place != f"{tree}/{path}"}

    async def _places(self, folder: Path, paths: Collection[str], above: tuple[Path, ...]) -> dict[str, str]:
        """`above` are the folders that led here, the tree first."""
        paths, leaving = await asyncio.to_thread(_sorted_out, folder, paths)
        places = {path: f"{folder}/{path}" for path in paths}
        for link in leaving:
            target = Path(os.path.realpath(folder / link))
            is_loop = any(target.is_relative_to(each) or each.is_relative_to(target) for each in above)
            if is_loop or not any(map(target.is_relative_to, self.allowed)):
                continue
            if os.path.isdir(target):
                inner = await self._places(target, (await list_folder(target, self.cache)).paths, (*above, target))
                del places[link]
                places |= {f"{link}/{path}": place for path, place in inner.items()}
            elif os.path.isfile(target) and not await asyncio.to_thread(_holds_key, target):
                places[link] = str(target)
        return places


def _sorted_out(folder: Path, paths: Collection[str]) -> tuple[list[str], list[str]]:
    """The paths that are there, and the links among them that leave. Git also lists what a link has replaced."""
    parents = {os.path.dirname(f"{folder}/{path}") for path in paths}
    real = {parent for parent in parents if os.path.realpath(parent) == parent}
    present = [path for path in paths if os.path.dirname(f"{folder}/{path}") in real]
    return present, [path for path in present if os.path.islink(f"{folder}/{path}") and not stays_inside(folder, path)]


def _holds_key(file: Path) -> bool:
    try:
        return holds_any(file.read_bytes(), own_keys())
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
