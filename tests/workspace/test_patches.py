import base64
import gzip
import quopri
from pathlib import Path

import pytest

from kfc_workspace.diffs import PatchDoesNotApply, changes
from kfc_workspace.files import File, Mode
from kfc_workspace.mending import apply_mended
from tests.support.trees import commit, git, write_tree

OLD, NEW = "top\na = 1;\nb\n\nc\nend\n", "top\na = 1;\nB\nC\n\nc\nend\n"
HUNK = "@@ -2,4 +2,5 @@\n a = 1;\n-b\n+B\n+C\n \n c\n"
PATCH = f"diff --git a/fs/x.c b/fs/x.c\n--- a/fs/x.c\n+++ b/fs/x.c\n{HUNK}"
WRONG = PATCH.replace("+C", "+wrong")
ON_TOP = "--- a/fs/x.c\n+++ b/fs/x.c\n@@ -3,3 +3,3 @@\n B\n-wrong\n+C\n \n"
FROM_GIT = ("mboxrd@z Thu Jan  1 00:00:00 1970", "1" * 40 + " Mon Sep 17 00:00:00 2001")


def mail(subject, body, headers=""):
    return f"From mboxrd@z Thu Jan  1 00:00:00 1970\nSubject: {subject}\n{headers}\nWhy.\n---\n{body}-- \n2.39.5\n\n"


def each_line(form):
    return "".join(form(line) + "\n" for line in PATCH.splitlines())


def named(old, new):
    return f"--- {old}\n+++ {new}\n{HUNK}"


def wrapped(body):
    return f"*** Begin Patch\n{body}*** End Patch\n"


def encoded(name, encode):
    return f"Subject: x\nContent-Transfer-Encoding: {name}\n\n".encode() + encode(PATCH.replace("\n", "\r\n").encode())


FORMS = {
    "git": (PATCH, ""),
    "crlf": (PATCH.replace("\n", "\r\n"), "line ends"),
    "cr": (PATCH.replace("\n", "\r"), "line ends"),
    "gzip": (gzip.compress(PATCH.encode(), mtime=0), "encoding"),
    "bom": (PATCH.encode("utf-8-sig"), "encoding"),
    "utf-16": (PATCH.replace("\n", "\r\n").encode("utf-16"), "encoding"),
    "no final newline": (PATCH[:-1], "line ends"),
    "blank context": (PATCH.replace("\n \n", "\n\n") + "\n", ""),
    "prose after": (PATCH + "\n- one\n- two\n", ""),
    "Markdown": (f"Try:\n```diff\n{PATCH}```\n- done\n", "fence"),
    "counts too high": (PATCH.replace("2,4 +2,5", "2,9 +2,9"), "counts"),
    "counts too low": (PATCH.replace("2,4 +2,5", "2,2 +2,2"), "counts"),
    "no counts": (PATCH.replace("-2,4 +2,5 ", ""), ""),
    "moved": (PATCH.replace("2,4 +2,5", "90,4 +90,5"), ""),
    "zero context": ("--- a/fs/x.c\n+++ b/fs/x.c\n@@ -3 +3 @@\n-b\n+B\n@@ -3,0 +4 @@\n+C\n", ""),
    "colours": (each_line("\x1b[1;32m{}\x1b[m".format), "colours"),
    "indented": ("Like so:\n\n" + each_line("    {}".format) + "\n- done\n", "indentation"),
    "quoted": (each_line(lambda line: f"> {line}".rstrip()), "quoting"),
    "padded": (each_line("{:80}".format), "padding"),
    "padded hunk": (PATCH.replace(HUNK, HUNK.replace("\n", "  \n")), "padding"),
    "double spaced": (PATCH.replace("\n", "\n\n"), "empty line"),
    "no-break spaces": (PATCH.replace("\n ", "\n\xa0"), "no-break"),
    "no prefix": (named("fs/x.c", "fs/x.c"), ""),
    "git without prefix": ("diff --git fs/x.c fs/x.c\n" + named("fs/x.c", "fs/x.c"), ""),
    "backup": (named("./fs/x.c.orig\t2024-01-01 10:00:00", "./fs/x.c    2024-01-01 10:00:01"), ""),
    "edited copy": (named("fs/x.c", "/tmp/better.c"), ""),
    "two trees": (named("linux.orig/fs/x.c", "linux/fs/x.c"), ""),
    "absolute": (named("/home/ann/old/fs/x.c", "/home/ann/new/fs/x.c"), "home/ann/new/"),
    "from the repository's top": (PATCH.replace("/fs/", "/pkg/py/fs/"), "pkg/py/"),
    "mail": (mail("[PATCH] x", PATCH), ""),
    "quoted-printable": (encoded("quoted-printable", quopri.encodestring), "line ends"),
    "base64": (encoded("base64", base64.encodebytes), ""),
    "a reply's diff": (mail("[PATCH] x", PATCH) + mail("Re: [PATCH] x", WRONG), 'left out "Re:'),
    "an answer to a report": (mail("[syzbot] x", "") + mail("Re: [syzbot] x", PATCH), ""),
    "versions": (mail("[PATCH v2] y", PATCH) + mail("[PATCH] x", WRONG), 'took "[PATCH v2] y"'),
    "after an RFC": (mail("[RFC v3] x", WRONG) + mail("[PATCH] x", PATCH), 'took "[PATCH] x"'),
    "sent again": (mail("[PATCH] x", WRONG) + mail("[PATCH RESEND] x", PATCH), "RESEND"),
    "series": (mail("[PATCH 0/2] all", PATCH) + mail("[PATCH 2/2] y", ON_TOP) + mail("[PATCH 1/2] x", WRONG), ""),
    "commits from git": ((mail("[PATCH] x", WRONG) + mail("[PATCH] y", ON_TOP)).replace(*FROM_GIT), ""),
    "mail saved on Windows": (mail("[PATCH] x", PATCH).replace("\n", "\r\n"), "line ends"),
    "apply-patch": (wrapped("*** Update File: fs/x.c\n@@\n a = 1;\n-b\n+B\n+C\n"), "apply-patch"),
    "apply-patch after a line": (wrapped("*** Update File: fs/x.c\n@@ a = 1;\n+B\n@@\n-b\n+C\n"), "apply-patch"),
    "diff in apply-patch": (wrapped(PATCH), "apply-patch"),
}


async def apply(workspace, patch):
    data = patch.encode() if isinstance(patch, str) else patch
    return "; ".join(await apply_mended(workspace, data, "/work/mono/pkg/py"))


@pytest.mark.parametrize(("patch", "action"), FORMS.values(), ids=list(FORMS))
async def test_a_patch_applies_however_it_was_saved(workspace_of, patch, action):
    workspace = await workspace_of({"fs/x.c": OLD, "x.c": OLD})
    said = await apply(workspace, patch)
    assert action in said and bool(action) == bool(said)
    assert [(change.path, change.new.data) for change in await workspace.changes()] == [("fs/x.c", NEW.encode())]


@pytest.mark.parametrize("form", ["git", "crlf", "zero context", "apply-patch"])
async def test_new_lines_get_the_line_ends_of_their_file(workspace_of, form):
    workspace = await workspace_of({"fs/x.c": OLD.replace("\n", "\r\n")})
    await apply(workspace, FORMS[form][0])
    assert workspace.read("fs/x.c") == NEW.replace("\n", "\r\n").encode()


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"], ids=["plain", "marked"])
async def test_bytes_that_are_not_utf8_are_kept(workspace_of, mark):
    workspace = await workspace_of({"x": b"caf\xe9\nb\n"})
    await apply(workspace, mark + b"--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n caf\xe9\n-b\n+\xff\n")
    assert workspace.read("x") == b"caf\xe9\n\xff\n"


async def test_a_patch_from_a_folder_of_the_tree_applies_if_only_one_folder_has_its_files(workspace_of):
    workspace = await workspace_of({"a/b/fs/x.c": OLD, "c/x.c": OLD})
    assert "a/b/" in await apply(workspace, PATCH)
    assert workspace.read("a/b/fs/x.c") == NEW.encode()
    with pytest.raises(PatchDoesNotApply, match="a/b/fs/, c/"):
        await apply(workspace, PATCH.replace("fs/", ""))


@pytest.mark.parametrize("options", [(), ("-U0",), ("--no-prefix", "-C", "-C"), ("--no-renames", "-D")], ids=str)
async def test_whatever_git_writes_gives_the_files_that_git_had(workspace_of, tmp_path, options):
    lines = "".join(f"{number}\n" for number in range(30))
    odd = "-- \n-\n-- a\n\x1b[1m--- x\n```\n\r\nFrom a Mon Sep 17 00:00:00 2001\nlast"
    before = {"a b/ü.c": lines, "odd": odd, "gone": "g\n", "logo": b"\0a", "run": "r\n", "d/f": "f\n", "up": Path("..")}
    after = {"a b/ü.c": f"0\n{lines}x", "copy": lines, "odd": "++ b \n" + odd[8:] + "\n", "logo": b"\0b", "d": "d\n"}
    after |= {"empty": "", "moved": "r\n", "up": "no link\n"}
    commit(tmp_path / "old", before)
    (write_tree(tmp_path / "new", after) / "moved").chmod(0o755)
    git(tmp_path / "old", "--work-tree", tmp_path / "new", "add", "--all")
    git(tmp_path / "old", "diff", "--cached", "--binary", f"--output={tmp_path / 'patch'}", *options)
    workspace, wanted = await workspace_of(before), await workspace_of(after)
    assert await apply(workspace, (tmp_path / "patch").read_bytes()) == ""
    found = {path: workspace.get(path) for path in {*before, *after}}
    assert found == {path: wanted.get(path) for path in found} | {"moved": File(Mode.EXECUTABLE, b"r\n")}


async def test_apply_patch_keeps_modes_and_places(workspace_of):
    workspace = await workspace_of({"twice": "x\ny\nx\n", "gone": "g\n"})
    workspace.put(dict.fromkeys(("old.sh", "anew.sh"), File(Mode.EXECUTABLE, b"a\n")))
    body = "*** Update File: old.sh\n*** Move to: d/new.sh\n@@\n+b\n*** Delete File: gone\n*** Add File: empty\n"
    body += "*** Delete File: anew.sh\n*** Add File: anew.sh\n+n\n*** Update File: twice\n@@\n-x\n+z\n*** End of File\n"
    await apply(workspace, wrapped(body))
    assert {change.path: change.new for change in await workspace.changes()} == {
        "anew.sh": File(Mode.EXECUTABLE, b"n\n"),
        "d/new.sh": File(Mode.EXECUTABLE, b"a\nb\n"),
        "empty": File(Mode.PLAIN, b""),
        "gone": None,
        "twice": File(Mode.PLAIN, b"x\ny\nz\n"),
    }


async def test_a_patch_is_not_applied_again_where_its_context_occurs_twice(workspace_of):
    workspace = await workspace_of({"table": "0\n" * 20})
    workspace.write("table", b"0\n" * 5 + b"1\n" + b"0\n" * 15)
    with pytest.raises(PatchDoesNotApply, match="already applied"):
        await apply(workspace, await workspace.diff())


def test_changes_names_the_files_of_a_patch_that_git_did_not_write():
    files = changes(named("fs/x.c.orig", "fs/x.c").replace("\n", "\r\n").encode())
    assert [(file.path, file.added, file.removed) for file in files] == [("fs/x.c", 2, 1)]


def creating(path):
    return f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+x\n"


COUNTED = PATCH.replace("---", "index 1234567..89abcde 100644\n---")
MISFITS = {
    "other context": (PATCH.replace(" c\n", " z\n"), "fs/x.c"),
    "missing file": (PATCH.replace("x.c", "y.c"), "fs/y.c"),
    "cut short": (COUNTED.removesuffix("+C\n \n c\n"), "corrupt patch"),
    "wrapped line": (PATCH.replace("+B\n", "+B\nB\n"), "corrupt patch"),
    "half good": (PATCH + PATCH.replace("x.c", "y.c"), "fs/y.c"),
    "existing file": (creating("fs/x.c"), "already exists"),
    "a folder": (creating("fs"), "is a folder"),
    "above the tree": (creating("../escaped"), "invalid path"),
    "through a link": (creating("up/escaped"), "up"),
    "into git": (creating(".git/config"), "invalid path"),
}
UNCLEAR = {
    "prose": ("Please fix it.\n", "not a patch"),
    "cut-off gzip": (FORMS["gzip"][0][:-9], "damaged"),
    "UTF-16 with no mark": (PATCH.encode("utf-16-le"), "no byte order mark"),
    "the same, big-endian": (PATCH.encode("utf-16-be"), "no byte order mark"),
    "cut-off UTF-16": (PATCH.encode("utf-16")[:-1], "does not go on"),
    "context diff": ("*** a\n--- b\n***************\n", "diff -u"),
    "reversed": (PATCH.replace("-b\n+B\n+C", "+b\n-B\n-C").replace("2,4 +2,5", "2,5 +2,4"), "reversed, or already"),
    "respaced": (PATCH.replace("a = 1", "a  = 1"), "white space"),
    "no-break spaces within a line": (PATCH.replace("a = 1", "a\xa0=\xa01"), "no-break"),
    "another folder's": (PATCH.replace("/fs/", "/pkg/js/fs/"), "pkg/js/fs/x.c: no such file"),
    "partly outside": (PATCH.replace("/fs/", "/pkg/py/fs/") + creating("pkg/NEWS"), "pkg/NEWS is outside the tree"),
    "no context, other file": (COUNTED.replace(HUNK, "@@ -3,0 +4 @@\n+C\n"), "another version"),
    "binary without data": ("diff --git a/x b/x\nindex 1..2\nBinary files a/x and b/x differ\n", "--binary"),
    "rival patches": (mail("[PATCH] x", PATCH) + mail("[PATCH] y", WRONG), '"\\[PATCH\\] x", "\\[PATCH\\] y"'),
    "versions from git": ((mail("[PATCH] x", WRONG) + mail("[PATCH v2] y", PATCH)).replace(*FROM_GIT), "versions"),
    "a part is missing": (mail("[PATCH 0/2] all", "") + mail("[PATCH 1/2] x", PATCH), "only 1 of the 2"),
    "several places": (wrapped("*** Update File: twice\n@@\n-x\n+y\n"), "several places"),
    "no such line": (wrapped("*** Update File: twice\n@@ z\n+y\n"), "nowhere"),
    "no end": (wrapped("*** Add File: n\n+n\n")[:-10], "cut short"),
}


@pytest.mark.parametrize(("patch", "reason"), (MISFITS | UNCLEAR).values(), ids=list(MISFITS | UNCLEAR))
async def test_nothing_is_guessed(workspace_of, patch, reason):
    workspace = await workspace_of({"fs/x.c": OLD, "twice": "x\nx\n", "up": Path("..")})
    with pytest.raises(PatchDoesNotApply, match=reason):
        await apply(workspace, patch)
    assert await workspace.diff() == b""


@pytest.mark.parametrize(("patch", "reason"), MISFITS.values(), ids=list(MISFITS))
async def test_a_diff_of_our_own_that_does_not_fit_changes_nothing(workspace_of, tmp_path, patch, reason):
    workspace = await workspace_of({"fs/x.c": OLD, "up": Path("..")})
    with pytest.raises(PatchDoesNotApply, match=reason):
        await workspace.apply(patch.encode())
    assert await workspace.diff() == b""
    assert not list(tmp_path.rglob("escaped"))
