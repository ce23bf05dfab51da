"""Unpacking what holds a log: mails, quoted-printable text, pstore pieces and records with named fields."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import webencodings

from kfc_crash.decoding import decode, tidy
from kfc_schemas.errors import BadInput
from kfc_text.decoding import decode as readable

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
_SHOWN_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")
_QUOTES = re.compile(r"(?:> ?){0,20}")
_JSON_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_JSON_LINE = re.compile(r'\s*(?:[\[\]{}, ]*$|[\[{ ]*"[^"]{1,64}" ?:)')
_JSON_FIELD_WITH_A_FRAME = re.compile(r'"([\w.@]{1,64})" ?: ?"(?:[^"\\\n]|\\.)*?\w\+0x')
_JSON_ITEM = re.compile(rf"({_JSON_STRING}?)( ?:)?")
"""A string, even one that is cut off, and the colon that makes it a key."""
_JSON_ITEM_WITH_A_FRAME = re.compile(r'\+0x[^"\n]{0,200}"\s*[,\]]')
_USUAL_FIELDS = ("MESSAGE", "message", "msg", "log")
_JOURNAL_FIELD = re.compile(r" *[A-Z_][A-Z0-9_]*=")
_HTML = re.compile(r"<(?:html|pre|br ?/?)>|<(?:html|pre) ")
_HTML_BREAK = re.compile(r"(?:<br ?/?>)?</(?:div|p|tr|li)>\n?|<br ?/?>\n?")
_HTML_TAG = re.compile(r"</?(?:html|body|pre|code|div|span|font|p|a|b|i|tt|tr|td|li|wbr)(?: [^<>]{0,500})?>")
_WALL = "Message from syslogd@"
_ESCAPED_MARKDOWN = re.compile(r"\\([_*#<>\[\]()+.!-])")
_FRAME_LINE = r"(?>.{0,300}?\+0x).{0,200}+\n"
_NEWEST_FIRST = re.compile(
    rf"\+0x.{{0,200}}+\n(?:{_FRAME_LINE}){{2}}(?:.{{0,300}}<TASK>.{{0,9}}\n)?.{{0,300}}?Call [Tt]race:"
)
_OLDEST_FIRST = re.compile(r"Call [Tt]race:.{0,200}\n.{0,300}(?:<[A-Z]+>|\+0x|\.[chS]:\d)")


def unpack(lines: Iterable[str]) -> Iterator[str]:
    """Several lines may come, and go, as one string."""
    rest = iter(lines)
    head: list[str] = []
    size = 0
    for line in rest:
        head.append(line)
        size += len(line) + 64 * (1 + line.count("\n"))  # What a string costs besides its text.
        if size > MAX_DOCUMENT:
            break
    text = "\n".join(head)
    if _MAIL_HEADER.match(text) and _MAIL_FIELD.search(text.partition("\n\n")[0]):
        text = "\n".join(_all_parts(_NEXT_MAIL.split(text)))
    text = _unescaped(text)
    if " Part" in text:
        text = _in_order(text)
    every_line = (line for piece in chain([text], rest) for line in piece.split("\n"))
    if "_TRANSPORT=kernel\n" in text and "MESSAGE=" in text:
        return _journal_messages(every_line)
    if _WALL in text:
        text = "\n".join(line for line in text.split("\n") if line.strip() and not line.startswith(_WALL))
    if '":' in text or '" :' in text:
        fields = set(_JSON_FIELD_WITH_A_FRAME.findall(text)) if "+0x" in text else set()
        is_json = text.lstrip("[ \n").startswith("{")
        if is_json and not fields and _JSON_ITEM_WITH_A_FRAME.search(text):
            text = "\n".join(_json_text(item) for item, key in _JSON_ITEM.findall(text) if " " in item and not key)
        elif fields or is_json:
            messages = _json_messages(every_line, fields or set(_USUAL_FIELDS))
            if size > MAX_DOCUMENT:
                return messages
            text = "\n".join(messages)
    if size <= MAX_DOCUMENT and not _OLDEST_FIRST.search(text) and _NEWEST_FIRST.search(text):
        return reversed(text.split("\n"))
    return chain([text], rest)


def _unescaped(text: str) -> str:
    if len(_QUOTED_PRINTABLE.findall(text)) >= 2:
        text = _unquoted(text)
    if "<" in text and _HTML.search(text):
        text = _without_markup(text)
    if "\\" in text and text.count("\\_") > text.count("_") // 2:
        text = _ESCAPED_MARKDOWN.sub(r"\1", text)
    return text


def _without_markup(text: str) -> str:
    """No parser of HTML will do: in what people paste, `<TASK>` and `[<ffff>]` are often not escaped."""
    import html

    return tidy(html.unescape(_HTML_TAG.sub("", _HTML_BREAK.sub("\n", text))))


def _journal_messages(lines: Iterable[str]) -> Iterator[str]:
    """`journalctl -o export` and `-o verbose` give each field a line."""
    for line in lines:
        if line.lstrip().startswith("MESSAGE="):
            yield line.partition("=")[2]
        elif line and not _JOURNAL_FIELD.match(line):
            yield line


def _json_messages(lines: Iterable[str], fields: set[str]) -> Iterator[str]:
    """Line by line, since an export may be of any size, or cut off."""
    field = re.compile(rf'"(?:{"|".join(map(re.escape, fields))})" ?: ?({_JSON_STRING}|\[[\d, ]+\])')
    for line in lines:
        if values := field.findall(line):
            for value in values:
                yield from _json_text(value).removesuffix("\n").split("\n")
        elif not _JSON_LINE.match(line):
            yield line


def _json_text(value: str) -> str:
    """The journal gives a message that is not plain text as a list of its bytes."""
    try:
        said = json.loads(value, strict=False)
        return tidy(readable(bytes(said) if isinstance(said, list) else said.encode(errors="backslashreplace")))
    except ValueError:
        return value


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
        parts = list(email.message_from_bytes(_as_bytes(mail)).walk())
    except RecursionError:
        return [mail]
    texts = []
    has_plain = any(part.get_content_type() == "text/plain" for part in parts)
    for part in parts:
        is_html = part.get_content_subtype() == "html"
        if not isinstance(data := part.get_payload(decode=True), bytes) or (is_html and has_plain):
            continue
        with suppress(BadInput):
            text = decode(_as_utf8(data, part.get_content_charset()), limit=min(MAX_DOCUMENT, room))
            room -= len(text)
            if str(part.get_param("format")).lower() == "flowed":
                text = unflowed(text, delete_space=str(part.get_param("delsp")).lower() == "yes")
            texts.append(_without_markup(text) if is_html else text)
    # A pasted log may start with something that only looks like a mail header.
    return texts if any(text.strip() for text in texts) else [mail]


def _as_bytes(mail: str) -> bytes:
    """Undo `decode`, which has shown the bytes of another charset as `\\xNN`."""
    return _SHOWN_BYTE.sub(lambda shown: bytes.fromhex(shown[1].decode()), mail.encode(errors="backslashreplace"))


def _as_utf8(data: bytes, charset: str | None) -> bytes:
    encoding = webencodings.lookup(charset or "")
    is_utf8 = not encoding or encoding.name == "utf-8" or charset == "us-ascii"
    return data if is_utf8 else webencodings.decode(data, encoding)[0].encode()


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
