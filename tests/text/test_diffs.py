import os
import random
import shutil

import pytest

from kfc_text.diffs import Header, changed_files, hunk_header, lines_of
from tests.support.trees import commit, git, write_tree

# Most of these read as a diff's own lines, once they have a sign before them.
LINES = [
    "",
    "a",
    "b",
    "-- a/x",
    "++ b/x",
    "@@ -1 +1 @@",
    "diff --git a/y b/y",
    "\\ No newline",
    "\r",
    "-",
    "\f",
    "\udce9",
]
NAMES = ["plain.c", "with space", "a/b c/ü.c", 'quote"d', "tab\tbed", "b/x b/x", "\udce9"]


def random_file(dice):
    lines = dice.choices(LINES, k=dice.randrange(30))
    return "\n".join(lines) + dice.choice(["", "\n", "\n"])


def edited(dice, text):
    lines = text.split("\n")
    for _ in range(dice.randrange(4)):
        at = dice.randrange(len(lines) + 1)
        lines[at : at + dice.randrange(3)] = dice.choices(LINES, k=dice.randrange(3))
    return "\n".join(lines)


def encoded(files):
    return {name: os.fsencode(text) for name, text in files.items()}


def git_diff(tree, *options):
    git(tree, "diff", "--cached", f"--output={tree.parent / 'out'}", *options)
    return os.fsdecode((tree.parent / "out").read_bytes())


@pytest.mark.parametrize("seed", range(4))
def test_the_walk_agrees_with_git(tmp_path, seed):
    dice, tree = random.Random(seed), tmp_path / "tree"
    old = {f"files/{number}/{dice.choice(NAMES)}": random_file(dice) for number in range(60)}
    new = {name: edited(dice, text) for name, text in old.items() if dice.random() < 0.9}
    new |= {f"files/new{number}/{dice.choice(NAMES)}": random_file(dice) for number in range(6)}
    commit(tree, encoded(old))
    shutil.rmtree(tree / "files")
    git(write_tree(tree, encoded(new)), "add", "--all")
    rows = [row.split("\t", 2) for row in git_diff(tree, "--no-renames", "--numstat", "-z").split("\0")[:-1]]
    diff = git_diff(tree, "--no-renames", f"-U{seed}")

    assert changed_files(diff) == [name for _, _, name in rows]
    assert "".join(f"{line.text}\n" for line in lines_of(diff)) == diff
    sections = []
    for line in lines_of(diff):
        if line.kind == "note" and line.text.startswith("diff --git "):
            sections.append([])
        sections[-1].append(line)
    for (added, removed, name), lines in zip(rows, sections, strict=True):
        kinds = [line.kind for line in lines]
        assert (kinds.count("added"), kinds.count("removed")) == (int(added), int(removed))
        for line in lines:
            assert line.is_counted == (line.kind in ("added", "removed", "context"))
            assert line.old is None or old[name].split("\n")[line.old - 1] == line.text[1:]
            assert line.new is None or new[name].split("\n")[line.new - 1] == line.text[1:]


def test_files_that_have_no_hunk_are_named(tmp_path):
    tree = tmp_path / "tree"
    commit(tree, {"logo": b"\0a", "old name": "moved\n", "run": "r\n"})
    (tree / "old name").rename(tree / "nëw name")
    (tree / "run").chmod(0o755)
    git(write_tree(tree, {"logo": b"\0b", "empty": ""}), "add", "--all")
    assert changed_files(git_diff(tree, "--binary")) == ["empty", "logo", "nëw name", "run"]


@pytest.mark.parametrize(
    ("diff", "files"),
    [
        ("--- old/x.c\t2024-01-01\r\n+++ new/x.c\t2024-01-02\r\n", ["x.c"]),
        ("diff --git a/x b/x\r\n--- a/x\r\n+++ /dev/null\r\n", ["x"]),
        ('--- a/x\n+++ "b/\\x"\n--- a/y\n+++ b/y\n', ["y"]),
        ("We then\ncopy to user space.\n---\n", []),
    ],
    ids=["diff -u", "deleted", "a damaged name", "prose"],
)
def test_names_in_what_git_did_not_write(diff, files):
    assert changed_files(diff) == files


def test_lines_beyond_the_counts_are_kept_without_numbers():
    lines = list(lines_of("@@ -7 +9,2 @@\n\n+a\n+b\nprose"))[1:]
    assert [(line.kind, line.old, line.new) for line in lines] == [
        ("context", 7, 9),
        ("added", None, 10),
        ("added", None, None),
        ("note", None, None),
    ]


def test_a_header_gives_its_counts_and_heading():
    assert hunk_header("@@ -7 +9,0 @@ int f(void)\r") == Header(7, 1, 9, 0, "int f(void)")
    assert hunk_header("@@ int f(void)") is hunk_header(f"@@ -{'9' * 5000} +1 @@") is None


def test_a_hunk_that_is_cut_short_ends_at_the_next_file():
    cut = "diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1,5 +1,5 @@\n-a\n"
    kinds = [line.kind for line in lines_of(cut + cut.replace("/x", "/y"))]
    assert kinds == ["note", "file", "file", "hunk", "removed"] * 2
