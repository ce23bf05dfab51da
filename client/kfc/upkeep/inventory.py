"""What a cache holds that can be made again. Anything not listed here is never removed."""

import contextlib
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from kfc.upkeep.policy import Entry
from kfc_workspace.trees import Tree, TreeStore

RETIRED = ".removed"
"""Ends the name of a folder that is being deleted."""

_SCRATCH = ("workspaces", "rooms", "backports", "*/scratch")
_RETIRING = ("trees", "trees/remotes", "git-layers", "*/bases", "validator/baselines", *_SCRATCH)
_FOLDER_BYTES = 4096


@dataclass(frozen=True)
class Item(Entry):
    path: Path
    tree: str = ""
    """The snapshot that it is, or was made from."""
    lock: Path | None = None
    """Held by whoever uses it."""
    first: tuple[Path, ...] = ()
    """Files that must go before it."""


def inventory(cache: Path, kept_trees: Collection[str], pinned_at: Mapping[str, float]) -> list[Item]:
    """Least recently used first. `pinned_at` says when jobs last used their trees."""
    snapshots = list(_snapshots(cache, kept_trees, pinned_at))
    used_at = {item.tree: item.used_at for item in snapshots if item.tree}
    others = sorted(_others(cache), key=lambda item: item.used_at)
    dated = [replace(item, used_at=max(item.used_at, used_at.get(item.tree, 0))) for item in others]
    return sorted([*dated, *snapshots], key=lambda item: item.used_at)


def objects_in(cache: Path) -> Iterator[os.DirEntry[str]]:
    for folder in (cache / "trees/objects").glob("??"):
        yield from list(os.scandir(folder))


def _snapshots(cache: Path, kept: Collection[str], pinned_at: Mapping[str, float]) -> Iterator[Item]:
    """Snapshots share files. Each file counts for the one that would go last, whose removal is what frees it."""
    sizes = {}
    for entry in objects_in(cache):
        with contextlib.suppress(FileNotFoundError):
            sizes[entry.path[-65:].replace("/", "")] = entry.stat(follow_symlinks=False).st_blocks * 512
    store = TreeStore(cache)
    trees = list(filter(None, (store.find(folder.name) for folder in (cache / "trees").glob("*"))))
    used_at = {tree: max(_changed_at(tree.path.parent), pinned_at.get(tree.id, 0)) for tree in trees}
    for tree in sorted(trees, key=lambda tree: (tree.id in kept, used_at[tree]), reverse=True):
        with contextlib.suppress(FileNotFoundError):
            yield Item("snapshot", f"trees/{tree.id}", _own_size(tree, sizes), used_at[tree], tree.path.parent, tree.id)
    if sizes:
        yield Item("snapshot", "trees/objects", sum(sizes.values()), 0, cache / "trees/objects")


def _own_size(tree: Tree, unclaimed: dict[str, int]) -> int:
    try:
        files = tree.manifest()
    except msgspec.DecodeError:
        files = {}
    folders = {path.rpartition(b"/")[0] for path in files}
    listing = _size_of(tree.path.with_name("manifest")) + _FOLDER_BYTES * (len(folders) + 1)
    return listing + sum(unclaimed.pop(key, 0) for key in files.values())


def _others(cache: Path) -> Iterator[Item]:
    def matches(*patterns: str) -> Iterator[Path]:
        found = (path for pattern in patterns for path in cache.glob(pattern))
        return (path for path in found if path.suffix != RETIRED and not path.is_symlink())

    def folders(pattern: str) -> Iterator[Path]:
        return (path for path in matches(pattern) if path.is_dir() and path.name != "scratch")

    def item(kind: str, path: Path) -> Item:
        return Item(kind, str(path.relative_to(cache)), _size_of(path), _changed_at(path), path)

    for lock in matches(*(f"{parent}/*.lock" for parent in _SCRATCH)):
        yield replace(item("workspace", lock.with_suffix("")), used_at=0, lock=lock, first=(lock,))
    for path in (path for parent in _RETIRING for path in cache.glob(f"{parent}/*{RETIRED}")):
        yield replace(item("workspace", path), used_at=0)
    for path in folders("validator/bases/*"):
        yield replace(item("build", path), tree=_tree_of_kernel(path), first=(path / "finished",))
    for path in folders("projects/bases/*"):
        use = path.with_suffix(".use")
        yield replace(item("build", path), used_at=_changed_at(use), tree=_text_of(use), lock=use)
    for path in folders("git-layers/*"):
        yield replace(item("clone", path), tree=path.name.partition("-")[0])
    for path in folders("trees/remotes/*.git"):
        yield replace(item("clone", path), lock=path.with_suffix(".lock"))
    for path in matches("trace/index-*.sqlite"):
        beside = tuple(Path(f"{path}-{suffix}") for suffix in ("wal", "shm"))
        size = sum(map(_size_of, (path, *beside)))
        yield replace(item("index", path), size=size, lock=path.with_suffix(".lock"), first=beside)
    for path in matches("trees/origins/*.id"):
        yield replace(item("index", path), tree=_text_of(path))
    listings = (f"trees/origins/*.{kind}" for kind in ("files", "commit", "upload"))
    yield from (item("index", path) for path in matches("trees/receipts/*", *listings))
    small = ("programs", "configs", "selftests", "unpatched", "baselines", "userlands", "recipes")
    yield from (item("build", path) for path in matches(*(f"validator/{kind}/*" for kind in small)))


def _tree_of_kernel(base: Path) -> str:
    try:
        return str(msgspec.msgpack.decode((base / "origin").read_bytes())["tree"])
    except (OSError, msgspec.DecodeError):
        return ""


def _text_of(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""


def _changed_at(path: Path) -> float:
    try:
        return path.lstat().st_mtime
    except FileNotFoundError:
        return 0


def _size_of(path: Path) -> int:
    """Files may vanish meanwhile, and overlayfs leaves folders that cannot be entered."""
    size, pending = 0, [str(path)]
    with contextlib.suppress(OSError):
        size += path.lstat().st_blocks * 512
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                size += entry.stat(follow_symlinks=False).st_blocks * 512
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return size
