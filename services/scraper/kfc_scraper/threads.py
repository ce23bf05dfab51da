"""From mails to cases: a report, with the patches and the talk that answer it."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from kfc_history.cases import Case, Comment, Fix, merge
from kfc_scraper.mails import Mail
from kfc_scraper.syzbot_mail import announcement_in
from kfc_scraper.texts import crash_in, syzbot_ids
from kfc_text.showing import clip

COMMENT_CHARS = 8000

_DECLARED_FIX = re.compile(r"^#syz fix:\s+(\S.*)", re.M)


def cases_in(mails: Iterable[Mail], source: str) -> list[Case]:
    reports: dict[str, Case] = {}
    members: dict[str, list[Mail]] = {}
    case_of_mail: dict[str, str] = {}
    # Reports first and parents before replies, whatever the order of the file.
    for mail in sorted(mails, key=lambda mail: (not mail.syzbot_id, len(mail.ancestors), mail.date)):
        named = (each for each in syzbot_ids((mail.syzbot_id and mail.author) or mail.words) if each in reports)
        answered = (case_of_mail[parent] for parent in reversed(mail.ancestors) if parent in case_of_mail)
        case_id = next(answered, None) if mail.is_reply else None
        case_id = case_id or next(named, None)
        if case_id is None and (report := _report(mail, source)):
            case_id = reports.setdefault(report.id, report).id
        if case_id := case_id or next(answered, None):
            members.setdefault(case_id, []).append(mail)
            case_of_mail[mail.id] = case_id
    return [discussed(report, members[report.id]) for report in reports.values()]


def discussed(case: Case, mails: Sequence[Mail]) -> Case:
    """Add the patches and the words of everyone but syzbot."""
    fixes: list[Fix] = []
    comments = []
    fixed_at = case.fixed_at
    for mail in sorted((mail for mail in mails if not mail.syzbot_id), key=lambda mail: mail.date):
        words = mail.words
        found = [Fix(subject=subject.strip()) for subject in _DECLARED_FIX.findall(words)]
        if patch := mail.patch:
            # A posted version must not replace the commit that it became.
            found += [] if any(fix.merged and fix.subject == patch.subject for fix in case.fixes) else [patch]
        elif words.strip():
            comments.append(Comment(text=clip(words, COMMENT_CHARS), author=mail.author, date=mail.date))
        if found:
            fixes += found
            fixed_at = max(fixed_at, mail.date)
    return merge(case, replace(case, fixes=tuple(fixes), discussion=tuple(comments), fixed_at=fixed_at))


def _report(mail: Mail, source: str) -> Case | None:
    if (announced := announcement_in(mail.body)) and announced.crash:
        return Case(
            id=announced.extid,
            report=announced.crash,
            title=mail.topic,
            source=source,
            url=announced.link("dashboard link"),
            reported_at=mail.date,
        )
    crash = None if mail.syzbot_id else crash_in(mail.words)
    if crash is None:
        return None
    title, report = crash
    identity = mail.commit or mail.id or hashlib.sha256(f"{mail.author}{mail.date}{report}".encode()).hexdigest()[:20]
    aliases = syzbot_ids(mail.words)
    return Case(id=identity, report=report, title=title, source=source, aliases=aliases, reported_at=mail.date)
