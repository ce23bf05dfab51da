from pathlib import Path

import pytest

from kfc_schemas.errors import BadInput
from kfc_workspace.links import out_of_reach
from tests.support.trees import commit, read_tree, write_tree

KEY = "sk-a-key-of-our-own-0123456789"
VENDOR = {
    "widget/Kconfig": "config WIDGET\n",
    "widget/alias": Path("Kconfig"),
    "widget/shared.h": Path("../shared.h"),
    "widget/private": Path("../../private"),
    "widget/all": Path(".."),
    "shared.h": "int shared;\n",
    "settings": f"OPENAI_API_KEY={KEY}\n",
}
LINKS = {
    "drivers/widget": Path("../../vendor/widget"),
    "shared.h": Path("../vendor/shared.h"),
    "settings": Path("../vendor/settings"),
    "elsewhere": Path("../private/secret"),
    "gone": Path("../vendor/gone"),
}


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    write_tree(tmp_path / "vendor", VENDOR)
    write_tree(tmp_path / "private", {"secret": "mine"})
    return write_tree(tmp_path / "linux", LINKS)


async def snapshot_of(store, tree):
    return (await store.open(await store.snapshot(str(tree)))).path


async def test_a_tree_cannot_allow_itself_to_reach_outside(store, tree, monkeypatch):
    monkeypatch.chdir(write_tree(tree, {".env": f"KFC_LINKED_FOLDERS={tree.parent}\n"}))
    assert read_tree(await snapshot_of(store, tree)) == LINKS


@pytest.mark.parametrize("in_git", [False, True])
async def test_links_into_an_allowed_folder_become_its_files(store, tree, monkeypatch, in_git):
    if in_git:
        commit(tree, {})
    monkeypatch.setenv("KFC_LINKED_FOLDERS", str(tree.parent / "vendor"))
    assert read_tree(await snapshot_of(store, tree)) == {
        "drivers/widget/Kconfig": b"config WIDGET\n",
        **{f"drivers/widget/{name}": VENDOR[f"widget/{name}"] for name in ("alias", "private", "all")},
        **dict.fromkeys(("drivers/widget/shared.h", "shared.h"), b"int shared;\n"),
        **{name: LINKS[name] for name in ("settings", "elsewhere", "gone")},
    }
    write_tree(tree.parent / "vendor", {"shared.h": "changed"})
    assert (await snapshot_of(store, tree) / "shared.h").read_text() == "changed"


async def test_a_tracked_folder_that_a_link_has_replaced_is_no_way_out(store, tree, monkeypatch):
    widget = tree.parent / "vendor/widget"
    (widget / "private").unlink()
    commit(widget, {"private/secret": "tracked"})
    (widget / "private").rename(tree.parent / "elsewhere")
    write_tree(widget, {"private": Path("../../private")})
    monkeypatch.setenv("KFC_LINKED_FOLDERS", str(widget))
    files = read_tree(await snapshot_of(store, tree))
    assert "drivers/widget/Kconfig" in files and b"mine" not in files.values()


async def test_a_misspelt_folder_is_refused(store, tree, monkeypatch):
    monkeypatch.setenv("KFC_LINKED_FOLDERS", "vendro")
    with pytest.raises(BadInput, match="vendro is not a folder"):
        await store.snapshot(str(tree))


REACH = {
    "inside": (Path("../Makefile"), False),
    "dangling inside": (Path("gone"), False),
    "to the system's files": (Path("/usr/include"), False),
    "beside the tree": (Path("../../vendor"), True),
    "absolute": (Path("/home/dev/linux/Makefile"), True),
    "out and in again": (Path("../../linux/Makefile"), True),
}


@pytest.mark.parametrize(("target", "is_named"), REACH.values(), ids=list(REACH))
def test_which_links_are_out_of_a_builds_reach(tmp_path, target, is_named):
    said = out_of_reach(write_tree(tmp_path / "linux", {"Makefile": "", "drivers/link": target}))
    assert f"(drivers/link -> {target})" in said if is_named else said is None
