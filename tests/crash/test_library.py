"""Triage and history search, called from Python."""

import gzip

import pytest

from kfc import Client
from kfc.history import search_history
from kfc.triage import triage_log
from kfc_history.cases import Fix
from kfc_history.presence import FILE_NAME
from kfc_history.store import open_store
from kfc_runtime.home import Home
from kfc_schemas.errors import BadInput
from tests.crash.logs import BOOT, KASAN, KASAN_TITLE, WARNING
from tests.history.bugs import case, crowd, report
from tests.support.trees import write_tree

CRASH = report("foo", seed=5).encode()


@pytest.fixture(autouse=True)
def _silent_and_without_a_history(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("KFC_HOME", str(tmp_path / "empty"))
    yield
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "home", tmp_path / "cache")
    with open_store(home) as store:
        store.add([*crowd(9), case("same", "foo", fix=Fix(commit="a" * 40))])
    return home


def test_a_log_is_a_path_or_bytes(tmp_path):
    (tmp_path / "log").write_text(KASAN + WARNING)
    found = triage_log(tmp_path / "log")
    assert [crash.report.title for crash in found.crashes] == [KASAN_TITLE, "WARNING in foo_tx"]
    assert (found.crashes[0].matches, found.dump, found.notes) == ([], None, ())
    assert triage_log(gzip.compress((KASAN + WARNING).encode())) == found
    assert triage_log(BOOT.encode()).crashes == triage_log(b"").crashes == []


def test_a_guessed_file_that_the_tree_lacks_is_no_suspect(tmp_path):
    tree = write_tree(tmp_path / "tree", {"fs/foo.c": "static int foo_read(void)\n{\n}\n", "fs/namei.c": ""})
    (crash,) = triage_log(KASAN.encode(), tree=tree).crashes
    assert {suspect.file for suspect in crash.report.suspects} == {"fs/foo.c", "fs/namei.c"}


@pytest.mark.parametrize("read", [triage_log, search_history])
def test_bad_input_is_named(read, tmp_path):
    with pytest.raises(BadInput, match="gone: it cannot be read"):
        read(tmp_path / "gone")
    with pytest.raises(BadInput, match="File name too long"):
        read(tmp_path / ("x" * 300))
    with pytest.raises(BadInput, match="the log: its gzip data is damaged"):
        read(gzip.compress(CRASH)[:10] + b"\xff" * 50)
    with pytest.raises(BadInput, match="a folder of 2 logs"):
        read(write_tree(tmp_path / "logs", {"a": KASAN, "b": WARNING}))


def test_triage_asks_the_history_of_the_home_that_it_is_given(home):
    assert [match.case.id for match in triage_log(CRASH, home=home).crashes[0].matches] == ["same"]
    (home.state / FILE_NAME).write_text("not a database" * 99)
    found = triage_log(CRASH + WARNING.encode(), home=home)
    assert [crash.matches for crash in found.crashes] == [[], []]
    assert [note.partition(":")[0] for note in found.notes] == ["going on without the history"]


def test_search(home):
    def ids(log, **options):
        return [match.case.id for match in search_history(log, home=home, **options).matches]

    assert ids(CRASH, count=1) == ids(b"a bug in foo_release", count=1) == ["same"]
    assert "same" not in ids(CRASH, exclude_fixes=["a" * 12])
    assert "same" not in ids(CRASH, exclude_fixes="a" * 12)
    assert ids(CRASH, before="1999-01-01") == []
    assert "history is empty" in search_history(CRASH).notes[0]
    for options, cause in (({"before": "May"}, "takes a date"), ({"count": 0}, "at least 1")):
        with pytest.raises(BadInput, match=cause):
            ids(CRASH, **options)


async def test_both_ask_the_history_of_the_client_whose_scope_they_are_in(home):
    async with Client(home=home.state) as client:
        with client.scope():
            assert [match.case.id for match in triage_log(CRASH).crashes[0].matches] == ["same"]
            assert search_history(CRASH).matches[0].case.id == "same"
        assert triage_log(CRASH).crashes[0].matches == []
