import asyncio
import logging
import re
import socket

import httpx
import pytest

from kfc_dashboard import guard, records
from kfc_dashboard.server import listen
from kfc_schemas.address import Entry
from kfc_schemas.errors import BadInput
from tests.agent.test_search import ONLY_SEARCH, Searching, running
from tests.dashboard.conftest import in_shared_loop
from tests.dashboard.jobs import CONSOLE, append, challenge, diff, kernel_job
from tests.support.kfcctl import Kfcctl
from tests.support.memory import MemoryBlobs

shared_loop = pytest.mark.asyncio(loop_scope="module")


@in_shared_loop
async def blobs(bus):
    stored = MemoryBlobs()
    await append(bus, "abc1", kernel_job(stored), stored)
    await append(bus, "abd2", kernel_job(stored, "hang")[:3], stored)
    return stored


@shared_loop
async def test_filters_and_short_names_find_their_jobs(http, blobs):
    wanted = {
        "": ["abd2", "abc1"],
        "q=&status=&verdict=&target=": ["abd2", "abc1"],
        "status=running": ["abd2"],
        "verdict=fixed&target=kernel": ["abc1"],
        "target=project": [],
        "q=+HANG+": ["abd2"],
        "q=hang+kasan": ["abd2"],
        "q=hang+words": [],
        f"q={'a+' * 2000}": ["abd2", "abc1"],
        "q=abc": ["abc1"],
        "q=%25'%00": [],
        f"before={10**30}": ["abd2", "abc1"],
    }
    for query, jobs in wanted.items():
        assert re.findall(r'id="job-(\w+)"', (await http.get(f"/?{query}")).raise_for_status().text) == jobs, query
    for name, job in {"last": "abd2", "abc": "abc1"}.items():
        assert (await http.get(f"/jobs/{name}")).headers["location"] == f"/jobs/{job}"


@shared_loop
async def test_a_bad_request_is_told_why_and_nothing_can_be_written(http, bus, blobs):
    unnamed = await bus.blobs.put(b"another job's")
    refusals = {
        "/?verdict=mended": (400, "The verdict should be one of fixed, "),
        "/?before=soon": (400, "before: Input should be a valid integer"),
        "/jobs/ab": (404, "2 jobs start with ab."),
        "/jobs/*": (404, "There is no job *."),
        "/jobs/a%20b.%3E/events/1": (404, "There is no job a b.&gt;."),
        "/jobs/abd2/events/1": (404, "Job abd2 has no event 1."),
        f"/jobs/abc1/objects/{unnamed.digest}": (404, "Job abc1 has no object"),
        f"/jobs/abc1/view/{unnamed.digest}/console.log": (404, "Job abc1 has no object"),
        "/jobs/abc1/mail": (409, "There is no mail: /src/words is gone."),
        "/docs": (404, "Not Found"),
    }
    for path, (status, said) in refusals.items():
        response = await http.get(path)
        assert (response.status_code, said in response.text) == (status, True), path
        assert "default-src 'none'" in response.headers["content-security-policy"]
    for method in ("POST", "PUT", "DELETE"):
        assert (await http.request(method, "/jobs/abc1")).status_code == 405


@shared_loop
async def test_objects_come_byte_for_byte_and_events_as_json(http, blobs):
    for data in (CONSOLE, diff("words")):
        response = await http.get(f"/jobs/abc1/objects/{blobs.add(data).digest}")
        assert (response.content, response.headers["content-type"]) == (data, "text/plain; charset=utf-8")
    assert (await http.get("/jobs/abc1/events/3")).json()["title"] == "KASAN: words"


@shared_loop
async def test_a_challenge_has_its_lane_and_steps_and_its_refutation_comes_before_the_pass(http, bus):
    stored, text = MemoryBlobs(), "<script>bad</script>"
    await append(bus, "j1", [*kernel_job(stored)[:-1], *challenge(stored, stored.add(diff("words")), text)], stored)
    page = (await http.get("/jobs/j1")).raise_for_status().text
    said = " ".join(re.sub("<[^>]*>", " ", page).split())
    assert said.index("Evidence, from a challenger same-crash") < said.index("Before the challenge fixed")
    assert all(words in said for words in ("challenge 1", "Challenge 1, of attempt 1, patch 1", "You challenge"))
    assert ('id="a-1s1"' in page, 'href="#a-1s1"' in page, text in page, "attempt -1" in said) == (
        True,
        True,
        False,
        False,
    )


@pytest.mark.parametrize("fate", ["too large", "gone"])
@shared_loop
async def test_a_page_does_without_a_diff(http, bus, monkeypatch, fate):
    stored = MemoryBlobs()
    entries = kernel_job(stored)
    if fate == "gone":
        del stored.stored[stored.add(diff("words")).digest]
    else:
        monkeypatch.setattr(records, "SHOWN_BYTES", len(diff("words")) - 1)
    await append(bus, "j1", entries, stored)
    page = (await http.get("/jobs/j1")).raise_for_status().text
    assert "The diff is too large to show, or no longer stored" in page
    assert "6 of 6 runs crashed" in page


def test_the_printed_address_lets_its_reader_in_and_nobody_else(tmp_path):
    with Kfcctl(tmp_path).started("dashboard", "--port", 0) as running, httpx.Client(trust_env=False) as browser:
        address = running.wait_for(lambda: running.out.strip(), "the address", 600)
        root, _, token = address.partition("?token=")
        answers = [browser.get(url, timeout=100) for url in (root, f"{root}?token=", address[:-1], address, root)]
    assert [answer.status_code for answer in answers] == [401, 401, 401, 200, 200]
    assert "HttpOnly" in answers[3].headers["set-cookie"] and token not in answers[3].headers["set-cookie"]


@pytest.mark.parametrize("token", ["sé:same"])
@shared_loop
async def test_all_but_the_health_check_needs_the_token(http, token, blobs):
    http.cookies.clear()
    console = blobs.add(CONSOLE).digest
    for path in ("/", "/jobs/abc1/events/1", f"/jobs/abc1/objects/{console}", f"/jobs/abc1/view/{console}/a.log"):
        for wrong in ("", "Bearer", "Bearer other", "Basic !", "Basic QQ", f"Digest {token}"):
            refused = await http.get(path, headers={"Authorization": wrong.encode()})
            assert (refused.status_code, refused.headers["www-authenticate"][:5]) == (401, "Basic")
        assert (await http.get(path, auth=("anyone", token), headers={"Host": "kfc.example"})).status_code == 200
        assert (await http.get(path, headers={"Authorization": f"Bearer {token}".encode()})).status_code == 200
    assert (await http.get("/healthz")).text == "ok\n"


@shared_loop
async def test_an_outage_is_named(http, server):
    server.kill()
    while (await http.get("/healthz")).status_code != 503:
        await asyncio.sleep(0.01)
    assert "the NATS server cannot be reached" in (await http.get("/")).text


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1", "fe80::1%eth0"])
def test_any_address_but_loopback_needs_a_token(address):
    with pytest.raises(BadInput, match="set KFC_DASHBOARD_TOKEN"):
        guard.check_exposure(address, "")
    guard.check_exposure(address, "token")


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BadInput, match="already in use; choose"):
        listen("127.0.0.1", taken.getsockname()[1], "")


@shared_loop
async def test_serving_leaves_the_logging_to_its_caller_and_keeps_the_token_out_of_it(http, token, caplog):
    with caplog.at_level(logging.DEBUG):
        (await http.get("/", params={"token": token})).raise_for_status()
    assert not [name for name in ("uvicorn", "uvicorn.access") if logging.getLogger(name).handlers]
    assert not [record for record in caplog.records if record.name.startswith("uvicorn")]


@shared_loop
async def test_a_search_shows_its_programs_and_its_reproducer(http, bus):
    world = Searching(running("quiet", "fragile crash <b>"), task=ONLY_SEARCH).settle()
    await append(bus, "found3", [Entry(each.address, each.event) for each in world.log.records], world.blobs)
    page = (await http.get("/jobs/found3")).raise_for_status().text
    card = page.partition('id="reproducer"')[2].partition("</section>")[0]
    assert all(text in card for text in ("2 of 4 runs gave the reported crash", "crash &lt;b&gt;", "step 1"))
    assert (await http.get(re.search(r'href="([^"]+reproducer\.c)"', card)[1])).text == "fragile crash <b>"
    assert ("The search for a reproducer" in page, 'id="more"' in page) == (True, False)
