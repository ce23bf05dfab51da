"""The view and edit tools."""

import shutil
from pathlib import Path

import pytest

from tests.support.trees import git

EDITS = {
    "tabs": (b"f()\n{\n\tif (a)\n\t\tb();\n}\n", "b()", "c()", b"f()\n{\n\tif (a)\n\t\tc();\n}\n"),
    "recipe": (b"all:\n\tcc x\n", "\tcc x", "\tcc y", b"all:\n\tcc y\n"),
    "latin-1 nearby": (b"/* caf\xe9 */\nint a;\n", "int a", "int b", b"/* caf\xe9 */\nint b;\n"),
    "latin-1 quoted": (b"a; /* \xe9 */\n", r"a; /* \xe9 */", r"b; /* \xe9 */", b"b; /* \xe9 */\n"),
    "into latin-1": (b"# caf\xe9\nold\n", "old", "th\u00e9", b"# caf\xe9\nth\xe9\n"),
    "latin-1 as it reads": (b"caf\xe9\n", "caf\u00e9", "th\u00e9", b"th\xe9\n"),
    "declared": (b"# coding: koi8-r\nold\n", "old", "\u044f", b"# coding: koi8-r\n\xd1\n"),
    "a stray byte": (b"\xc3\xa9 \xff\nold\n", "old", "\u00e9", b"\xc3\xa9 \xff\n\xc3\xa9\n"),
    "utf-32": ("a".encode("utf-32"), "a", "\u00e9", "\u00e9".encode("utf-32")),
    "an escape in C": (b'a("\\xe9");\n', r'a("\xe9")', r'b("\xe9")', b'b("\\xe9");\n'),
    "crlf": (b"a\r\nb\r\nc", "b", "B", b"a\r\nB\r\nc"),
    "crlf over lines": (b"a\r\nb\r\nc", "\nb\nc", "\nB\nc", b"a\r\nB\r\nc"),
    "crlf added line": (b"a\r\nb\r\nc", "b", "b\nB", b"a\r\nb\r\nB\r\nc"),
    "crlf quoted": (b"a\r\nb\r\n", "b\r\n", "b\n", b"a\r\nb\n"),
    "mixed ends": (b"a\nb\r\nc\n", "a\nb\nc", "A\nb\nc", b"A\nb\r\nc\n"),
    "bom": (b"\xef\xbb\xbfa\n", "a", "\u00e9", b"\xef\xbb\xbf\xc3\xa9\n"),
    "utf-16": ("a\r\nb".encode("utf-16"), "a\nb", "A\nb", "A\r\nb".encode("utf-16")),
    "pattern characters": (b"a.*[b]\\1\n", ".*[b]\\1", "\\g<0>", b"a\\g<0>\n"),
}


@pytest.mark.parametrize(("before", "old", "new", "after"), EDITS.values(), ids=list(EDITS))
async def test_an_edit_changes_only_what_it_names(seat_at, tmp_path, before, old, new, after):
    seat = await seat_at({"f": before})
    await seat.ok("edit", path="f", old=old, new=new)
    clean = shutil.copytree(seat.tree, tmp_path / "clean")
    git(clean, "apply", "--whitespace=nowarn", stdin=seat.diff)
    assert (clean / "f").read_bytes() == after
    assert seat.diff.count(b"\n-") <= 2, "the header, and one line at most"


async def test_an_edit_never_mixes_encodings(seat_at):
    files = {"latin": b"caf\xe9 a", "unknown": "\u65e5\u672c\u8a9e a".encode("gbk"), "wide": "a".encode("utf-16-le")}
    seat = await seat_at(files)
    for path in files:
        assert "encoding" in await seat.refusal("edit", path=path, old="a" if path == "wide" else " a", new="\u4e2d")


async def test_an_edit_creates_files_and_warns_of_one_that_the_patch_will_lack(seat_at):
    seat = await seat_at({".gitignore": "*.log\n"})
    assert await seat.ok("edit", path="/src/d/new.c", old="", new="x\n") == "Created /src/d/new.c."
    assert "not be in the patch" in await seat.ok("edit", path="a.log", new="x\n")
    assert b"+++ b/d/new.c" in seat.diff and b"a.log" not in seat.diff


SOURCE = "int f(void)\n{\n\tlock(a);\n\treturn 0;\n}\nint g(void)\n{\n\treturn 0;\n}\n"

MISTAKES = [
    ("edit", {"path": "f.c", "old": "return 0;", "new": ""}, "at lines 4, 8"),
    ("edit", {"path": "f.c", "old": "{\n    lock(a);", "new": ""}, "tabs exactly:\n2:{\n3:\tlock(a);"),
    ("edit", {"path": "f.c", "old": "lock(b);", "new": ""}, "closest lines are:\n3:\tlock(a);"),
    ("edit", {"path": "f.c", "old": "3:\tlock(a);", "new": ""}, "line numbers"),
    ("edit", {"path": "f.c", "old": "zzzz", "new": ""}, "view the file again"),
    ("edit", {"path": "f.c", "old": "\n\n\n", "new": ""}, "not in the file"),
    ("edit", {"path": "f.c", "old": "lock", "new": "lock"}, "the same"),
    ("edit", {"path": "f.c", "new": "x"}, "exists"),
    ("edit", {"path": "g.c", "old": "a", "new": "b"}, "No such file"),
    ("edit", {"path": "f.c/x", "new": "b"}, "Not a directory"),
    ("edit", {"path": "", "new": "b"}, "Is a directory"),
    ("edit", {"path": "../x", "new": "b"}, "Outside the source tree"),
    ("edit", {"file": "f.c"}, "It takes: path, old, new"),
    ("view", {"path": "out"}, "Outside the source tree"),
    ("view", {"path": "x" * 5000}, "too long"),
    ("view", {"path": "a\0"}, "Invalid argument"),
    ("view", {"path": "binary"}, "binary file"),
    ("view", {"path": "f.c", "start": 50}, "the file has 9"),
    ("bash", {"command": "echo \0"}, "NUL"),
    ("bash", {"command": "x" * 200_000}, "Split it"),
    ("git_log", {}, "not available"),
]


async def test_a_mistake_changes_nothing_and_says_what_to_try(seat_at):
    seat = await seat_at({"f.c": SOURCE, "binary": b"\0", "out": Path("../x")})
    for name, arguments, advice in MISTAKES:
        assert advice in await seat.refusal(name, **arguments)


async def test_a_pipe_is_never_opened(seat_at):
    seat = await seat_at({"f": ""})
    await seat.ok("bash", command="mkfifo pipe")
    assert "Invalid argument" in await seat.refusal("view", path="pipe")


async def test_view_shows_lines_pages_and_folders(seat_at):
    seat = await seat_at({"d/f": b"\ta\r\n\x0c\xe9\r\nc", "long": ("x" * 99 + "\n") * 1000})
    assert await seat.ok("view", path="d/f") == "1:\ta\n2:\x0c\\xe9\n3:c"
    assert await seat.ok("view", path="/src/d/f", start=3, end=-1) == "3:c\n[lines 3 to 3 of 3]"
    assert await seat.ok("view", path=".") == "d/\nlong"
    *lines, footer = (await seat.ok("view", path="long", end=1000)).split("\n")
    assert lines == [f"{number}:{'x' * 99}" for number in range(1, len(lines) + 1)]
    assert footer == f"[lines 1 to {len(lines)} of 1000]"
