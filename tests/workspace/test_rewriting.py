"""Bringing a judged patch into a user's folder."""

import errno
import os
import stat
from pathlib import Path

import pytest

from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.files import File, Mode
from kfc_workspace.merging import merged
from kfc_workspace.rewriting import rewrite
from kfc_workspace.scan import Change
from tests.support.trees import read_tree, write_tree

TABLE = "a = [\n" + "0,\n" * 6 + "]\n"
MARKED = TABLE.replace("0,\n" * 3, "0,\n" * 3 + "1,\n", 1)


def change(path, old, new, mode=Mode.PLAIN):
    return Change(path, old and File(Mode.PLAIN, old.encode()), new and File(mode, new.encode()))


@pytest.fixture
def apply(tmp_path):
    async def apply(*changes):
        rewrite(tmp_path / "tree", left := await merged(changes, tmp_path / "tree", tmp_path))
        return bool(left)

    return apply


NOW = {
    "as it was": (TABLE * 2, MARKED + TABLE),
    "moved down": ("x\n" * 8 + TABLE * 2, "x\n" * 8 + MARKED + TABLE),
    "other line ends": ((TABLE * 2).replace("\n", "\r\n"), (MARKED + TABLE).replace("\n", "\r\n")),
}


@pytest.mark.parametrize(("now", "wanted"), NOW.values(), ids=list(NOW))
async def test_a_change_is_made_in_its_place_and_once(apply, tmp_path, now, wanted):
    tree, edit = write_tree(tmp_path / "tree", {"f": now}), change("f", TABLE * 2, MARKED + TABLE)
    assert (await apply(edit), await apply(edit)) == (True, False)
    assert read_tree(tree) == {"f": wanted.encode()}
    write_tree(tree, {"f": wanted + wanted[-2:]})
    assert not await apply(edit)


async def test_files_keep_their_permissions(apply, tmp_path):
    tree = write_tree(tmp_path / "tree", dict.fromkeys(("private", "run", "d/old"), "a\n"))
    for name, mode in {"private": 0o400, "run": 0o660, "d/old": 0o640}.items():
        (tree / name).chmod(mode)
    edits = change("private", "a\n", "b\n"), change("run", "a\n", "a\n", Mode.EXECUTABLE)
    await apply(*edits, change("d/old", "a\n", None), change("d", None, "a\n"))
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tree.iterdir()}
    assert modes == {"private": 0o400, "run": 0o770, "d": 0o640}


@pytest.mark.parametrize("path", ["edited", "gone", "link/f"])
async def test_a_conflict_changes_nothing(apply, tmp_path, path):
    write_tree(tmp_path / "outside", {"f": "a\n"})
    tree = write_tree(tmp_path / "tree", {"f": "a\n", "edited": "mine\n", "link": Path("../outside")})
    before = read_tree(tmp_path / "outside"), read_tree(tree)
    with pytest.raises(PatchDoesNotApply, match=path):
        await apply(change("f", "a\n", "b\n"), change(path, "a\n", "b\n"))
    assert (read_tree(tmp_path / "outside"), read_tree(tree)) == before


@pytest.mark.parametrize("call", ["fsync", "replace"])
async def test_a_failure_halfway_changes_nothing(apply, tmp_path, monkeypatch, call):
    tree = write_tree(tmp_path / "tree", dict.fromkeys(("a", "b", "d/gone"), "a\n"))
    before, real, calls = read_tree(tree), getattr(os, call), []

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(os, call, failing)
    with pytest.raises(OSError, match="No space"):
        await apply(
            change("a", "a\n", "b\n"),
            change("n/ew", None, "n\n"),
            change("b", "a\n", "b\n"),
            change("d/gone", "a\n", None),
        )
    assert read_tree(tree) == before and not (tree / "n").exists()
