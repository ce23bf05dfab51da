import asyncio
import os
import shutil
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kfc_schemas.errors import InfrastructureError
from kfc_trace import folders, indexing
from kfc_trace.extraction import Content, extract
from kfc_trace.indexed import if_unchanged
from kfc_trace.store import index_file
from tests.trace.sample import FILES


def test_edits_additions_and_deletions_are_noticed(folder, monkeypatch):
    monkeypatch.setattr(folders, "_SETTLE_SECONDS", -1)
    folder.write({"a.c": "void a(void) { f(); }", "b.c": "void b(void) { f(); }", "c.c": "void c(void) { f(); }"})
    assert folder.callers("f") == {"a", "b", "c"}
    (folder.path / "b.c").unlink()
    folder.write({"a.c": "void a(void) { gg(); }", "new/d.c": "void d(void) { f(); }"})
    assert folder.index().parsed == 2
    assert folder.callers("f") == {"c", "d"}


def test_a_cancelled_indexer_leaves_only_the_rest_to_read(folder, monkeypatch):
    monkeypatch.setattr(folders, "_SETTLE_SECONDS", -1)
    folder.write({"a.c": "void a(void) { f(); }", "b.c": "void b(void) { f(); }"})
    read, asked = indexing._read, []

    async def one_file(store, root, paths, *rest):
        asked.append(paths)
        await read(store, root, paths[:1], *rest)
        if paths[1:]:
            raise asyncio.CancelledError

    monkeypatch.setattr(indexing, "_read", one_file)
    with pytest.raises(asyncio.CancelledError):
        folder.index()
    assert (folder.callers("f"), asked) == ({"a", "b"}, [[b"a.c", b"b.c"], [b"b.c"]])


def test_an_edit_that_keeps_size_and_time_is_noticed(folder):
    assert folder.write({"a.c": "void a(void) { f(); }"}).callees("a") == {"f"}
    before = (folder.path / "a.c").stat()
    folder.write({"a.c": "void a(void) { g(); }"})
    os.utime(folder.path / "a.c", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert folder.callees("a") == {"g"}


def test_another_copy_costs_only_its_changed_files(folder):
    assert folder.write(FILES).index().parsed == len(FILES)
    folder.path = shutil.copytree(folder.path, folder.path.with_name("copy"))
    assert folder.write({"kernel/core.c": "void core(void) { vfs_read(0); }"}).index().parsed == 1
    assert folder.callers("vfs_read") == {"sys_read", "core"}


SOURCE = "#define M(x) \\\n\tg(x)\n/* caf\xe9 */\nvoid f(void)\n{\n\tM(1); // \xe9\n\tg(2);\n}\n"
FORMS = {
    "latin-1": SOURCE.encode("latin-1"),
    "crlf": SOURCE.replace("\n", "\r\n").encode(),
    "cr": SOURCE.replace("\n", "\r").encode(),
    "bom": SOURCE.encode("utf-8-sig"),
    "utf-16": SOURCE.encode("utf-16"),
    "utf-16 without a mark": SOURCE.encode("utf-16-be"),
    "utf-16, cut short": SOURCE.encode("utf-16") + b"/",
    "no final newline": SOURCE.rstrip().encode(),
}


@pytest.mark.parametrize("data", FORMS.values(), ids=list(FORMS))
def test_files_as_people_save_them(folder, data):
    folder.write({"a.c": data})
    assert [(edge.caller.name, edge.line) for edge in folder.edges("callers", "g")] == [("M", 2), ("f", 7)]
    assert folder.definitions("M")[0].text == "#define M(x) \\\n\tg(x)"


def test_odd_names_links_and_special_files(folder):
    names = ["-x.c", "a b:1.c", "new\nline.c", os.fsdecode(b"caf\xe9.c"), "folder.c/é.c", "linked.c"]
    outside = folder.path.with_name("outside.c")
    outside.write_text("void f(void) { g(); }")
    folder.write(dict.fromkeys(names[:-1], outside.read_text()) | {"linked.c": outside, "empty.c": ""})
    folder.write({"again.c": Path("-x.c"), "loop": Path(), "self.c": Path("self.c"), "broken.c": Path("nowhere")})
    folder.write({".git/x.c": outside.read_text(), "binary.c": bytes(range(256)) * 50})
    os.mkfifo(folder.path / "pipe.c")
    assert [edge.caller.file for edge in folder.edges("callers", "g")] == sorted(names)


def stand_in_for_cflow(tmp_path, monkeypatch, trouble):
    """It passes its input to the real cflow, unless that has the word `poison`."""
    program = tmp_path / "bin/cflow"
    program.parent.mkdir()
    program.write_text(
        f"#!{sys.executable} -S\nimport os, subprocess, sys\ndata = sys.stdin.buffer.read()\n"
        f"if b'poison' in data:\n    {trouble}\n"
        f"subprocess.run([{shutil.which('cflow')!r}, *sys.argv[1:]], input=data)\n"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")


@pytest.mark.parametrize("trouble", ["os.abort()", "while True: pass"], ids=["crash", "hang"])
def test_a_function_that_cflow_fails_on_loses_nothing(folder, tmp_path, monkeypatch, trouble):
    stand_in_for_cflow(tmp_path, monkeypatch, trouble)
    folder.write({"a.c": "void a(void) { g(poison); }\nvoid b(void) { g(); }"})
    assert folder.callers("g") == {"a", "b"}


def test_a_missing_cflow_is_named_and_nothing_wrong_is_kept(folder, monkeypatch):
    folder.write(FILES)
    with monkeypatch.context() as patched:
        patched.setenv("PATH", "/nonexistent")
        with pytest.raises(InfrastructureError, match="cflow is not installed"):
            folder.index()
    assert folder.callers("vfs_read") == {"sys_read"}


def test_a_damaged_index_is_built_again(folder):
    index_file(folder.cache).parent.mkdir(parents=True)
    index_file(folder.cache).write_bytes(b"not a database" * 1000)
    assert folder.write(FILES).callers("vfs_read") == {"sys_read"}


PIECES = [*"{}()[];,=*&.#\"'\\\n\0\xff", "/*", "*/", "//", "->", "##", "f", " g", "struct ", "enum ", "typedef "]
PIECES += ["\n#define m", "\n#if 0\n", "\n#else\n", "\n#endif\n", "void f(a){", "static int ", "for (", "\n}"]


@settings(max_examples=40, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), max_size=10))
def test_no_file_raises_or_disturbs_the_next(sources):
    good = Content(b"void a(void) { f(); g(1); m(); }", False)
    contents = [Content(source.encode("latin-1"), False) for source in sources]
    *drafts, last = extract([*contents, good])
    assert last.unit() == extract([good])[0].unit()
    for unit in (draft.unit() for draft in drafts):
        assert all(use.line >= each.first for each in unit.definitions("") for use in unit.uses_by(each))


def test_a_variable_that_ends_a_called_name_is_not_called(folder):
    folder.write({"a.c": "void a(void) { int state;\n get_state(state); }\nvoid b(void) { state(); }"})
    assert folder.callers("state", possible=False) == {"b"}


CHANGES = {
    "an edit": lambda folder: folder.write({"a.c": "void a(void) { g(); }"}),
    "a new file": lambda folder: folder.write({"new/c.c": ""}),
    "a new file below": lambda folder: folder.write({"empty/below/c.c": ""}),
    "an edit behind a link": lambda folder: folder.path.with_name("outside.c").write_text("int b;"),
    "a deletion": lambda folder: (folder.path / "b.c").unlink(),
    "a damaged index": lambda folder: index_file(folder.cache).write_bytes(b"not a database" * 1000),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=list(CHANGES))
def test_only_an_unchanged_tree_is_answered_without_the_indexer(folder, monkeypatch, change):
    def found():
        index = if_unchanged(folder.path, folder.cache)
        return index and (index.view.store.close() or index.files)

    (outside := folder.path.with_name("outside.c")).write_text("int a;")
    folder.write({"a.c": "void a(void) { f(); }", "b.c": outside, "empty/below/notes": ""}).index().view.store.close()
    assert found() is None, "files this fresh could change unnoticed"
    monkeypatch.setattr(folders, "_SETTLE_SECONDS", -1)
    folder.index().view.store.close()
    assert found() == 2
    time.sleep(0.02)
    change(folder)
    assert found() is None
