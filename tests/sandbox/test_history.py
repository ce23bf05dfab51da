import pytest

from kfc_sandbox import git_layer
from tests.support.trees import commit, git, read_tree


@pytest.fixture
def repository(tmp_path):
    """The folder, and the commits that add a bug, that the job is at, and that fix the bug."""
    folder = tmp_path / "repository"
    old = commit(folder, {"sub/f.c": "one\nbug\n"}, "Add the bug")
    now = commit(folder, {"sub/f.c": "one\nbug\nthree\n", "other": ""}, "Add a line")
    fix = commit(folder, {"sub/f.c": "one\nremedy\nthree\n"}, "The remedy")
    git(folder, "tag", "fixed")
    git(folder, "gc", "--quiet")
    return folder, old, now, fix


@pytest.mark.parametrize(("inside", "path"), [("", "sub/f.c"), ("sub", "f.c")])
async def test_log_blame_and_show(seat_at, repository, inside, path):
    folder, old, now, _ = repository
    before = read_tree(folder)
    seat = await seat_at(folder / inside, now)
    assert (await seat.tools())[4:] == ["git_log", "git_blame", "git_show"]
    assert [line[:12] for line in (await seat.ok("git_log")).splitlines()] == [now[:12], old[:12]]
    assert (await seat.ok("git_log", code="bug", path=path)).startswith(old[:12])
    assert (await seat.ok("git_log", message="THE BUG")).startswith(old[:12])
    assert "+bug" in await seat.ok("git_show", commit="HEAD~1", path=path)
    await seat.ok("edit", path=path, old="one", new="zero\none")
    assert (await seat.ok("git_blame", path=path, start=3, end=3)).startswith(old[:12])
    assert "has only 4 lines" in await seat.refusal("git_blame", path=path, start=9, end=9)
    assert read_tree(folder) == before


async def test_no_tool_shows_a_later_commit(seat_at, repository):
    folder, _, now, fix = repository
    seat = await seat_at(folder, now)
    blob = git(folder, "rev-parse", f"{fix}:sub/f.c")
    for name in (fix, fix[:7], f"{fix}~1..{fix}", f"{fix}:sub/f.c", blob, "main", "fixed", "--all", ":/The", "1" * 40):
        assert "has no commit" in await seat.refusal("git_show", commit=name)
    assert await seat.ok("git_log", message="remedy") == await seat.ok("git_log", path="--all") == "No commit matches."


async def test_a_shallow_clone_and_a_worktree_have_history(seat_at, repository, tmp_path):
    folder, _, now, fix = repository
    git(tmp_path, "clone", "--quiet", "--depth=1", folder.as_uri(), "shallow")
    git(folder, "worktree", "add", "--quiet", tmp_path / "linked", now)
    for tree, head, count in (("shallow", fix, 1), ("linked", now, 2)):
        log = await (await seat_at(tmp_path / tree)).ok("git_log")
        assert (log[:12], log.count("\n")) == (head[:12], count)


async def test_git_in_bash_has_the_past_and_no_later_object(backend, seat_at, repository):
    folder, old, now, fix = repository
    seat = await seat_at(folder, now)
    assert (await seat.ok("bash", command="git log --all --format=%H; git status --short")).split() == [now, old]
    assert "bad object" in await seat.refusal("bash", command=f"git show {fix}")
    everything = await seat.ok("bash", command="git cat-file --batch-all-objects --batch")
    assert "Add the bug" in everything and "remedy" not in everything
    await seat.ok("bash", command="sed -i s/bug/BUG/ sub/f.c")
    assert "+BUG" in await seat.ok("bash", command="git diff")
    assert (await seat("bash", command="git checkout -- sub/f.c")).diff.size == 0


async def test_bash_says_when_the_tools_know_more_than_its_git(seat_at, repository, monkeypatch):
    folder, _, now, _ = repository
    monkeypatch.setattr(git_layer, "MAX_COMMITS", 1)
    commit_id, note = (await (await seat_at(folder, now)).ok("bash", command="git log --format=%H")).split("\n")
    assert commit_id == now and "only recent history" in note
    assert "use git_log" in await (await seat_at(folder / "sub", now)).refusal("bash", command="git log")


async def test_a_sha256_repository_has_its_history(seat_at, tmp_path):
    git(tmp_path, "init", "--quiet", "--object-format=sha256", "modern")
    first = commit(tmp_path / "modern", {"f": "a\n"}, "Start")
    seat = await seat_at(tmp_path / "modern")
    assert (await seat.ok("git_log")).startswith(first[:12])
    assert first in await seat.ok("bash", command="git log")


async def test_a_partial_clone_is_named_when_it_lacks_what_is_asked(seat_at, repository, tmp_path):
    git(repository[0], "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--quiet", "--filter=blob:none", repository[0].as_uri(), "partial")
    seat = await seat_at(tmp_path / "partial")
    assert "Add the bug" in await seat.ok("git_log")
    assert "partial clone" in await seat.refusal("git_show", commit="HEAD~1")
