"""Reading, reverting, uploading and building old commits."""

import pytest
from msgspec.structs import replace

from kfc import bisecting
from kfc_bus.service import Work
from kfc_runtime.home import Home
from kfc_schemas.bisection import Amendment, Bisection, Commit, Probe
from kfc_schemas.errors import BadInput
from kfc_schemas.events import ProbeRequested
from kfc_schemas.project import ProjectTarget
from kfc_schemas.spec import Bisect
from kfc_validator.bisection.kernel import base_near
from kfc_validator.kernel.bench import Bench
from kfc_validator.kernel.build.configure import Config
from kfc_workspace.commits import Commits
from kfc_workspace.shipping import shipped, with_history
from kfc_workspace.trees import TreeStore
from tests.support.git_server import git_server
from tests.support.memory import MemoryBlobs, MemoryLog, submission
from tests.support.trees import commit, git
from tests.validator.test_bases import MAKEFILE, compiled

CODE = "int f(void)\n{\nout:\n\treturn 1;\n}\n\n\n\nint g(void)\n{\n\treturn 2;\n}\n"


def nothing(path):
    return False


async def commits_of(tmp_path, folder):
    store = TreeStore(tmp_path / "cache")
    return Commits((await store.open(await store.snapshot(str(folder)))).history, tmp_path / "git")


async def test_a_revert_passes_over_a_changelog_but_names_the_commit_that_is_in_its_way(tmp_path):
    folder = tmp_path / "tree"
    good = commit(folder, {"é b.c": CODE, "CHANGES": "0\n"})
    guilty = commit(folder, {"é b.c": CODE.replace("1", "-1"), "CHANGES": "1\n", "new": b"\0"})
    apart = commit(folder, {"é b.c": CODE.replace("1", "-1").replace("2", "3"), "CHANGES": "2\n"})
    over = commit(folder, {"é b.c": CODE.replace("1", "-9")})
    tip = commit(folder, {"other": ""})
    commits = await commits_of(tmp_path, folder)
    touched = (await commits.touching([good], tip, ["é b.c"]))["é b.c"]
    assert [each for each in (guilty, apart) if "f" in touched[each]] == [guilty]
    files = await commits.files(apart, await commits.amended(apart, Amendment(guilty), nothing), nothing)
    assert {path: file and file.data.decode() for path, file in files.items()} == {
        "é b.c": CODE.replace("2", "3"),
        "new": None,
    }
    assert await commits.amended(tip, Amendment(guilty), nothing) is None
    assert await commits.obstacle(tip, Amendment(guilty), nothing) == over


async def sent(tmp_path, folder, good, blobs):
    source = await TreeStore(tmp_path / "client").snapshot(str(folder))
    source = await with_history(
        tmp_path / "client", await shipped(tmp_path / "client", source, blobs, len), good, blobs
    )
    folder.rename(tmp_path / "gone")
    return Commits((await TreeStore(tmp_path / "worker").open(source, blobs)).history, tmp_path / "git"), source


async def test_an_upload_has_the_history_since_the_good_commit_and_no_more(tmp_path):
    folder = tmp_path / "tree"
    old = commit(folder, {"a": "0"})
    commit(folder, {"a": "1"})
    git(folder, "checkout", "--quiet", "-b", "topic")
    side = commit(folder, {"b": "1"})
    git(folder, "checkout", "--quiet", "main")
    good = commit(folder, {"a": "2"})
    git(folder, "merge", "--quiet", "--no-edit", "topic")
    commits, source = await sent(tmp_path, folder, good, MemoryBlobs())
    assert set(await commits.between([good], source.commit)) == {side, source.commit}
    assert (await commits.files(source.commit, side, nothing))["a"].data == b"1"
    with pytest.raises(BadInput, match="lacks a part of its history"):
        await commits.described(old)


async def test_a_server_gives_the_commits_that_it_has(tmp_path, monkeypatch):
    good = commit(tmp_path / "public/linux", {"a": "0"})
    public = commit(tmp_path / "public/linux", {"a": "1"})
    with git_server(tmp_path / "public") as url:
        monkeypatch.setenv("KFC_GIT_REMOTES", f"{url}/")
        task = await bisecting.checked(
            TreeStore(tmp_path / "url"), f"{url}/linux", "main", Bisect(good="main~1"), ProjectTarget()
        )
        assert task.good == good
        git(tmp_path, "clone", "--quiet", f"{url}/linux", "clone")
        own = commit(tmp_path / "clone", {"a": "2"})
        commits, source = await sent(tmp_path, tmp_path / "clone", good, MemoryBlobs())
    assert (source.parcel.base.commit, set(await commits.between([good], own))) == (public, {public, own})


@pytest.mark.parametrize("old", [{"note": "sk-0123456789abcdef"}, {".netrc": "machine x"}], ids=["key", "login"])
async def test_a_history_with_a_secret_is_not_uploaded(tmp_path, settings_file, old):
    settings_file.write_text("OPENAI_API_KEY=sk-0123456789abcdef\n")
    good = commit(tmp_path / "tree", old | {"a": "0"})
    git(tmp_path / "tree", "rm", "--quiet", *old)
    commit(tmp_path / "tree", {})
    with pytest.raises(BadInput, match="so it is not uploaded"):
        await sent(tmp_path, tmp_path / "tree", good, MemoryBlobs())


async def test_a_far_commit_gets_a_base_on_which_its_neighbours_are_built(tmp_path):
    folder, bench = tmp_path / "tree", Bench(Home(tmp_path, tmp_path / "cache"))
    oldest = commit(folder, {"Makefile": f"{MAKEFILE}olddefconfig:\n", "a.sh": "echo 1", "b.sh": "echo b"})
    far = commit(folder, {"a.sh": "echo 2"})
    near = commit(folder, {"include/all.h": "", "a.sh": "echo 3"})
    commit(folder, {"a.sh": "echo 4"})
    source, blobs = await bench.trees.snapshot(str(folder)), MemoryBlobs()
    own = await bench.bases.get(await bench.trees.open(source), Config("CONFIG_A=y\n", "gcc", None), len)
    commits, job = await commits_of(tmp_path, folder), MemoryLog(submission(blobs, source=source)).job

    async def base_for(wanted, *kept):
        probes = tuple(Probe(commit=Commit(id=each), is_base=True) for each in kept)
        work = Work(replace(job, bisection=Bisection(probes=probes)), blobs, len, None)
        return await base_near(bench, work, commits, ProbeRequested(commit=wanted, runs=1), wanted, own)

    assert await base_for(near) == (source.commit, own)
    anchor, base = await base_for(far)
    assert (anchor, base.image.read_text(), compiled(base)) == (far, "2\nb\n", ["a.o"])
    anchor, again = await base_for(oldest, far)
    assert (anchor, again.id, again.was_cached) == (far, base.id, True)
