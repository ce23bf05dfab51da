"""Taking into a snapshot what a tree's links lead to, where the user has allowed that."""

import asyncio
import os
from collections.abc import Collection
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


async def places_of(
    folder: Path, paths: Collection[str], allowed: Collection[Path], cache: Path, above: tuple[Path, ...] = ()
) -> dict[str, str]:
    """The snapshot's paths, each with the place that it is read from. `above` are the folders that led here."""
    places = {path: f"{folder}/{path}" for path in paths}
    above = (*above, folder)
    for link in await asyncio.to_thread(_leaving, folder, paths) if allowed else ():
        target = Path(os.path.realpath(folder / link))
        is_loop = any(target.is_relative_to(each) or each.is_relative_to(target) for each in above)
        if is_loop or not any(map(target.is_relative_to, allowed)):
            continue
        if os.path.isdir(target):
            inner = await places_of(target, (await list_folder(target, cache)).paths, allowed, cache, above)
            del places[link]
            places |= {f"{link}/{path}": place for path, place in inner.items()}
        elif os.path.isfile(target) and not await asyncio.to_thread(_holds_key, target):
            places[link] = str(target)
    return places


def _leaving(folder: Path, paths: Collection[str]) -> list[str]:
    return [path for path in paths if os.path.islink(f"{folder}/{path}") and not stays_inside(folder, path)]


def _holds_key(file: Path) -> bool:
    try:
        return holds_any(file.read_bytes(), own_keys())
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
