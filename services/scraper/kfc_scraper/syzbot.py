"""syzbot's JSON API."""

import hashlib
import html
import re
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from kfc_history.cases import Case, Fix
from kfc_scraper.links import MAINLINE, patch_link, thread_link
from kfc_scraper.syncing import Found, Item
from kfc_scraper.texts import iso_date
from kfc_scraper.web import ChangedFormat, Web

_Link = Annotated[str, AfterValidator(html.unescape)]
_T = TypeVar("_T")
_Slice = Annotated[list[_T], BeforeValidator(lambda value: [] if value is None else value)]
"""Go writes an empty one as null."""
_BUG_KEY = re.compile(r"/bug\?(?:[^#]*&)?((?:extid|id)=[\w-]+)")


class _Json(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))


class Commit(_Json):
    title: str
    hash: str = ""
    link: _Link = ""
    repo: str = ""
    date: str | None = None


class Crash(_Json):
    title: str
    crash_report_link: _Link = ""
    kernel_config: _Link = ""
    c_reproducer: _Link = ""
    syz_reproducer: _Link = ""
    kernel_source_git: _Link = ""
    kernel_source_commit: str = ""
    architecture: str = ""
    """Of the programs. The dashboard leaves it out; kBench's records have it."""


class Bug(_Json):
    version: Literal[1]
    id: str = Field(min_length=1)
    title: str
    first_crash: str | None = None
    fix_time: str | None = None
    fix_commits: _Slice[Commit] = []
    cause_commit: Commit | None = None
    discussions: _Slice[_Link] = []
    crashes: _Slice[Crash] = []


class Listed(_Json):
    title: str
    link: _Link
    fix_commits: _Slice[Commit] = []


class _List(_Json):
    version: Literal[1]
    bugs: _Slice[Listed] = Field(alias="Bugs")


def bug_key(link: str) -> str | None:
    """`extid=...` or `id=...`, if the link is to a bug's page."""
    key = _BUG_KEY.search(link)
    return key[1] if key else None


async def listed(web: Web, path: str) -> list[Listed]:
    return (await web.json(f"/{path}?json=1", _List)).bugs


async def bug_at(web: Web, link: str) -> Bug:
    if (key := bug_key(link)) is None:
        raise ChangedFormat(web.base, f"{link} is not a link to a bug")
    return await web.json(f"/bug?{key}&json=1", Bug)


async def items(web: Web, namespace: str, title_part: str, _since: str) -> AsyncIterator[Item]:
    """Fixed bugs first, as they teach the most. The lists carry no dates."""
    for path in (f"{namespace}/fixed", namespace):
        for entry in await listed(web, path):
            if title_part.casefold() in entry.title.casefold():
                state = [path, entry.title, *(f"{fix.hash} {fix.title}" for fix in entry.fix_commits)]
                mark = hashlib.sha256(repr(state).encode()).hexdigest()[:16]
                yield Item(entry.link, mark, partial(_read, web, entry.link))


async def _read(web: Web, link: str) -> Found:
    bug = await bug_at(web, link)
    crashes = [crash for crash in bug.crashes if crash.crash_report_link]
    crash = max(crashes, key=lambda crash: bool(crash.c_reproducer or crash.syz_reproducer), default=None)
    if crash is None or not (report := await web.text(crash.crash_report_link)).strip():
        return Found([])
    key = bug_key(link) or ""
    case = Case(
        id=bug.id,
        report=report,
        title=bug.title,
        source="syzbot",
        url=f"{web.base}/bug?{key}",
        aliases=(key.removeprefix("extid="),) if key.startswith("extid=") else (),
        reported_at=iso_date(bug.first_crash or ""),
        fixed_at=max(iso_date(date or "") for date in (bug.fix_time, *(fix.date for fix in bug.fix_commits))),
        fixes=tuple(Fix(commit=fix.hash, subject=fix.title, merged=bool(fix.hash) or None) for fix in bug.fix_commits),
    )
    diffs = [
        patch_link(fix.link if "/commit/?" in fix.link else fix.repo or MAINLINE, fix.hash)
        for fix in bug.fix_commits
        if fix.hash
    ]
    return Found([case], [*diffs, *filter(None, map(thread_link, bug.discussions))])
