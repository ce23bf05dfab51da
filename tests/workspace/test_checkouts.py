"""Repositories as people have them, and a cache as a power cut leaves it."""

import hashlib
import os
import shutil

import pytest

from kfc_schemas.errors import BadInput
from kfc_workspace import soundness, uncommitted
from kfc_workspace.objects import FIXED_MTIME
from kfc_workspace.trees import TreeStore
from kfc_workspace.workspace import Workspace
from tests.support.trees import commit, git, read_tree, write_tree


async def files_of(store, tree, revision=None):
    return read_tree((await store.open(await store.snapshot(str(tree), revision))).path)


async def test_a_submodule_counts_if_it_is_checked_out(store, tmp_path):
    tree = tmp_path / "tree"
    commit(tree / "vendor", {"v": "old"})
    commit(tree, {"f": "f"})
    commit(tree / "vendor", {"v": "new"})
    assert await files_of(store, tree, "HEAD") == {"f": b"f", "vendor/v": b"old"}
    shutil.rmtree(tree / "vendor")
    (tree / "vendor").mkdir()
    assert await files_of(store, tree) == await files_of(store, tree, "HEAD") == {"f": b"f"}


async def test_a_commit_has_what_lfs_stores_or_is_refused(store, tmp_path):
    name = hashlib.sha256(b"large").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{name}\nsize 5\n"
    commit(tree := tmp_path / "tree", {".gitattributes": "*.bin filter=lfs\n", "d/data.bin": pointer})
    with pytest.raises(BadInput, match=r"d/data\.bin .* Git LFS"):
        await store.snapshot(str(tree), "HEAD")
    write_tree(tree / ".git/lfs/objects", {f"{name[:2]}/{name[2:4]}/{name}": "large"})
    assert await files_of(store, tree / "d", "HEAD") == {"data.bin": b"large"}


async def test_a_sha256_repository_is_fetched(store, tmp_path):
    git(tmp_path, "init", "--quiet", "--object-format=sha256", "--initial-branch=main", "tree")
    commit(tmp_path / "tree", {"f": "f"})
    assert await files_of(store, (tmp_path / "tree").as_uri(), "main") == {"f": b"f"}


def zeroed(file):
    file.write_bytes(bytes(file.stat().st_size))
    os.utime(file, (FIXED_MTIME, FIXED_MTIME))


DAMAGE = {
    "emptied": lambda files: os.truncate(files / "d/f", 0),
    "zeroed": lambda files: zeroed(files / "d/f"),
    "made executable": lambda files: (files / "d/f").chmod(0o755),
    "folder gone": lambda files: shutil.rmtree(files / "d"),
    "all gone": shutil.rmtree,
    "stray file": lambda files: (files / "stray").touch(),
    "list emptied": lambda files: os.truncate(files.with_name("manifest"), 0),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=list(DAMAGE))
async def test_a_damaged_snapshot_is_mended(store, tmp_path, monkeypatch, damage):
    tree = write_tree(tmp_path / "tree", {"d/f": "f\n", "g": "g\n"})
    source = await store.snapshot(str(tree))
    damage((await store.open(source)).path)
    monkeypatch.setattr(TreeStore, "_trusted_until", {})
    mended = await store.open(source)
    assert read_tree(mended.path) == read_tree(tree) and len(mended.manifest()) == 2


async def test_in_a_large_tree_what_is_older_than_the_boot_is_read(store, tmp_path, monkeypatch):
    monkeypatch.setattr(soundness, "_SMALL_TREE_FILES", 0)
    tree = write_tree(tmp_path / "tree", {"f": "f\n"})
    source = await store.snapshot(str(tree))
    zeroed((await store.open(source)).path / "f")
    monkeypatch.setattr(soundness.time, "clock_gettime", lambda _: -60)
    monkeypatch.setattr(TreeStore, "_trusted_until", {})
    write_tree(tree, {"g": "g\n"})
    assert await files_of(store, tree) == read_tree(tree)
    with pytest.raises(BadInput, match="is damaged in the cache"):
        await store.open(source)


async def test_the_uncommitted_change_is_only_what_the_user_changed(store, tmp_path):
    tree = tmp_path / "top/pkg"
    commit(tree / "vendor", {"v": "1\n", "w": "w\n"})
    files = {".gitattributes": "*.bat text eol=crlf\n", "a.bat": "a\r\n", "b.bat": "b\r\n", "gone": "g\n", "far": "f\n"}
    write_tree(tree, files)
    commit(tmp_path / "top", {"outside": "o\n"})
    with pytest.raises(BadInput, match="no uncommitted change"):
        await uncommitted.split(store, str(tree), tmp_path / "first", print)
    git(tree, "update-index", "--skip-worktree", "far")
    for name in ("gone", "far"):
        (tree / name).unlink()
    before = await files_of(store, tree) | {"gone": b"g\n"}
    write_tree(tree, {"a.bat": "A\r\n", "staged": "s\n", "new": "n\n", "__pycache__/x.pyc": "", "../outside": "O\n"})
    commit(tree / "vendor", {"v": "2\n"})
    git(tree, "add", "staged")
    source, diff = await uncommitted.split(store, str(tree), tmp_path / "second", print)
    workspace = Workspace(await store.open(source), tmp_path / "workspace")
    assert read_tree(workspace.tree.path) == before
    await workspace.apply(diff)
    changed = {change.path: change.new and change.new.data for change in await workspace.changes()}
    assert changed == {"a.bat": b"A\r\n", "gone": None, "new": b"n\n", "staged": b"s\n", "vendor/v": b"2\n"}
