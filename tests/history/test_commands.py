"""`kfcctl history search`, and what a history adds to `kfcctl triage`."""

import gzip
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from kfc_history.base import Added
from kfc_history.cases import Case, Fix
from kfc_history.embedding import Embedder
from kfc_history.presence import FILE_NAME, may_exist
from kfc_history.search import search
from kfc_history.signatures import Query
from kfc_history.sqlite import SqliteStore
from kfc_history.store import open_store
from kfc_runtime.home import Home
from tests.history import model
from tests.history.bugs import case, crowd, report
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import ModelServer


@pytest.fixture
def kfcctl(tmp_path):
    return Kfcctl(tmp_path / "home")


@pytest.fixture
def crash(tmp_path):
    (tmp_path / "crash").write_text(report("foo", seed=5))
    return tmp_path / "crash"


def fill(kfcctl):
    fix = Fix(commit="a" * 40, subject="foo: hold\x1b[2J a\nreference")
    with SqliteStore(kfcctl.home / FILE_NAME) as store:
        store.add([*crowd(9), case("same", "foo", fix=fix)])


def test_search_reads_files_as_people_save_them_and_names_those_it_cannot(kfcctl, crash, tmp_path):
    fill(kfcctl)
    text = crash.read_text()
    forms = {"utf16": text.replace("\n", "\r\n").encode("utf-16"), "gz": gzip.compress(text.rstrip().encode())}
    forms |= {"words": "a bug in foo_release".encode("utf-16"), "empty": b""}
    for name, data in forms.items():
        (tmp_path / name).write_bytes(data)
    files = [crash, "-", *(tmp_path / name for name in (*forms, "missing"))]
    result = kfcctl("history", "search", *files, "-k", 2, "--json", stdin=text.encode())
    plain, piped, utf16, packed, words, empty, missing = lines = result.json_lines
    assert (result.status, [line["file"] for line in lines]) == (2, list(map(str, files)))
    assert plain["matches"] == piped["matches"] == utf16["matches"] == packed["matches"]
    assert [(match["id"] == "same", match["weak"]) for match in plain["matches"]] == [(True, False), (False, True)]
    assert words["matches"][0]["id"] == "same"
    assert (empty["error"], missing["matches"]) == ("it is empty", [])
    assert "missing: it cannot be read" in result.err


def test_with_no_history_nothing_is_made(kfcctl, crash):
    result = kfcctl.ok("history", "search", crash, "--json")
    assert (result.json["matches"], "history is empty" in result.err) == ([], True)
    assert not [path for path in kfcctl.home.rglob("*") if not path.is_dir()]


def test_triage_lists_close_matches_and_survives_a_damaged_history(kfcctl, crash):
    fill(kfcctl)
    assert [match["id"] for match in kfcctl.ok("triage", crash, "--json").json["reports"][0]["matches"]] == ["same"]
    assert "fixed by: aaaaaaaaaaaa foo: hold a reference\n" in kfcctl.ok("triage", crash).out
    (kfcctl.home / FILE_NAME).write_text("not a database, but someone's text" * 99)
    result = kfcctl.ok("triage", crash)
    assert "foo_read" in result.out and "going on without the history: cannot use" in result.err
    assert (kfcctl.home / FILE_NAME).read_text().startswith("not a database")


def test_triage_without_a_history_loads_none_of_its_libraries(crash, tmp_path, monkeypatch):
    monkeypatch.setenv("KFC_HOME", str(tmp_path / "none"))
    command = [sys.executable, "-X", "importtime", "-m", "kfcctl", "triage", crash]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "kfc_crash" in imported
    assert not [name for name in ("sqlite3", "kfc_history.settings", "kfc_bus", "elftools") if name in imported]


@pytest.mark.parametrize("variable", ["KFC_HOME", "XDG_STATE_HOME", "HOME"])
def test_the_quick_look_finds_the_history_where_the_settings_put_it(variable, tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.setenv(variable, str(tmp_path))
    assert not may_exist()
    open_store(Home.from_settings()).close()
    assert may_exist()


def test_search_says_when_the_model_cannot_be_downloaded(kfcctl):
    fill(kfcctl)
    # Any server that has no such files will do for the hub.
    with ModelServer() as hub:
        env = {"KFC_EMBEDDING_MODEL": model.NAME, "HF_ENDPOINT": hub.url, "HF_HUB_DISABLE_TELEMETRY": 1}
        result = kfcctl.ok("history", "search", "-", "--json", stdin=b"foo_release", **env)
    assert result.json["matches"][0]["id"] == "same"
    assert f"{model.NAME} is not available, so search is by keywords only" in result.err


def test_the_real_model_finds_a_case_that_shares_no_word_with_the_query(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with SqliteStore(tmp_path / "db", Embedder(model.NAME, model.CACHE / "models")) as store:
        store.add([*crowd(9), Case(id="wifi", report="Wireless adapter loses its connection after suspend")])
        assert not store.notes, "run scripts/setup --tests"
        assert search(store, Query.of_text("wifi disconnects on wake"), 1).matches[0].case.id == "wifi"


def test_writers_at_once_lose_nothing(tmp_path):
    def write(number):
        with SqliteStore(tmp_path / "db") as store:
            return store.add([case("shared", "foo", fix=Fix(subject=str(number)))])

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(write, range(6)), Added()) == Added(new=1, changed=5)
    with SqliteStore(tmp_path / "db") as store:
        assert len(store.get(["shared"])["shared"].fixes) == 6
