import shutil
from pathlib import Path

import pytest

from kfc_workspace import scan
from kfc_workspace.confine import run_confined
from kfc_workspace.workspace import DiffTooLarge, OutsideWorkspace, Workspace
from tests.support.trees import git, read_tree

FILES = {"a.c": "a\n", "d/b.c": "b\n", "d/e/c.c": "c\n", "link": Path("d"), ".gitignore": "*.log\nout/\n"}


async def shell(workspace, command):
    finished = await run_confined(["bash", "-ec", command], mounts={"/src": workspace.overlay}, cwd="/src")
    assert finished.ok, finished.text
    return finished.output


CHANGES = {
    "append": "echo x >> d/b.c",
    "new in new folder": "mkdir -p n/m; echo x > n/m/x.c",
    "empty file": "touch new",
    "delete": "rm a.c",
    "delete a folder": "rm -r d",
    "recreate a folder": "rm -r d; mkdir -p d/e; echo x > d/e/x.c; echo b > d/b.c",
    "rename": "mv a.c z.c",
    "rename a folder": "mv d f",
    "file to folder": "rm a.c; mkdir a.c; echo x > a.c/x",
    "folder to file": "rm -r d; echo x > d",
    "folder to link": "rm -r d; ln -s /etc d",
    "link to folder": "rm link; mkdir link; echo x > link/b.c",
    "file to link": "ln -sf d/b.c a.c",
    "mode": "chmod +x a.c",
    "binary": r"printf '\0\1\377' > a.c",
    "odd names": r"""echo x > $'caf\xe9 "q"\t.c'; echo y > 'with space'""",
    "line ends": r"printf 'a\r\nb' > a.c",
    "attributes": r"echo '* text eol=crlf ident' > .gitattributes; printf 'x\r\n$Id: 1 $\n' >> a.c",
}


@pytest.mark.parametrize("command", CHANGES.values(), ids=list(CHANGES))
async def test_a_tree_and_a_diff_rebuild_the_workspace(workspace_of, tmp_path, command):
    listing = r"find . ! -type d -printf '%p %y %m %l\n' | sort; find . -type f | sort | xargs -d'\n' md5sum"
    workspace = await workspace_of(FILES)
    before = read_tree(workspace.tree.path)
    expected = await shell(workspace, f"{command}; {listing}")
    diff = await workspace.diff()
    replica = Workspace(workspace.tree, tmp_path / "replica")
    await replica.apply(diff)
    assert await shell(replica, listing) == expected
    assert await replica.diff() == diff != b""
    assert read_tree(workspace.tree.path) == before
    git(shutil.copytree(workspace.tree.path, tmp_path / "clean", symlinks=True), "apply", stdin=diff)


async def test_touched_files_artefacts_and_ignored_files_are_no_change(workspace_of):
    workspace = await workspace_of(FILES)
    await shell(
        workspace,
        "touch a.c a.o x.log d/.b.o.cmd; mkdir out; touch out/x; cp /bin/true program; mkfifo pipe; git init -q",
    )
    assert await workspace.diff() == b""


@pytest.mark.parametrize(
    ("rules", "shown"), [(b"\xef\xbb\xbf*.log\n", False), (b"\xff\xfe*", True)], ids=["marked", "junk"]
)
async def test_ignore_rules_are_read_whatever_they_start_with(workspace_of, rules, shown):
    workspace = await workspace_of({".gitignore": rules})
    workspace.write("x.log", b"x")
    assert bool(await workspace.diff()) == shown


async def test_a_patch_keeps_the_ignored_files_that_it_creates(workspace_of):
    workspace = await workspace_of(FILES)
    await workspace.apply(b"--- /dev/null\n+++ b/out/x.log\n@@ -0,0 +1 @@\n+x\n")
    assert b"+++ b/out/x.log" in await workspace.diff()


async def test_writes_from_outside_show_inside_and_keep_the_mode(workspace_of):
    workspace = await workspace_of(FILES)
    await shell(workspace, "chmod +x a.c; rm -r d/e")
    workspace.write("/src/a.c", b"echo ran\n")
    workspace.write("link/e/new.c", b"")
    assert await shell(workspace, "./a.c; ls d/e") == b"ran\nnew.c\n"
    assert workspace.names("d") == ["b.c", "e/"]


@pytest.mark.parametrize("path", ["../secret", "{secret}", "absolute", "relative", "folder/secret", "/src/../secret"])
async def test_no_path_leads_out(workspace_of, tmp_path, path):
    secret = tmp_path / "secret"
    secret.write_text("mine")
    workspace = await workspace_of({"absolute": secret, "relative": Path("../../secret"), "folder": tmp_path})
    with pytest.raises(OutsideWorkspace):
        workspace.read(path.format(secret=secret))
    with pytest.raises(OutsideWorkspace):
        workspace.write(path.format(secret=secret), b"theirs")
    assert secret.read_text() == "mine"


async def test_a_huge_change_is_refused(workspace_of, monkeypatch):
    monkeypatch.setattr(scan, "MAX_CHANGED_BYTES", 1000)
    workspace = await workspace_of(FILES)
    workspace.write("big", b"x" * 2000)
    with pytest.raises(DiffTooLarge):
        await workspace.diff()
