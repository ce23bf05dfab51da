"""Finding the patch that a mail or a thread posts: the last version of a series, without the replies."""

import email
import email.policy
import re
from dataclasses import dataclass, field
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from email.message import Message

from kfc_text.showing import listed, one_line
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.mending.unified import HEADER

_START = re.compile(rb"^(?=From \S+ +\w{3} \w{3} [ \d]?\d )", re.MULTILINE)
_HEADERS = re.compile(rb"(?:From .*\n)?(?:[\w-]+:.*\n(?:[ \t].*\n)*)+\r?\n")
_MAIL_HEADER = re.compile(rb"^(?:subject|content-transfer-encoding|content-type):", re.MULTILINE | re.IGNORECASE)
_FROM_GIT = re.compile(rb"From [0-9a-f]{40,64} Mon Sep 17 00:00:00 2001")
_REPLY = re.compile(r"\s*(?:\[[^\]]*\]\s*)*(?:re|aw|sv|回复|答复)\s*[:\N{FULLWIDTH COLON}]", re.IGNORECASE)
_TAGS = re.compile(r"\s*(?:\[[^\]]*\]\s*)*")
_VERSION = re.compile(r"(?:\b|(?<=patch)|(?<=rfc))v(\d{1,4})\b", re.IGNORECASE)
_PART = re.compile(r"\b(\d{1,4})/(\d{1,4})\b")
_MAX_LISTED = 8


@dataclass(frozen=True)
class _Mail:
    subject: str
    body: bytes
    is_from_git: bool
    """Written by `git format-patch`, and so in the file because the user put it there."""
    whole: bytes = field(compare=False)

    @property
    def is_reply(self) -> bool:
        return bool(_REPLY.match(self.subject))

    @property
    def title(self) -> str:
        return _TAGS.sub("", self.subject, count=1)

    @property
    def version(self) -> tuple[bool, int]:
        """Any patch comes after the requests for comments, whose versions are counted apart."""
        number = _VERSION.search(self._tags)
        return "RFC" not in self._tags.upper(), int(number[1]) if number else 1

    @property
    def part(self) -> tuple[int, int]:
        found = _PART.search(self._tags)
        return (int(found[1]), int(found[2])) if found else (1, 1)

    @property
    def _tags(self) -> str:
        return " ".join(re.findall(r"\[[^\]]*\]", self.subject) if self.is_reply else _TAGS.findall(self.subject)[:1])


def posted(text: bytes, actions: list[str]) -> bytes:
    """Text that is no mail comes back as it is."""
    mails = _posts(text, actions)
    return b"#\n".join(mail.body for mail in mails) if mails else text


def first_posted(text: bytes) -> bytes:
    """The mail, with its headers, whose patch comes first."""
    return next((mail.whole for mail in _posts(text, [])), text)


def _posts(text: bytes, actions: list[str]) -> list[_Mail]:
    pieces = [piece for piece in _START.split(text) if piece.strip()]
    if not any(map(_is_mail, pieces)):
        return []
    mails = list(map(_read, pieces))
    with_diff = list(dict.fromkeys(mail for mail in mails if HEADER.search(mail.body)))
    # A cover letter may show what has changed since the last version.
    with_diff = [mail for mail in with_diff if mail.part[0]] or with_diff
    if not with_diff:
        if len(mails) > 1:
            raise PatchDoesNotApply(f"it is not a patch: none of its mails posts a diff ({_listed(mails)})")
        return mails
    chosen = _chosen(
        with_diff, is_thread=len(mails) > 1 and any(mail.is_reply or not mail.is_from_git for mail in mails)
    )
    if len(chosen) < len(with_diff):
        actions.append(f"took {_listed(chosen)}, and left out {_listed([m for m in with_diff if m not in chosen])}")
    return chosen


def _chosen(mails: list[_Mail], *, is_thread: bool) -> list[_Mail]:
    def unclear(why: str) -> PatchDoesNotApply:
        return PatchDoesNotApply(f"{why}; give only the mails to judge. These have a diff: {_listed(mails)}")

    posts = [mail for mail in mails if not mail.is_reply]
    if not is_thread and len({mail.title for mail in mails}) == len(mails):
        if len({mail.version for mail in mails}) > 1:
            raise unclear("the patches have different versions and different titles")
        is_one_series = len({mail.part[1] for mail in mails}) == 1 and len({m.part for m in mails}) == len(mails)
        return sorted(mails, key=lambda mail: mail.part) if is_one_series else mails
    if not posts:
        if len(mails) > 1:
            raise unclear("the thread has diffs only in replies")
        return mails
    last = max(mail.version for mail in posts)
    if any(mail.is_reply and mail.version[1] > max(post.version[1] for post in posts) for mail in mails):
        raise unclear("a reply is to a later version than any that the thread holds")
    # A part that is sent again replaces the first.
    series = list({(mail.part, mail.title): mail for mail in posts if mail.version == last}.values())
    series.sort(key=lambda mail: mail.part)
    total = series[0].part[1]
    if len(series) > len({mail.part[0] for mail in series}) or any(mail.part[1] != total for mail in series):
        raise unclear("the thread holds several patches that are not one series")
    if len(series) < total:
        raise unclear(f"the thread holds only {len(series)} of the {total} patches of its last version")
    return series


def _listed(mails: list[_Mail]) -> str:
    return listed([f'"{one_line(mail.subject, 80)}"' for mail in mails], _MAX_LISTED)


def _is_mail(piece: bytes) -> bool:
    headers = _HEADERS.match(piece)
    return headers is not None and _MAIL_HEADER.search(headers[0]) is not None


def _read(piece: bytes) -> _Mail:
    if not _is_mail(piece):
        return _Mail("", piece, is_from_git=True, whole=piece)
    message = email.message_from_bytes(piece, policy=email.policy.compat32)
    subject = str(message.get("Subject", ""))
    try:
        subject = str(make_header(decode_header(subject)))
    except (HeaderParseError, LookupError, UnicodeError):
        subject = subject.strip()
    parts = [part for part in message.walk() if part.get_content_type() != "text/html"]
    # A patch is often both in the text and attached.
    bodies = {_diff_in(body): body for body in map(_body, parts) if body}
    return _Mail(" ".join(subject.split()), b"#\n".join(bodies.values()), bool(_FROM_GIT.match(piece)), piece)


def _diff_in(body: bytes) -> bytes:
    start = HEADER.search(body)
    return b"".join(body[start.start() if start else 0 :].split(b"\n-- ")[0].split())


def _body(part: Message) -> bytes:
    body = part.get_payload(decode=True)
    if not isinstance(body, bytes) or not body:
        return b""
    if re.search(rb"(?m)^(?:\+\+\+ |@@ -\d).*\r$", body):
        body = body.replace(b"\r\n", b"\n")
    if str(part.get_param("format", "")).lower() == "flowed":
        # Such a mailer puts one more space before each line that starts with one.
        body = re.sub(rb"(?m)^ ", b"", body)
    return body if body.endswith(b"\n") else body + b"\n"
