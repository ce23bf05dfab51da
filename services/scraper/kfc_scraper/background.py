"""What syzbot and the mailing lists know of a bug besides its crash. A job can do without any of it."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from kfc_bus.service import blob_of
from kfc_crash.injections import injected_fault
from kfc_schemas.background import Background, Cause, Message
from kfc_schemas.errors import KfcError
from kfc_schemas.values import Blob
from kfc_scraper.links import lore_thread, mails_at, thread_link
from kfc_scraper.mails import Mail
from kfc_scraper.reproduction import Reproduction
from kfc_scraper.syzbot import Bug
from kfc_scraper.syzbot_mail import announcement_in, cause_in
from kfc_scraper.texts import iso_date, split_diff
from kfc_scraper.web import Web
from kfc_text.showing import clip, one_line

SECONDS = 60
"""For each document. A site that is slow or busy must not hold up the job."""
MAX_THREADS = 3
MAX_MESSAGES = 24
MESSAGE_CHARS = 4000

_TEST_RESULT = re.compile(r"^syzbot (?:has tested|tried to test) the proposed patch.*(?:\n.+){0,2}", re.M)

T = TypeVar("T")
Tell = Callable[[str], None]


@dataclass(frozen=True)
class Findings:
    background: Background | None
    contents: dict[Blob, bytes]
    """For the object store."""


async def if_possible(what: str, fetch: Awaitable[T], tell: Tell) -> T | None:
    try:
        async with asyncio.timeout(SECONDS):
            return await fetch
    except (KfcError, TimeoutError) as error:
        tell(f"Going on without {what}: {str(error) or f'no answer in {SECONDS} s'}")
        return None


async def gather(
    web: Web, bug: Bug | None, at_hand: Sequence[Mail], crash: Reproduction, report: str, tell: Tell
) -> Findings:
    """`at_hand` are the mails that the user gave."""
    mails = list(at_hand)
    for link in _threads(bug, at_hand):
        mails += await if_possible("the discussion", mails_at(web, link), tell) or ()
    log = report
    if not injected_fault(report) and (link := crash.console_link or _console_link(crash, mails)):
        log = await if_possible("the console log", web.text(link), tell) or ""
    return findings(bug, mails, log)


def findings(bug: Bug | None, mails: Sequence[Mail], log: str) -> Findings:
    contents: dict[Blob, bytes] = {}

    def kept(text: str) -> Blob:
        data = text.encode(errors="backslashreplace")
        contents[blob := blob_of(data)] = data
        return blob

    distinct = {mail.id or mail: mail for mail in mails}.values()
    said = [(mail, text) for mail in sorted(distinct, key=lambda mail: mail.date) if (text := _gist(mail))]
    # A thread's start has the analysis, and its end the outcome.
    del said[MAX_MESSAGES // 2 : -MAX_MESSAGES // 2]
    fault = injected_fault(log)
    background = Background(
        cause=_cause(bug, mails),
        injection=kept(fault) if fault else None,
        discussion=tuple(Message(text=kept(text), author=_name(mail), date=mail.date) for mail, text in said),
    )
    return Findings(None if background == Background() else background, contents)


def _threads(bug: Bug | None, at_hand: Iterable[Mail]) -> list[str]:
    listed = filter(None, map(thread_link, bug.discussions if bug else ()))
    own = (lore_thread(mail.id) for mail in at_hand if "@" in mail.id and announcement_in(mail.body))
    return (list(dict.fromkeys(listed)) or list(own)[:1])[:MAX_THREADS]


def _console_link(crash: Reproduction, mails: Iterable[Mail]) -> str:
    """The dashboard's JSON has no such link, but the mail that announced the crash does."""
    announcements = filter(None, (announcement_in(mail.body) for mail in mails))
    same = (each for each in announcements if crash.commit.startswith(each.link("head commit") or "none"))
    return next((each.console_link for each in same if each.console_link), "")


def _cause(bug: Bug | None, mails: Iterable[Mail]) -> Cause | None:
    """The dashboard has the last word. Only a mail is sure to have the commit's date."""
    newest_first = sorted(mails, key=lambda mail: mail.date, reverse=True)
    mailed = list(filter(None, (cause_in(mail.body) for mail in newest_first)))
    if not (bug and (listed := bug.cause_commit) and re.fullmatch("[0-9a-f]{40}", listed.hash)):
        return next(iter(mailed), None)
    cause = Cause(commit=listed.hash, subject=one_line(listed.title), date=iso_date(listed.date or ""))
    return next((replace(cause, date=each.date) for each in mailed if each.commit == cause.commit), cause)


def _gist(mail: Mail) -> str:
    """Of syzbot's own mails, only what came of testing a patch is news."""
    if mail.syzbot_id:
        return clip(found[0], MESSAGE_CHARS) if (found := _TEST_RESULT.search(mail.body)) else ""
    if announcement_in(mail.words):
        return ""
    subject = "" if mail.is_reply else f"Subject: {mail.subject}"
    return clip("\n\n".join(filter(None, (subject, mail.words, split_diff(mail.body)[1]))).strip(), MESSAGE_CHARS)


def _name(mail: Mail) -> str:
    """A model has no use for an address."""
    return one_line(mail.author.partition("<")[0].strip(' "') or mail.author.strip("<").partition("@")[0], 60)
