"""Reading the review of a patch: a thread, single mails, or plain comments. Pure."""

import contextlib
import email
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from email.utils import parseaddr

from kfc.mail.message import Message
from kfc.mail.prose import single_line
from kfc_crash.decoding import decode, tidy
from kfc_schemas.errors import BadInput
from kfc_schemas.wording import counted
from kfc_scraper.mails import SEPARATOR, Mail, read_mbox
from kfc_scraper.texts import own_words
from kfc_text.showing import one_line
from kfc_workspace.diffs import PatchDoesNotApply, as_text

_START = re.compile(f"^(?={SEPARATOR.pattern.replace('(', '(?:', 1)})".encode(), re.MULTILINE)
_TAG = re.compile(
    r"^[^\S\n]*(reviewed|acked|tested|suggested|reported|reported-and-tested)-by:[^\S\n]*(.*@.*?)[^\S\n]*$",
    re.IGNORECASE | re.MULTILINE,
)
_VERSION = re.compile(r"\[[^\]]*?(?:\b|(?<=patch))v(\d{1,4})\b", re.IGNORECASE)
_ID = re.compile(r"<?([!-;=?-~]+@[!-;=?-~]+)>?")


@dataclass(frozen=True)
class Review:
    comments: tuple[Mail, ...]
    tags: tuple[str, ...]
    version: int
    """That was reviewed."""
    answered: str
    """The id of that version's mail, or as near to it as the replies tell."""
    notes: tuple[str, ...]
    """What was left out."""


def read(files: Sequence[tuple[str, bytes]], patch: Message) -> Review:
    """Each file comes with its name."""
    every = list(dict.fromkeys(mail for name, data in files for mail in _mails(name, data)))
    plain, mails = [mail for mail in every if not mail.author], [mail for mail in every if mail.author]
    # Its sender may have changed the subject. A tag, though, must not come from the review of another patch.
    on_topic = [mail for mail in mails if patch.subject and patch.subject.lower() in mail.subject.lower()]
    version = max([patch.version, *map(_version, on_topic or mails)])
    newest = max(map(_version, on_topic or mails), default=1)
    current = [mail for mail in on_topic or mails if _version(mail) == newest]
    posts = [mail for mail in current if mail.patch and not mail.is_reply]
    replies = [mail for mail in current if mail not in posts]
    authors = {_address(mail.author) for mail in posts} | {_address(patch.author)}
    reviews = [mail for mail in replies if _address(mail.author) not in authors] or replies
    notes = []
    if left_out := len(mails) - len(current):
        notes.append(f"left out {counted(left_out, 'mail')} about other patches or versions")
    tags = []
    for mail in (*reviews, *plain):
        for found in _TAG.finditer(own_words(mail.body)):
            tag = single_line(f"{found[1].capitalize()}-by: {found[2]}")
            if mail.author and not on_topic:
                notes.append(f'left out "{tag}", since its mail has another subject than the patch')
            elif mail.author and not _is_same_person(found[2].partition(" #")[0], mail.author):
                notes.append(f'left out "{tag}", since the mail is from {mail.author}')
            else:
                tags.append(tag)
    comments = [_trimmed(mail) for mail in (*reviews, *plain) if _TAG.sub("", own_words(mail.body)).strip()]
    if not (comments or tags):
        raise BadInput("; ".join(["the review has no comment in plain text, and no tag", *notes]))
    answered = (posts[-1].id if posts else "") or patch.id or _shared_parent(replies)
    return Review(tuple(comments), tuple(dict.fromkeys(tags)), version, answered, tuple(map(one_line, notes)))


def message_id(text: str) -> str:
    if not (found := _ID.fullmatch(text.strip())):
        raise BadInput(f"{one_line(text, 80)!r} is not a Message-ID, such as <1.2@example.org>")
    return found[1]


def _mails(name: str, data: bytes) -> Iterator[Mail]:
    def refuse(line: int, problem: str) -> None:
        raise BadInput(f"cannot read the review {name}: {problem}")

    try:
        pieces = [_decoded(piece).lstrip() for piece in _START.split(as_text(data)) if piece.strip()]
    except PatchDoesNotApply as damage:
        raise BadInput(f"cannot read the review {name}: {str(damage).replace('the patch', 'the file')}") from None
    for text in pieces:
        if "@" in str(email.message_from_string(text).get("From", "")):
            yield from read_mbox(text.split("\n"), refuse)
        else:
            yield Mail(id="", ancestors=(), author="", date="", subject="", body=text)


def _decoded(piece: bytes) -> str:
    """A mail says which character set its bytes have, unless it has been saved as UTF-8 since."""
    for charset in ("utf-8", *filter(None, email.message_from_bytes(piece).get_charsets())):
        with contextlib.suppress(LookupError, UnicodeError):
            return tidy(piece.decode(charset))
    return decode(piece)


def _version(mail: Mail) -> int:
    found = _VERSION.search(mail.subject)
    return int(found[1]) if found else 1


def _address(person: str) -> str:
    return parseaddr(person)[1].lower()


def _is_same_person(named: str, sender: str) -> bool:
    """People sign with another address than they write from, and some mailers put the surname first."""
    ours, theirs = (sorted(re.findall(r"\w+", person.partition("<")[0].lower())) for person in (named, sender))
    return _address(named.rpartition("<")[2].rstrip(">")) == _address(sender) or bool(ours and ours == theirs)


def _trimmed(mail: Mail) -> Mail:
    """Without the rest of the patch, which is often left quoted at the end."""
    lines = mail.body.rstrip().split("\n")
    while lines[-1].startswith(">") or not lines[-1].strip():
        lines.pop()
    return replace(mail, body="\n".join(lines))


def _shared_parent(replies: Sequence[Mail]) -> str:
    own = {mail.id for mail in replies}
    first = min(replies, key=lambda mail: len(set(mail.ancestors)), default=None)
    return next((parent for parent in reversed(first.ancestors if first else ()) if parent not in own), "")
