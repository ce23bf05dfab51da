"""Jobs that come from syzbot, on a real NATS server and with a real git fetch from the stand-in."""

import asyncio
from pathlib import Path

import pytest

from kfc import Kernel
from kfc.inputs import is_syzbot_bug
from kfc.progress import reporting_to
from kfc.syzbot_bug import fetch
from kfc.wiring import SERVICES
from kfc_bus.connection import connect
from kfc_bus.service import Outlet
from kfc_schemas.address import SUBMISSION
from kfc_schemas.errors import BadInput
from kfc_scraper.service import Watcher
from kfc_scraper.settings import ScraperSettings
from kfc_scraper.web import SourceError, Web
from tests.crash.logs import injection
from tests.scraper import samples
from tests.scraper.site import CHALLENGE, CONFIG, REPRO, Site, Status
from tests.support.kfcctl import Kfcctl
from tests.support.listing import list_jobs
from tests.support.nats_server import NatsServer

TREE = "/pub/scm/linux/kernel/git/torvalds/linux.git"
THREAD = "/all/report@example.org/t.mbox.gz"
DAY = 86_400


@pytest.fixture
def crash(site, git, tmp_path):
    site.folder = tmp_path / "served"
    git("clone", "-q", "--bare", ".", f"{site.folder}{TREE}")
    git("-C", f"{site.folder}{TREE}", "update-server-info")
    site.pages |= {"/x/.config": CONFIG, "/x/repro.c": REPRO, "/arm": "CONFIG_ARM64=y\n", "/s390": "CONFIG_S390=y\n"}
    commit = git("rev-parse", "HEAD").strip()
    return {"kernel-source-git": f"https://git.kernel.org{TREE}/log/?id={commit}", "kernel-source-commit": commit}


@pytest.fixture
def known(site, crash):
    """The fields of a bug that has been bisected and discussed. Its console log shows an injected fault."""
    console = "console output: https://syzkaller.appspot.com/x/log.txt?x=1\n"
    announcement = samples.syzbot_mail(commit=crash["kernel-source-commit"][:12], preamble=console)
    site.pages |= {THREAD: announcement + samples.REPLY, "/x/log.txt": injection("foo_open") + samples.report()}
    return {
        "cause-commit": {"title": "foo: put early", "hash": samples.CAUSE},
        "discussions": ["https://groups.google.com/d/msgid/syzkaller-bugs/report@example.org"],
    }


async def background_of(nats, home):
    async with connect(nats.url) as bus:
        (job,) = await list_jobs(bus.log, home.state / "jobs.json")
        found = (await bus.log.at(job.job, SUBMISSION)).event.target.background
        texts = [(await bus.blobs.get(message.text)).decode() for message in found.discussion]
        return found.cause.commit, b" foo_open+" in await bus.blobs.get(found.injection), texts


@pytest.fixture
def nats(tmp_path):
    with NatsServer(tmp_path / "store") as server:
        yield server


async def test_each_bug_is_submitted_once_within_the_budget_across_replicas_and_restarts(site, crash, nats, home):
    site.add_bug("no_repro", crash=crash | {"c-reproducer": ""})
    site.add_bug("on_s390", crash=crash | {"kernel-config": "/s390"})
    for name in ("unwanted", "a", "b", "c"):
        site.add_bug(name, crash=crash)
    settings = ScraperSettings.load(scraper_daily_jobs=2, scraper_filter="in (?!unwanted)")

    async def poll(day):
        async with connect(nats.url) as bus, Web(settings, "syzbot") as web:
            await Watcher(settings, home, Outlet(bus.log, bus.blobs), lambda: day * DAY).poll(web)
            return [job.title.split()[-1] for job in await list_jobs(bus.log, home.state / "jobs.json")]

    await asyncio.gather(poll(1), poll(1))
    assert await poll(1) == ["a", "b"]
    assert await poll(2) == ["a", "b", "c"]
    assert await poll(3) == ["a", "b", "c"]


async def test_the_watchers_job_has_what_syzbot_knows(site, crash, known, nats, home):
    site.add_bug("foo", crash=crash, **known)
    settings = ScraperSettings.load()
    async with connect(nats.url) as bus, Web(settings, "syzbot") as web:
        await Watcher(settings, home, Outlet(bus.log, bus.blobs)).poll(web)
    assert await background_of(nats, home) == (samples.CAUSE, True, [samples.OPINION])


@pytest.mark.timeout(300)
def test_the_served_scraper_outlasts_a_challenge_and_submits(site, crash, nats, home):
    site.add_bug("foo", crash=crash)
    site.pages["/upstream"] = [CHALLENGE, site.pages["/upstream"]]
    kfcctl = Kfcctl(home.state, KFC_NATS_URL=nats.url, KFC_SCRAPER_POLL_SECONDS=0.2)
    with kfcctl.started("serve", "scraper") as scraper:
        scraper.wait_for(lambda: '"submitted"' in scraper.err, "a submission", 200)
        scraper.process.terminate()
        assert scraper.finish().status == 0
    assert "challenge page" in scraper.err
    (submitted,) = kfcctl.events("last")
    assert submitted["source"]["commit"] == crash["kernel-source-commit"]
    assert submitted["target"]["repro"]["size"] == len(REPRO)
    assert "scraper" not in SERVICES


def test_fix_takes_the_url_of_a_bug(site, crash, known, nats, home):
    site.add_bug("foo", crash=crash, **known)
    kfcctl = Kfcctl(home.state, KFC_NATS_URL=nats.url, KFC_SYZBOT_URL="")
    (submitted,) = kfcctl.events(kfcctl.ok("fix", f"{site.url}/bug?extid=foo", "--detach").out.strip())
    assert (submitted["title"], submitted["source"]["origin"]) == (samples.title("foo"), site.url + TREE)
    assert [submitted["target"][name]["size"] for name in ("config", "repro")] == [len(CONFIG), len(REPRO)]
    assert (submitted["reporter"]["url"], submitted["reporter"]["address"]) == (f"{site.url}/bug?extid=foo", "")
    assert asyncio.run(background_of(nats, home)) == (samples.CAUSE, True, [samples.OPINION])


def fetched(mail, tree="bug.eml", commit=None, **given):
    Path("bug.eml").write_text(mail)
    return asyncio.run(fetch(tree, Kernel(**given), commit))


def filled(mail, **given):
    bug = fetched(mail, **given)
    files = {name: getattr(bug.kernel, name) for name in ("config", "repro", "report")}
    texts = {name: file.decode() if isinstance(file, bytes) else file for name, file in files.items()}
    return {"tree": bug.tree, "commit": bug.commit, **texts}


def test_fix_takes_a_mail_a_thread_or_a_pasted_text(site, crash):
    expected = {"config": CONFIG, "repro": REPRO, "report": samples.report(), "commit": "1234567890ab"}
    for text in (samples.syzbot_mail(), samples.THREAD, samples.syzbot_mail().partition("\n\n")[2]):
        assert filled(text) == {"tree": site.url + TREE, **expected}


def test_a_tree_with_a_name_of_its_own_is_looked_up(site, crash):
    site.add_bug(samples.EXTID, crash=crash)
    assert filled(samples.syzbot_mail(tree="odd", commit=crash["kernel-source-commit"][:12]))["tree"] == site.url + TREE


def test_a_mails_short_commit_is_completed_by_the_dashboard(site, crash):
    site.add_bug(samples.EXTID, crash=crash)
    commit = crash["kernel-source-commit"]
    assert filled(samples.syzbot_mail(commit=commit[:12]))["commit"] == commit
    site.pages[f"/bug?extid={samples.EXTID}&json=1"] = CHALLENGE
    assert filled(samples.syzbot_mail(commit=commit[:12]))["commit"] == commit[:12]
    with pytest.raises(SourceError, match="challenge"):
        filled(samples.syzbot_mail(tree="odd", commit=commit[:12]))


def test_a_mail_leads_to_its_own_thread_and_can_do_without_it(site, crash, known):
    mail = samples.syzbot_mail(
        commit=crash["kernel-source-commit"][:12], preamble=f"The issue was bisected to:\n\n{samples.BISECTED}"
    )
    findings, notes = fetched(mail).findings, []
    assert samples.OPINION.encode() in findings.contents.values() and findings.background.injection
    site.pages[THREAD] = CHALLENGE
    with reporting_to(notes.append):
        background = fetched(mail).findings.background
    assert (background.cause.commit, background.discussion) == (samples.CAUSE, ())
    assert "Going on without the discussion" in "".join(notes)


def test_an_i386_crash_is_taken_and_its_program_marked(crash):
    assert filled(samples.syzbot_mail(preamble="userspace arch: i386\n"))["repro"] == f"// gcc -m32\n{REPRO}"


def test_a_config_of_the_users_goes_with_a_crash_on_x86(site, crash):
    site.add_bug("foo", crash=crash)
    crashes = site.pages["/bug?extid=foo&json=1"]["crashes"]
    crashes.insert(0, crashes[0] | {"kernel-config": "/arm", "c-reproducer": "/for-arm"})
    params = filled("", tree=f"{site.url}/bug?extid=foo", config="mine")
    assert (params["config"], params["repro"]) == ("mine", REPRO)


def test_a_crash_on_arm64_is_taken_if_x86_has_no_reproducer(site, crash):
    site.add_bug("foo", crash=crash | {"kernel-config": "/arm"})
    crashes = site.pages["/bug?extid=foo&json=1"]["crashes"]
    crashes.insert(0, crashes[0] | {"kernel-config": "/x/.config", "c-reproducer": ""})
    params = filled("", tree=f"{site.url}/bug?extid=foo")
    assert (params["config"], params["repro"]) == (site.pages["/arm"], REPRO)


def test_a_revoked_reproducer_is_not_used(crash):
    assert filled(samples.syzbot_mail(repro_prefix="[OBSOLETE] "))["repro"] is None


def test_what_the_user_gives_is_not_fetched(site):
    given = {"config": "c", "repro": "r", "commit": "HEAD"}
    assert filled(samples.syzbot_mail(), clone="linux", **given) == {
        **given,
        "tree": "linux",
        "report": samples.report(),
    }
    assert not is_syzbot_bug(".")
    assert site.requests == []


def test_a_mail_cannot_send_us_to_another_host(site, crash):
    with Site() as other:
        site.pages["/moved.git/info/refs"] = Status(302, headers={"Location": f"{other.url}/linux.git/info/refs"})
        for fields in ({"site": other.url}, {"tree": f"{other.url}/linux.git"}, {"tree": f"{site.url}/moved.git"}):
            with pytest.raises(BadInput, match="not on a configured host"):
                filled(samples.syzbot_mail(**fields))
        assert other.requests == []


def test_refusals(site, crash):
    with pytest.raises(BadInput, match="neither a folder nor a mail"):
        filled(samples.REPLY)
    with pytest.raises(BadInput, match="--config is missing"):
        Kernel().read()
    with pytest.raises(BadInput, match="not found"):
        filled("", tree=f"{site.url}/bug?extid=unknown")
    site.pages["/x/.config"] = site.pages["/s390"]
    with pytest.raises(BadInput, match="on s390"):
        filled(samples.syzbot_mail())
