import asyncio
import base64
import gzip
import json

import pytest

from kfc_scraper import web
from kfc_scraper.settings import PUBLIC, ScraperSettings
from kfc_scraper.web import ForeignLink, SourceError, Web
from kfcctl.commands import history as commands
from tests.scraper import samples
from tests.scraper.samples import COMMIT, DIFF, EXTID, report, title
from tests.scraper.site import CHALLENGE, Site, Status
from tests.support.kfcctl import Kfcctl

PATCH = "/pub/scm/linux/kernel/git/torvalds/linux.git/patch/"
THREAD = "/all/report@example.org/t.mbox.gz"
FIXED = {
    "first-crash": "2024-03-01T00:00:00Z",
    "fix-commits": [{"title": "foo: put last", "hash": COMMIT}],
    "discussions": ["https://lore.kernel.org/all/report@example.org/T/#u", "https://groups.google.com/d/msgid/x"],
}


@pytest.fixture
def sync(capsys):
    async def sync(source, *, status=0, query=None, since=None, limit=None):
        assert await commands.sync(source, query, since, limit, True) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) | {"said": printed.err}

    return sync


@pytest.fixture(autouse=True)
def _linked_pages(site):
    site.pages |= {PATCH: samples.COMMITTED, THREAD: gzip.compress(samples.THREAD.encode())}


async def test_syzbot_gives_the_report_the_commit_and_the_talk_and_is_then_asked_only_for_news(site, sync, stored):
    site.add_bug("foo", **FIXED)
    site.add_bug("bar")
    assert (await sync("syzbot"))["new"] == 2
    case = stored("id-foo")
    assert (case.report, case.aliases, case.fixed_at) == (report("foo"), ("foo",), "2024-03-09T10:00:00Z")
    assert [(fix.commit, fix.diff, fix.merged) for fix in case.fixes] == [(COMMIT, DIFF, True)]
    assert [comment.text for comment in case.discussion] == [samples.OPINION]

    site.requests.clear()
    assert (await sync("syzbot"))["unchanged"] == 2
    assert site.requests == ["/upstream/fixed?json=1", "/upstream?json=1"]
    site.add_bug("bar", **FIXED)
    assert (await sync("syzbot"))["changed"] == 1
    assert stored("id-bar").fixes[0].diff == DIFF


async def test_a_discussion_on_google_groups_is_read_on_lore(site, sync, stored):
    site.add_bug("foo", discussions=["https://groups.google.com/d/msgid/syzkaller-bugs/report%40example.org"])
    assert "not followed" not in (await sync("syzbot"))["said"]
    assert [comment.text for comment in stored("id-foo").discussion] == [samples.OPINION]


async def test_a_run_goes_on_where_a_limit_or_an_outage_stopped_the_last(site, sync):
    for name in "abc":
        site.add_bug(name)
    last = "/bug?extid=c&json=1"
    site.pages[last] = [*[Status(503)] * web.TRIES, site.pages[last]]
    assert (await sync("syzbot", limit=1))["cases"] == 1
    with pytest.raises(SourceError, match="HTTP 503"):
        await sync("syzbot")
    assert (await sync("syzbot"))["cases"] == 3
    assert [site.requests.count(f"/bug?extid={name}&json=1") for name in "ab"] == [1, 1]


async def test_a_blocked_discussion_is_named_and_fetched_later(site, sync, stored):
    site.add_bug("foo", **FIXED)
    site.pages[THREAD] = [CHALLENGE, site.pages[THREAD]]
    assert "challenge" in (await sync("syzbot", status=3))["said"]
    assert not stored("id-foo").discussion
    await sync("syzbot")
    assert (len(stored("id-foo").discussion), site.requests.count("/bug?extid=foo&json=1")) == (1, 1)


@pytest.mark.parametrize(
    ("source", "path"), [("syzbot", "/upstream/fixed"), ("bugzilla", "/rest/bug"), ("lore", "/all/")]
)
@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (CHALLENGE, "challenge page"),
        (Status(403, CHALLENGE), "challenge page"),
        ("<html>Sign in</html>", "changed format"),
        ({"version": 1, "items": []}, "changed format"),
        ({"version": 2, "Bugs": []}, "changed format"),
        ("", "changed format"),
    ],
)
async def test_what_is_not_a_list_is_never_an_empty_success(site, sync, source, path, page, cause):
    site.pages[path] = page
    with pytest.raises(SourceError, match=cause):
        await sync(source)


def test_a_challenge_is_one_line_and_status_3(site, home):
    site.pages["/all/"] = CHALLENGE
    result = Kfcctl(home.state)("history", "sync", "lore")
    assert (result.status, result.out, len(result.err.splitlines())) == (3, "", 1)


async def test_requests_keep_their_distance_and_back_off(site, monkeypatch):
    waits, sleep = [], asyncio.sleep

    async def note_wait(seconds):
        waits.append(seconds)
        await sleep(0)

    monkeypatch.setattr(web.asyncio, "sleep", note_wait)
    limited = Status(429, "Allowed rate is 5 requests per 77 seconds.")
    site.pages["/a"] = ["fine", limited, Status(429, headers={"Retry-After": 88}), "fine"]
    async with Web(ScraperSettings.load(scraper_interval=10_000), "syzbot") as client:
        assert [await client.text("/a"), await client.text("/a")] == ["fine", "fine"]
    assert [wait for wait in waits if 0 < wait < 9000] == [77, 88]
    assert len([wait for wait in waits if wait > 9000]) == 3


async def test_a_site_that_is_gone_is_tried_twice_and_a_long_pause_is_not_waited_for(site):
    with Site() as gone:
        said = []
    async with Web(ScraperSettings.load(syzbot_url=gone.url), "syzbot", said.append) as client:
        with pytest.raises(SourceError, match="cannot reach"):
            await client.text("/a")
    site.pages["/a"] = Status(503, headers={"Retry-After": 5000})
    async with Web(ScraperSettings.load(), "syzbot", said.append) as client:
        with pytest.raises(SourceError, match="HTTP 503; try again in 5000 s or later"):
            await client.text("/a")
    assert (["trying again" in line for line in said], site.requests) == ([True], ["/a"])


async def test_links_and_redirects_lead_only_to_configured_hosts(site):
    with Site() as other:
        other.pages["/there"] = "reached"
        link = f"{other.url}/there"
        site.pages |= {
            "/away": Status(302, headers={"Location": link}),
            "/on": Status(301, headers={"Location": "away"}),
        }
        async with Web(ScraperSettings.load(), "syzbot") as client:
            for each in (link, link.removeprefix("http:"), "/on", link.replace("//", f"{site.url[5:]}@")):
                with pytest.raises(ForeignLink):
                    await client.text(each)
        assert other.requests == []
        async with Web(ScraperSettings.load(scraper_hosts=other.url.removeprefix("http://")), "syzbot") as client:
            assert await client.text("/on") == "reached"


def test_a_mirror_does_not_lead_to_the_public_sites(site, monkeypatch):
    for name in site.env:
        monkeypatch.delenv(name)
    assert ScraperSettings.load(syzbot_url=site.url).sites("syzbot") == {"syzbot": site.url}
    assert ScraperSettings.load(lore_url=site.url).sites("syzbot") == PUBLIC | {"lore": site.url}


async def test_bugzilla_crashes_come_from_comments_and_attachments(site, sync, stored):
    def search(query):
        matching = [bug for bug in bugs if bug["last_change_time"] >= query.get("last_change_time", "")]
        return {"bugs": matching[int(query["offset"]) :][:2]}

    def attached(data, **fields):
        return {"data": base64.b64encode(data).decode(), **fields}

    bugs = [
        {"id": n, "summary": "s", "resolution": "CODE_FIX", "last_change_time": f"2024-03-0{n}T10:00:00Z"}
        for n in (1, 2, 3)
    ]
    comments = {
        1: [report(), f"(In reply to A from comment #0)\n> BUG\nFixed by commit {COMMIT}.\n-- \nB"],
        2: ["See the log; caused by commit 123456789abc"],
        3: ["No sound."],
    }
    attachments = {2: [attached(gzip.compress(report("bar").encode())), attached(DIFF.encode(), is_patch=1)]}
    site.pages["/rest/bug"] = search
    for n in comments:
        site.pages[f"/rest/bug/{n}/comment"] = {"bugs": {n: {"comments": [{"text": text} for text in comments[n]]}}}
        site.pages[f"/rest/bug/{n}/attachment"] = {"bugs": {n: attachments.get(n, [])}}
    result = await sync("bugzilla")
    assert (result["new"], result["skipped"]) == (2, 1)
    first, second = stored("bugzilla-1"), stored("bugzilla-2")
    assert (first.title, first.fixes[0].diff, first.discussion[1].text) == (title(), DIFF, f"Fixed by commit {COMMIT}.")
    assert (second.title, [(fix.commit, fix.diff) for fix in second.fixes]) == (title("bar"), [("", DIFF)])

    site.requests.clear()
    assert (await sync("bugzilla"))["unchanged"] == 1
    assert all("last_change_time=2024-03-03" in request for request in site.requests)


async def test_lore_is_searched_by_page_and_each_thread_is_fetched_once(site, sync, stored):
    def search(query):
        queries.append(query["q"])
        identity = ["report@example.org", "reply@example.org", None][int(query["o"])]
        entry = f'<entry><link href="{site.url}/all/{identity}/"/><updated>2024-03-02T10:00:00Z</updated></entry>'
        feed = f'<?xml version="1.0"?><feed xmlns="http://www.w3.org/2005/Atom">{entry}</feed>'
        return feed if identity else Status(404, "<html><pre>[No results found]</pre></html>")

    queries = []
    site.pages["/all/"] = search
    assert (await sync("lore", query="s:foo & bar"))["new"] == 1
    assert stored(EXTID).fixes[0].diff == DIFF
    assert (await sync("lore", query="s:foo & bar"))["new"] == 0
    assert (queries[0], queries[-1]) == ("s:foo & bar", "(s:foo & bar) AND d:20240302..")
    assert [request for request in site.requests if "mbox" in request] == [THREAD]
