"""Bugzilla's REST API."""

import base64
import re
from collections.abc import AsyncIterator
from functools import partial
from urllib.parse import urlencode

from pydantic import BaseModel

from kfc_crash.decoding import decode
from kfc_history.cases import Case, Comment, Fix
from kfc_schemas.errors import BadInput
from kfc_scraper.links import MAINLINE, patch_link
from kfc_scraper.syncing import Found, Item
from kfc_scraper.texts import crash_in, fix_of, iso_date, own_words, split_diff
from kfc_scraper.threads import COMMENT_CHARS
from kfc_scraper.web import MAX_BYTES, ChangedFormat, Web
from kfc_text.showing import clip

DEFAULT_QUERY = 'ALL "Call Trace"'
PAGE_SIZE = 100

_FIXED = ("CODE_FIX", "PATCH_ALREADY_AVAILABLE")
# A commit that a comment merely names is as often the cause as the cure.
_FIXING_COMMIT = re.compile(
    r"\b(?:fixed|resolved) (?:\w+ )?(?:by|in|with)\b[^\n]{0,160}?\b([0-9a-f]{12,40})\b", re.IGNORECASE
)


class _Bug(BaseModel):
    id: int
    summary: str
    status: str = ""
    resolution: str = ""
    creation_time: str = ""
    last_change_time: str = ""


class _Bugs(BaseModel):
    bugs: list[_Bug]


class _Comment(BaseModel):
    text: str
    creator: str = ""
    creation_time: str = ""


class _Thread(BaseModel):
    comments: list[_Comment]


class _Threads(BaseModel):
    bugs: dict[int, _Thread]


class _Attachment(BaseModel):
    content_type: str = ""
    summary: str = ""
    creation_time: str = ""
    is_patch: bool = False
    is_obsolete: bool = False
    data: str = ""

    @property
    def text(self) -> str:
        if self.is_obsolete or self.content_type.startswith(("image/", "video/", "audio/")):
            return ""
        try:
            return decode(base64.b64decode(self.data), MAX_BYTES)
        except (ValueError, BadInput):
            return ""


class _Attachments(BaseModel):
    bugs: dict[int, list[_Attachment]]


async def items(web: Web, query: str, since: str) -> AsyncIterator[Item]:
    seen: set[int] = set()
    search = {"quicksearch": query, "order": "bug_id", "limit": PAGE_SIZE}
    search |= {"last_change_time": since} if since else {}
    # A server may cut a page short of the limit, so only a page with nothing new is the last.
    while True:
        page = await web.json(f"/rest/bug?{urlencode(search | {'offset': len(seen)})}", _Bugs)
        bugs = [bug for bug in page.bugs if bug.id not in seen]
        if not bugs:
            return
        for bug in bugs:
            seen.add(bug.id)
            mark = f"{bug.last_change_time} {bug.status} {bug.resolution}"
            yield Item(f"bug {bug.id}", mark, partial(_read, web, bug), iso_date(bug.last_change_time))


async def _read(web: Web, bug: _Bug) -> Found:
    link = f"/rest/bug/{bug.id}/comment"
    thread = (await web.json(link, _Threads)).bugs.get(bug.id)
    if thread is None:
        raise ChangedFormat(web.resolve(link), "the bug is not in the answer")
    attachments = (await web.json(f"/rest/bug/{bug.id}/attachment", _Attachments)).bugs.get(bug.id, [])
    texts = [*(each.text for each in thread.comments), *(each.text for each in attachments if not each.is_patch)]
    crash = next(filter(None, map(crash_in, texts)), None)
    if crash is None:
        return Found([])
    fixes = _fixes(bug, thread.comments, attachments)
    dates = [bug.last_change_time, *(each.creation_time for each in thread.comments)]
    case = Case(
        id=f"bugzilla-{bug.id}",
        title=crash[0],
        report=crash[1],
        source="bugzilla",
        url=f"{web.base}/show_bug.cgi?id={bug.id}",
        reported_at=iso_date(bug.creation_time),
        # When the fix became known is not recorded. A cut-off is safe with the latest day that it can have been.
        fixed_at=max(map(iso_date, dates)) if fixes else "",
        fixes=tuple(fixes),
        discussion=tuple(
            Comment(text=clip(words, COMMENT_CHARS), author=each.creator, date=iso_date(each.creation_time))
            for each in thread.comments
            if (words := own_words(re.sub(r"(?m)^\(In reply to .*\)$", "", each.text)))
        ),
    )
    return Found([case], [patch_link(MAINLINE, fix.commit) for fix in fixes if fix.commit])


def _fixes(bug: _Bug, comments: list[_Comment], attachments: list[_Attachment]) -> list[Fix]:
    named = [commit.lower() for each in comments for commit in _FIXING_COMMIT.findall(own_words(each.text))]
    fixes = [Fix(commit=commit, merged=True) for commit in named[-1:] if bug.resolution in _FIXED]
    for attachment in attachments:
        if attachment.is_patch and (diff := split_diff(attachment.text)[1]):
            fixes.append(fix_of(diff, subject=attachment.summary, merged=False))
    return fixes
