"""Reading mails and mboxes."""

import email
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from email.message import Message

from kfc_crash.decoding import TooLarge, decode, tidy
from kfc_crash.documents import unflowed
from kfc_history.cases import Fix
from kfc_schemas.errors import BadInput
from kfc_schemas.sizes import MAX_MAIL_BYTES, in_units
from kfc_scraper.texts import fix_of, iso_date, own_words, split_diff, syzbot_ids
from kfc_text.showing import readable

OnProblem = Callable[[int, str], None]
"""Is told the line and the fault of a record that is left out."""

SEPARATOR = re.compile(r"From (\S+) +\w{3},? (?:\w{3} +\d{1,2}|\d{1,2} \w{3} \d{4}) \d\d:\d\d")
HEADER = re.compile(
    r"(?:From|To|Date|Subject|Message-ID|MIME-Version|Received|Return-Path|Delivered-To|Content-Type|X-[\w-]+):", re.I
)

_TEXT_FILE = re.compile(r"\.(?:patch|diff|txt|log)(?:\.gz)?$|^dmesg", re.I)
_ESCAPED_FROM = re.compile(r">+From ")
_MESSAGE_ID = re.compile(r"<([^<>\s]+)>")
_TAGS = re.compile(r"^(?:\s*(?:\[[^]]*\]|(?:Re|Fwd?|Aw):))*\s*", re.I)
_REPLY = re.compile(r"(?:\s*\[[^]]*\])*\s*(?:Re|Aw):", re.I)


@dataclass(frozen=True, kw_only=True)
class Mail:
    id: str
    ancestors: tuple[str, ...]
    """The ids of the mails that it answers, nearest last."""
    author: str
    date: str
    subject: str
    body: str
    commit: str = ""
    """Set by `git format-patch`."""
    recipients: str = ""

    @property
    def topic(self) -> str:
        return _TAGS.sub("", self.subject)

    @property
    def is_reply(self) -> bool:
        return bool(_REPLY.match(self.subject))

    @property
    def syzbot_id(self) -> str | None:
        """The bug that it is about, if syzbot wrote it."""
        return next(iter(syzbot_ids(self.author)), None)

    @property
    def words(self) -> str:
        return own_words(split_diff(self.body)[0])

    @property
    def patch(self) -> Fix | None:
        diff = split_diff(self.body)[1]
        if not diff:
            return None
        # The subject of a reply is the report's, and would make all patches of a thread one.
        inner = re.search(r"^Subject: (.+)", self.words, re.M)
        subject = _TAGS.sub("", inner[1]) if inner else "" if self.is_reply else self.topic
        message = re.split(r"^---$", self.words, maxsplit=1, flags=re.M)[0]
        return fix_of(diff, commit=self.commit, subject=subject, message=message, merged=None if self.commit else False)


def read_mbox(lines: Iterable[str], on_problem: OnProblem) -> Iterator[Mail]:
    """One mail with no `From ` line is an mbox too."""
    for number, sender, body in _messages(lines):
        try:
            if len(body) > MAX_MAIL_BYTES:
                raise BadInput(f"the mail is larger than the limit of {in_units(MAX_MAIL_BYTES)}")
            yield _mail(email.message_from_bytes(body.removesuffix(b"\n")), sender)
        except BadInput as error:
            on_problem(number, str(error))
        except RecursionError:
            on_problem(number, "the mail's parts are nested too deeply")


def _messages(lines: Iterable[str]) -> Iterator[tuple[int, str, bytearray]]:
    """Of a mail that is too large, only enough is kept to show that."""
    start, sender, body = 1, "", bytearray()
    for number, line in enumerate(lines, 1):
        if separator := SEPARATOR.match(line):
            if body:
                yield start, sender, body
            start, sender, body = number, separator[1], bytearray()
        elif len(body) <= MAX_MAIL_BYTES and (body or line.strip()):
            line = line[1:] if sender and _ESCAPED_FROM.match(line) else line
            body += line[:MAX_MAIL_BYTES].encode(errors="backslashreplace") + b"\n"
    if body:
        yield start, sender, body


def _mail(message: Message, sender: str) -> Mail:
    if not (message["From"] or message["Subject"]):
        raise BadInput("the mail has neither From nor Subject")
    parents = _MESSAGE_ID.findall(_header(message, "References")) + _MESSAGE_ID.findall(_header(message, "In-Reply-To"))
    return Mail(
        id=_header(message, "Message-ID").strip("<>"),
        ancestors=tuple(parents),
        author=_header(message, "From"),
        recipients=", ".join(filter(None, (_header(message, "To"), _header(message, "Cc")))),
        date=iso_date(_header(message, "Date")),
        subject=_header(message, "Subject"),
        body="\n".join(_texts(message)),
        commit=sender if re.fullmatch(r"[0-9a-f]{40}", sender) and sender.strip("0") else "",
    )


def _header(message: Message, name: str) -> str:
    raw = next((value for key, value in message.raw_items() if key.lower() == name.lower()), "")
    text = " ".join(readable(raw.encode(errors="surrogateescape")).split())
    with suppress(HeaderParseError, LookupError, UnicodeError):
        text = str(make_header(decode_header(text))) if text.isascii() else text
    return " ".join(tidy(text).split())


def _texts(message: Message) -> Iterator[str]:
    room = MAX_MAIL_BYTES
    for part in message.walk():
        try:
            text = _text(part, room)
        except TooLarge:
            raise BadInput(f"the mail unpacks to more than the limit of {in_units(MAX_MAIL_BYTES)}") from None
        if text:
            room -= len(text)
            yield text


def _text(part: Message, limit: int) -> str:
    is_text = part.get_content_maintype() == "text" and part.get_content_subtype() != "html"
    data = part.get_payload(decode=True)
    if not isinstance(data, bytes) or not (is_text or _TEXT_FILE.search(part.get_filename() or "")):
        return ""
    # A part that was not encoded has been read as UTF-8 with the rest of the file.
    if str(part.get("Content-Transfer-Encoding")).strip().lower() in ("base64", "quoted-printable"):
        with suppress(LookupError, ValueError):
            data = data.decode(part.get_content_charset("utf-8")).encode()
    text = decode(data, limit)
    if str(part.get_param("format")).lower() == "flowed":
        return unflowed(text, delete_space=str(part.get_param("delsp")).lower() == "yes")
    return text
