"""Following a case's links to its fix's diff and to its discussion."""

import re
from urllib.parse import quote, unquote, urlsplit

from msgspec.structs import replace

from kfc_history.cases import Case, merge, same_commit
from kfc_scraper.mails import HEADER, SEPARATOR, Mail, read_mbox
from kfc_scraper.settings import GOOGLE_MIRROR, PUBLIC
from kfc_scraper.threads import discussed
from kfc_scraper.web import ChangedFormat, Web

MAINLINE = f"{PUBLIC['git']}/pub/scm/linux/kernel/git/torvalds/linux.git"

_VIEW = re.compile(r"(?:/(?:T|t|raw|t\.mbox\.gz))?/?$")
_WEB_PAGE = re.compile(
    r"(?<=\.git)/.*$"  # cgit, or a branch
    r"|/(?:log|commit|tree)/?\?.*$"  # cgit
    r"|/(?:tree|commits?)/[\w.-]+/?$"  # GitHub
    r"|/\+(?:log)?/.*$"  # Gitiles
)
# These name a mail by its id, but serve no mbox. syzbot sends its mails to lists that lore keeps too.
_MESSAGE_LINK_HOSTS = ("groups.google.com", "lkml.kernel.org", "patch.msgid.link", "msgid.link")


def repository_of(link: str) -> str:
    """Some records name a web page in place of its repository."""
    host, path = re.findall(r"((?:\w+://[^/]*)?)(.*)", link.strip())[0]
    return str(host + _WEB_PAGE.sub("", path)).rstrip("/")


def patch_link(repository: str, commit: str) -> str:
    """Only cgit gives a commit as a mail at this address. A fix from another host is looked for in the mainline."""
    cgit = repository_of(repository).replace(GOOGLE_MIRROR, PUBLIC["git"])
    return f"{MAINLINE if cgit.startswith('https://github.com/') else cgit}/patch/?id={quote(commit, safe='')}"


def message_id(link: str) -> str:
    return unquote(_VIEW.sub("", urlsplit(link).path, count=1).rpartition("/")[2]).strip("<>")


def thread_link(link: str) -> str | None:
    """None for a link that names no mail, such as one to a topic on Google Groups."""
    try:
        parts, identity = urlsplit(link), message_id(link)
    except ValueError:
        return None
    if "@" not in identity:
        return None
    if parts.hostname in _MESSAGE_LINK_HOSTS:
        return lore_thread(identity)
    archive = _VIEW.sub("", parts.path, count=1).rsplit("/", 2)[0]
    return f"{parts.scheme}://{parts.netloc}{archive}/all/{quote(identity, safe='@')}/t.mbox.gz"


def lore_thread(identity: str) -> str:
    return f"{PUBLIC['lore']}/all/{quote(identity, safe='@')}/t.mbox.gz"


async def mails_at(web: Web, link: str) -> list[Mail]:
    text = (await web.text(link)).lstrip()
    mails = list(read_mbox(text.split("\n"), lambda line, problem: None))
    if not (mails and (SEPARATOR.match(text) or HEADER.match(text))):
        raise ChangedFormat(web.resolve(link), "it is not an mbox")
    return mails


async def follow(web: Web, case: Case, link: str) -> Case:
    """The case, with what a `patch_link` or a `thread_link` adds to it."""
    if link.endswith(".mbox.gz"):
        # A history may hold links that have yet to be followed, to a host that has no mbox.
        return discussed(case, await mails_at(web, thread_link(link) or link))
    mails = await mails_at(web, link)
    patch = mails[0].patch
    if patch is None:
        return case
    if not same_commit(patch.commit, link.rpartition("=")[2]):
        raise ChangedFormat(web.resolve(link), "it is not the commit that was asked for")
    found = replace(case, fixes=(replace(patch, merged=True),), fixed_at=max(case.fixed_at, mails[0].date))
    return merge(case, found)
