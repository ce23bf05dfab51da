"""What every store must do. KFC_TEST_WEAVIATE_URL adds a real Weaviate, in which the tests leave their collections."""

import contextlib
import os
import uuid

import pytest
from msgspec.structs import replace

from kfc_history import base, sqlite, weaviate
from kfc_history.base import Added
from kfc_history.cases import Case, Comment, Fix
from kfc_history.embedding import NoEmbeddings
from kfc_history.search import find_leads, search
from kfc_history.signatures import Query
from kfc_history.store import existing_store, open_store
from kfc_runtime.home import Home
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.spec import Cutoff
from tests.crash.logs import stamped
from tests.history.bugs import case, crowd, report
from tests.history.weaviate_server import WeaviateServer

REAL = os.environ.get("KFC_TEST_WEAVIATE_URL")
COMMIT = "0123456789abcdef" * 2 + "01234567"
FIX = Fix(commit=COMMIT, subject="foo: hold a reference")


class Synonyms:
    """An embedder that knows one thing."""

    name = "synonyms"

    def embed(self, texts):
        return [[1.0, 0.0] if "freeze" in text or "hangs" in text else [0.0, 1.0] for text in texts]


class Absent(Synonyms):
    def embed(self, texts):
        raise NoEmbeddings("keywords only")


@pytest.fixture(params=["sqlite", "stand-in", *["weaviate"] * bool(REAL)])
def home(request, tmp_path, monkeypatch):
    with contextlib.ExitStack() as stack:
        env = stack.enter_context(WeaviateServer()).env if request.param == "stand-in" else {}
        if request.param == "weaviate":
            env = {"KFC_WEAVIATE_URL": REAL, "KFC_WEAVIATE_COLLECTION": f"Test{uuid.uuid4().hex}"}
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        yield Home(tmp_path, tmp_path / "cache")


@pytest.fixture
def store(home):
    with open_store(home) as store:
        yield store


def ids(store, text, count=5, **cutoff):
    return [match.case.id for match in search(store, Query.of_text(text), count, Cutoff(**cutoff)).matches]


def test_cases_and_cursors_last_and_merge(home):
    assert existing_store(home) is None
    first = case("a 'b' \"é\"", "foo", url="https://example.org/a", fix=Fix(subject=FIX.subject, diff="+x\n"))
    update = Case(id=first.id, report="", fixes=(FIX,), discussion=(Comment(text="A race."),))
    with open_store(home) as store:
        assert (store.count(), store.cursor("lore")) == (0, None)
        assert store.add(iter([first, *crowd(60), first])) == Added(new=61, unchanged=1)
        assert store.add([update]) == Added(changed=1)
        assert store.add([first, update, *crowd(60)]) == Added(unchanged=62)
        store.set_cursor("lore", "1")
        store.set_cursor("lore", "2")
    with existing_store(home) as store:
        assert (store.count(), store.cursor("lore"), store.cursor("syzbot")) == (61, "2", None)
        merged = replace(first, fixes=(replace(FIX, diff="+x\n"),), discussion=update.discussion)
        assert store.get([first.id, "unknown"]) == {first.id: merged}


def test_a_changed_report_is_found_by_its_new_terms_only(store):
    store.add([case("a", "foo")])
    store.add([case("a", "bar")])
    assert (ids(store, "foo_alloc"), ids(store, "bar_alloc")) == ([], ["a"])


def test_relatives_come_first_whatever_the_form_of_the_report(store):
    store.add([*crowd(90), case("same", "foo"), case("sibling", "foo", "poll")])
    for text in (report("foo", seed=3), stamped(report("foo", seed=3, symbolized=False)).replace("\n", "\r\n")):
        assert ids(store, text, 2) == ["same", "sibling"]
        assert {match.case.id for match in find_leads(store, Query.of_text(text))} == {"same", "sibling"}
    assert find_leads(store, Query.of_text(report("unheard"))) == []


def test_a_score_does_not_depend_on_the_rest_of_the_history(store):
    query = Query.of_text(report("foo", seed=3))
    store.add([case("same", "foo")])
    alone = search(store, query, 1).matches
    store.add(crowd(30))
    assert search(store, query, 1).matches == alone


def test_a_case_that_quotes_little_of_its_crash_is_a_lead(store):
    title = "KASAN: use-after-free Read in foo_read"
    stack = "We saw:\n foo_read+0x1/0x2\n vfs_read+0x1/0x2\n foo_alloc+0x1/0x2\n foo_release+0x1/0x2\n"
    store.add(
        [*crowd(90), Case(id="titled", report="It crashed.", title=f"{title} (2)"), Case(id="stack", report=stack)]
    )
    assert {match.case.id for match in find_leads(store, Query.of_text(report("foo")))} == {"titled", "stack"}


def test_one_lead_stands_for_a_fix_and_has_its_diff(store):
    store.add([case("best", "foo", fix=FIX), case("diff", "foo", "poll", fix=replace(FIX, diff="+x\n"))])
    assert [match.case.id for match in find_leads(store, Query.of_text(report("foo")))] == ["diff"]


def test_any_text_is_a_query(store):
    store.add([case("a", "foo", discussion=(Comment(text="The watchdog fires twice."),))])
    assert ids(store, 'watchdog" OR (NEAR * -x: ^') == ["a"]
    assert ids(store, "") == ids(store, "?! \0 \ud800") == []


def test_a_cutoff_counts_both_dates_and_hides_what_has_none(store):
    old, late = "2020-01-01", "2021-01-01T01:00:00+00:00"
    talk = (Comment(text="early", date=old), Comment(text="late", date=late), Comment(text="undated"))
    store.add(
        [
            case("old", "foo", reported_at=old, fixed_at="2021-01-01T01:00:00+02:00", fix=FIX, discussion=talk),
            case("fixed late", "foo", reported_at=old, fixed_at=late, fix=FIX),
            case("reported late", "foo", reported_at=late, fixed_at=old, fix=FIX),
            case("fix undated", "foo", reported_at=old, fix=FIX),
            *(case(f"undated {n}", "foo") for n in range(70)),
        ]
    )
    (match,) = search(store, Query.of_text(report("foo")), 5, Cutoff(before="2021-01-01")).matches
    assert (match.case.id, match.case.discussion) == ("old", talk[:1])


def test_an_excluded_fix_is_gone_under_every_name(store):
    store.add(
        [
            case("named", "foo", fix=FIX, aliases=("alias",)),
            case("twin", "foo", "poll", fix=Fix(commit=COMMIT[:12])),
            case("posted", "foo", fix=Fix(subject=FIX.subject, merged=False)),
            case("backport", "foo", fix=Fix(commit="f" * 40, message=f"commit {COMMIT} upstream.")),
            case("unrelated", "foo", fix=Fix(commit="e" * 40, subject="foo: another")),
        ]
    )
    for name in (COMMIT, COMMIT[:7].upper(), "named", "alias"):
        assert ids(store, report("foo"), excluded_fixes=(name,)) == ["unrelated"], name


def test_vectors_come_when_the_model_does_and_find_other_words(store):
    store.embedder = Absent()
    store.add([Case(id="hang", report="The machine hangs on resume", reported_at="2022-01-01"), *crowd(3)])
    found = search(store, Query.of_text("resume"), 5)
    assert ([match.case.id for match in found.matches], *found.notes, *store.notes) == (
        ["hang"],
        *["keywords only"] * 2,
    )
    store.embedder = Synonyms()
    assert ids(store, "freeze") == []
    assert store.add([]) == Added()
    assert (store.unembedded("synonyms", 9), len(store.unembedded("another", 9))) == ([], 4)
    assert (ids(store, "freeze"), ids(store, "freeze", before="2021-01-01")) == (["hang"], [])


def test_a_later_format_is_refused(home, monkeypatch):
    with monkeypatch.context() as patch:
        for module in (sqlite, weaviate, base):
            patch.setattr(module, "FORMAT", 99)
        open_store(home).close()
    with pytest.raises(InfrastructureError, match="format 99, which needs a newer KFC"):
        open_store(home)


def test_weaviate_failures_are_named(tmp_path, monkeypatch):
    with WeaviateServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        with open_store(Home(tmp_path, tmp_path)) as store:
            server.refusal = "the disk is full"
            with pytest.raises(InfrastructureError, match=r"Weaviate at 127.0.0.1:\d+: .*the disk is full"):
                store.add(crowd(2))
