import asyncio
import os
import shutil
from pathlib import Path

import pytest

from kfc_schemas.errors import BadInput
from kfc_workspace import intake
from kfc_workspace.trees import Differences, TreeStore
from tests.support.trees import commit, git, read_tree, write_tree

KERNEL = {"Kbuild": "", "Kconfig": "", "Makefile": "all:\n", "fs/a.c": "int a;\n", ".gitignore": ".*\n*.o\n*.s\n"}


async def files_of(store, tree, revision=None):
    return read_tree((await store.open(await store.snapshot(str(tree), revision))).path)


async def test_a_snapshot_keeps_bytes_modes_links_and_odd_names(store, tmp_path):
    odd = os.fsdecode(b"caf\xe9 \n.c")
    tree = write_tree(
        tmp_path / "t", {"a/b.c": b"\xe9\r\n", "run": "x", "link": Path("a/b.c"), odd: "", "up": Path("/")}
    )
    (tree / "run").chmod(0o755)
    os.mkfifo(tree / "pipe")
    assert await files_of(store, tree) == read_tree(tree)


@pytest.mark.parametrize("settle", [0, 60], ids=["trusting timestamps", "fresh files"])
async def test_the_id_follows_the_content_and_old_snapshots_stay(store, tmp_path, monkeypatch, settle):
    monkeypatch.setattr(intake, "SETTLE_SECONDS", settle)
    tree = write_tree(tmp_path / "t", {"same": "1", "changed": "old", "removed": ""})
    first = await store.snapshot(str(tree))
    assert (await store.snapshot(str(shutil.copytree(tree, tmp_path / "copy")))).tree_id == first.tree_id
    before = (tree / "changed").stat()
    await asyncio.sleep(0.02)
    write_tree(tree, {"changed": "new", "added": ""})
    os.utime(tree / "changed", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tree / "removed").unlink()
    old, new = await store.open(first), await store.open(await store.snapshot(str(tree)))
    assert old.differences(new) == Differences(("added",), ("changed",), ("removed",))
    assert read_tree(old.path) == {"same": b"1", "changed": b"old", "removed": b""}


async def test_snapshots_share_the_files_that_are_the_same_however_large(store, tmp_path):
    files = {"large": os.urandom(2_500_000), **{f"d/{number}": b"%d" % number for number in range(1200)}}
    trees = [write_tree(tmp_path / name, files | {name: b""}) for name in "ab"]
    first, second = [(await store.open(await store.snapshot(str(tree)))).path for tree in trees]
    assert read_tree(second) == files | {"b": b""}
    assert all((first / name).samefile(second / name) for name in files)


async def test_a_repeated_snapshot_reads_no_file(store, tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "SETTLE_SECONDS", 0)
    tree = write_tree(tmp_path / "t", KERNEL)
    first = await store.snapshot(str(tree))
    monkeypatch.delattr(intake, "chunks_of")
    assert await store.snapshot(str(tree)) == first


async def test_working_files_count_but_ignored_ones_and_keys_do_not(store, tmp_path):
    tree = tmp_path / "t"
    head = commit(tree, {"a": "1", "gone": "", ".gitignore": "*.log\n"})
    write_tree(tree, {"a": "2", "untracked": "", "x.log": "", ".env": "OPENAI_API_KEY=k"})
    (tree / "gone").unlink()
    before = read_tree(tree)
    assert await files_of(store, tree) == {"a": b"2", "untracked": b"", ".gitignore": b"*.log\n"}
    assert await files_of(store, tree, "main") == {"a": b"1", "gone": b"", ".gitignore": b"*.log\n"}
    assert (await store.open(await store.snapshot(str(tree)))).history.commit == head
    assert read_tree(tree) == before


async def test_nothing_is_read_through_a_link_that_has_replaced_a_tracked_folder(store, tmp_path):
    commit(tree := tmp_path / "t", {"d/e/f": "ours"})
    shutil.rmtree(tree / "d")
    outside = write_tree(tmp_path / "outside", {"e/f": "private"})
    assert await files_of(store, write_tree(tree, {"d": outside})) == {"d": outside}


async def test_a_subfolder_of_a_repository_and_a_nested_repository(store, tmp_path):
    commit(tmp_path / "t", {"top": "", "sub/a": "1"})
    assert await files_of(store, tmp_path / "t/sub", "HEAD") == {"a": b"1"}
    commit(tmp_path / "t/sub/nested", {"b": "2"})
    assert await files_of(store, tmp_path / "t/sub") == {"a": b"1", "nested/b": b"2"}


async def test_what_an_in_tree_kernel_build_left_is_left_out(store, tmp_path):
    built = {".config": "", "include/config/auto.conf": "", "arch/x86/include/generated/x.h": "", "fs/a.o": ""}
    source = KERNEL | {"tools/source.s": ""}
    tree = write_tree(tmp_path / "t", source | built | {"fs/.a.o.cmd": "", "fs/b.s": ""})
    assert (await files_of(store, tree)).keys() == source.keys()


@pytest.mark.parametrize("in_git", [False, True])
async def test_debians_rule_that_ignores_the_whole_source_is_lifted(store, tmp_path, in_git):
    files = KERNEL | {".gitignore": "*.o\n/*\n!/debian/\n"}
    tree = write_tree(tmp_path / "t", files)
    if in_git:
        commit(tree, {})
    assert (await files_of(store, tree)).keys() == files.keys()


@pytest.mark.parametrize("in_git", [False, True])
async def test_a_cache_inside_the_tree_is_left_out(tmp_path, in_git):
    tree = write_tree(tmp_path / "t", {"a": ""})
    if in_git:
        commit(tree, {})
    store = TreeStore(tree / "cache")
    await store.snapshot(str(tree))
    assert await files_of(store, tree) == {"a": b""}


async def test_a_url_is_fetched_at_a_commit_branch_or_tag(store, tmp_path):
    first = commit(tmp_path / "t", {"a": "1"})
    git(tmp_path / "t", "tag", "--annotate", "--message=v", "v1")
    commit(tmp_path / "t", {"a": "2"})
    url = (tmp_path / "t").as_uri()
    for revision, content in {first: b"1", "main": b"2", "v1": b"1", first[:10]: b"1", "main~1": b"1"}.items():
        assert await files_of(store, url, revision) == {"a": content}
    assert (await store.open(await store.snapshot(url, "v1"))).history.commit == first


def has_commit(store, source, commit):
    return commit in git(store.clone_for(source), "cat-file", "--batch-check", "--batch-all-objects")


async def test_a_short_id_fetches_other_branches_only_if_the_main_one_lacks_it(store, tmp_path):
    served = tmp_path / "t"
    on_main = commit(served, {"a": "1"})
    git(served, "switch", "--quiet", "--create", "side")
    on_side = commit(served, {"a": "2"})
    git(served, "switch", "--quiet", "main")
    source = await store.snapshot(served.as_uri(), on_main[:12])
    assert source.commit == on_main and not has_commit(store, source, on_side)
    assert (await store.snapshot(served.as_uri(), on_side[:12])).commit == on_side
    shutil.rmtree(served)
    assert (await store.snapshot(served.as_uri(), on_side[:12])).commit == on_side


async def test_public_linux_trees_share_their_history_and_no_other_does(store, tmp_path, monkeypatch):
    urls = {
        "mainline": "https://git.kernel.org/pub/scm/linux/kernel/git/torvalds/linux.git",
        "kmsan": "https://github.com/google/kmsan.git",
        "private": "https://github.com/google/kmsan-private.git",
    }
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setenv("GIT_CONFIG_COUNT", str(len(urls)))
    common, heads = commit(tmp_path / "common", {"a": "1"}), {}
    for number, (name, url) in enumerate(urls.items()):
        monkeypatch.setenv(f"GIT_CONFIG_KEY_{number}", f"url.{(tmp_path / name).as_uri()}.insteadOf")
        monkeypatch.setenv(f"GIT_CONFIG_VALUE_{number}", url)
        heads[name] = commit(shutil.copytree(tmp_path / "common", tmp_path / name), {name: ""})
    mainline, kmsan, private = [await store.snapshot(url, heads[name][:8]) for name, url in urls.items()]
    assert store.clone_for(mainline) == store.clone_for(kmsan) != store.clone_for(private)
    assert has_commit(store, kmsan, common) and (await store.open(mainline)).history.commit == heads["mainline"]
    with pytest.raises(BadInput, match="has no commit"):
        await store.snapshot(urls["mainline"], heads["private"])


async def test_bad_trees_and_commits_are_named(store, tmp_path):
    commit(tmp_path / "repo", {"a": ""})
    write_tree(tmp_path / "plain", {"a": ""})
    (tmp_path / "empty").mkdir()
    url = (tmp_path / "repo").as_uri()
    for tree, revision, cause in [
        (tmp_path / "missing", None, "does not exist"),
        (tmp_path / "plain/a", None, "not a folder"),
        (tmp_path / "empty", None, "no source files"),
        (tmp_path / "plain", "HEAD", "not in a git repository"),
        (tmp_path / "repo", "--all", "has no commit --all"),
        (url, None, "--commit"),
        (url, "nope", "has no commit"),
        (url, "1" * 40, "has no commit"),
        (f"{url}-missing", "main", "cannot reach"),
    ]:
        with pytest.raises(BadInput, match=cause):
            await store.snapshot(str(tree), revision)


async def test_another_machine_restores_a_snapshot_only_if_it_is_the_same(store, tmp_path):
    tree = write_tree(tmp_path / "t", {"a": "1"})
    source = await store.snapshot(str(tree))
    assert read_tree((await TreeStore(tmp_path / "second").open(source)).path) == {"a": b"1"}
    write_tree(tree, {"a": "2"})
    with pytest.raises(BadInput, match="has changed since"):
        await TreeStore(tmp_path / "third").open(source)


async def test_rival_snapshots_agree_and_a_cleaned_cache_is_refilled(store, tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "SETTLE_SECONDS", 0)
    tree = write_tree(tmp_path / "t", KERNEL)
    [source] = set(await asyncio.gather(*(store.snapshot(str(tree)) for _ in range(3))))
    for folder in ("objects", source.tree_id):
        shutil.rmtree(tmp_path / "cache/trees" / folder)
    assert read_tree((await store.open(source)).path) == read_tree(tree)
