"""Unpacking what holds a log: mails, quoted-printable text and pstore pieces."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from kfc_crash.decoding import decode
from kfc_schemas.errors import BadInput

MAX_DOCUMENT = 1 << 23
"""Mails and pstore records need all their text at once. Past this many characters, the rest is read as a plain log."""
_MAX_UNPACKED = 4 * MAX_DOCUMENT
"""All attachments together, as each may unpack to a thousand times its size."""
MISSING_PART = "** a pstore part is missing **"

PSTORE_HEADING = re.compile(r"^[> ]{0,20}(?:<\d>)?((?:Panic|Oops|Emergency|Shutdown)#\d{1,6}) Part(\d{1,4}) *$", re.M)
_MAIL_HEADER = re.compile(r"From \S|[A-Z][\w-]{1,40}:[ \t]")
_MAIL_FIELD = re.compile(r"^(?:From|Subject|Content-Type|MIME-Version|Message-ID):", re.M | re.I)
_NEXT_MAIL = re.compile(r"\n(?=From \S+ +\w{3} \w{3} [ \d]\d )")
_QUOTED_PRINTABLE = re.compile(r"=(?:3D|20$|(?<=[^=\n]=)\n)", re.M)
_ESCAPE = re.compile(r"=(3D|20|09|0D|[C-F][0-9A-F](?==)|(?<==[89A-F][0-9A-F]=)[89AB][0-9A-F])")
_QUOTES = re.compile(r"(?:> ?){0,20}")


def unpack(lines: Iterable[str]) -> Iterator[str]:
    rest = iter(lines)
    head: list[str] = []
    size = 0
    for line in rest:
        head.append(line)
        size += len(line) + 64  # What a string costs besides its text.
        if size > MAX_DOCUMENT:
            break
    text = "\n".join(head)
    if _MAIL_HEADER.match(text) and _MAIL_FIELD.search(text.partition("\n\n")[0]):
        text = "\n".join(_all_parts(_NEXT_MAIL.split(text)))
    if len(_QUOTED_PRINTABLE.findall(text)) >= 2:
        text = _unquoted(text)
    if " Part" in text:
        text = _in_order(text)
    return chain(text.split("\n"), rest)


def _all_parts(mails: list[str]) -> Iterator[str]:
    room = _MAX_UNPACKED
    for mail in mails:
        for text in _mail_parts(mail, room):
            room -= len(text)
            yield text


def _mail_parts(mail: str, room: int) -> list[str]:
    """The body and the attachments, which may be the log."""
    import email

    try:
        parts = list(email.message_from_bytes(mail.encode(errors="backslashreplace")).walk())
    except RecursionError:
        return [mail]
    texts = []
    for part in parts:
        if not isinstance(data := part.get_payload(decode=True), bytes) or part.get_content_subtype() == "html":
            continue
        with suppress(BadInput):
            text = decode(data, limit=min(MAX_DOCUMENT, room))
            room -= len(text)
            if str(part.get_param("format")).lower() == "flowed":
                text = unflowed(text, delete_space=str(part.get_param("delsp")).lower() == "yes")
            texts.append(text)
    # A pasted log may start with something that only looks like a mail header.
    return texts if any(text.strip() for text in texts) else [mail]


def unflowed(text: str, *, delete_space: bool) -> str:
    """RFC 3676: a line that ends in a space goes on in the next, and a leading space is padding."""
    pieces = []
    flowing = False
    for line in text.split("\n"):
        line = (line.lstrip(">") if flowing else line).removeprefix(" ")
        flowing = line.endswith(" ") and line != "-- " and bool(line.strip("> "))
        pieces.append((line[:-1] if delete_space else line) if flowing else line + "\n")
    return "".join(pieces)


def _unquoted(text: str) -> str:
    """Undo quoted-printable that was pasted without its mail. Other text has `=`, so only sure escapes count."""
    pieces = []
    quotes: str | None = None
    for line in text.split("\n"):
        if quotes is None:
            quotes = found[0] if (found := _QUOTES.match(line)) else ""
        else:
            line = line.removeprefix(quotes)
        if line.endswith("=") and not line.endswith("=="):
            pieces.append(line[:-1])
        else:
            pieces.append(line + "\n")
            quotes = None
    return _ESCAPE.sub(lambda escape: chr(code) if (code := int(escape[1], 16)) < 128 else "?", "".join(pieces))


def _in_order(text: str) -> str:
    """pstore writes the end of the log first, as Part1."""
    preamble, *fields = PSTORE_HEADING.split(text)
    records: dict[tuple[str, int], dict[int, str]] = {}
    boots: dict[str, int] = {}
    for name, number, body in zip(fields[0::3], fields[1::3], fields[2::3], strict=True):
        # The count starts again with every boot.
        if int(number) in records.get((name, boots.setdefault(name, 0)), ()):
            boots[name] += 1
        records.setdefault((name, boots[name]), {})[int(number)] = body.strip("\n")
    pieces = [preamble] if preamble or not records else []
    for parts in records.values():
        for number in sorted(parts, reverse=True):
            pieces.append(parts[number])
            if number > 1 and number - 1 not in parts:
                pieces.append(MISSING_PART)
    return "\n".join(pieces)
