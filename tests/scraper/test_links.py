import pytest

from kfc_scraper.links import MAINLINE, patch_link, repository_of, thread_link
from kfc_scraper.settings import ScraperSettings
from kfc_scraper.web import GIT_REFS, ForeignLink, Web

LORE = "https://lore.kernel.org/all/671b.GAE@google.com/t.mbox.gz"
THREADS = {
    "https://groups.google.com/d/msgid/syzkaller-bugs/671b.GAE@google.com": LORE,
    "https://groups.google.com/d/msgid/syzkaller-lts-bugs/671b.GAE%40google.com?utm_source=footer": LORE,
    "https://lkml.kernel.org/r/671b.GAE@google.com": LORE,
    "https://lore.kernel.org/netdev/671b.GAE@google.com/T/#u": LORE,
    "https://inbox.example.org/mail/list/a@b/": "https://inbox.example.org/mail/all/a@b/t.mbox.gz",
    "https://groups.google.com/d/msg/syzkaller-bugs/AbCdEf/GhIjKl": None,
    "http://[": None,
}


@pytest.mark.parametrize(("link", "thread"), THREADS.items())
def test_a_link_to_a_mail_becomes_one_to_its_thread(link, thread):
    assert thread_link(link) == thread


KMSAN = "https://github.com/google/kmsan"
NEXT = "https://kernel.googlesource.com/pub/scm/linux/kernel/git/next/linux-next"
PAGES = {
    f"{MAINLINE}/log/?id=abc123": MAINLINE,
    f"{KMSAN}/commits/abc123": KMSAN,
    f"{KMSAN}/tree/usb-fuzzer": KMSAN,
    f"{KMSAN}.git/master": f"{KMSAN}.git",
    f"{NEXT}/+log/abc123": NEXT,
    f"{NEXT}.git/+/abc123^!": f"{NEXT}.git",
    "https://example.git/linux/": "https://example.git/linux",
    "linux-next": "linux-next",
    "": "",
}


@pytest.mark.parametrize(("page", "repository"), PAGES.items())
def test_a_web_page_stands_for_its_repository(page, repository):
    assert repository_of(page) == repository


@pytest.mark.parametrize("repository", [NEXT, KMSAN])
def test_a_diff_is_asked_of_cgit(repository):
    assert patch_link(repository, "abc").startswith("https://git.kernel.org/pub/scm/linux/kernel/git/")


TREES = {
    f"{KMSAN}.git": True,
    "https://github.com/google/kasan": True,
    NEXT: True,
    f"{KMSAN}-fork": False,
    f"{KMSAN}/../../someone/else": False,
    f"{NEXT}/%2e%2e/other": False,
    "https://github.com/someone/linux": False,
    "http://github.com/google/kasan": False,
}


@pytest.mark.parametrize(("tree", "is_allowed"), TREES.items())
async def test_syzbots_trees_on_other_hosts_are_allowed_and_no_more(site, monkeypatch, tree, is_allowed):
    for name in site.env:
        monkeypatch.delenv(name)
    async with Web(ScraperSettings.load(), "syzbot") as web:
        if is_allowed:
            assert web.resolve(tree + GIT_REFS) == tree + GIT_REFS
        else:
            with pytest.raises(ForeignLink):
                web.resolve(tree + GIT_REFS)


async def test_whoever_reads_a_mirror_is_not_led_to_those_hosts(site):
    async with Web(ScraperSettings.load(), "syzbot") as web:
        assert web.resolve(NEXT) == f"{site.url}/pub/scm/linux/kernel/git/next/linux-next"
        with pytest.raises(ForeignLink):
            web.resolve(KMSAN + GIT_REFS)
