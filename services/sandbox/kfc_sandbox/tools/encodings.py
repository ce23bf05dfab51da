"""The encoding of a file that has no byte order mark."""

import codecs
import re

_DECLARATION = re.compile(rb"""(?:coding[:=]|charset\s*=|@charset)\s*["']?([-\w.]{3,30})""", re.IGNORECASE)
_DECLARING_BYTES = 1024
_HIGH_RUN = re.compile(rb"[\x80-\xff]+")
_ASCII = bytes(range(32, 127))


def encoding_of(body: bytes) -> str | None:
    """None if it cannot be told."""
    text = body.decode(errors="replace")
    faults = text.count("\ufffd") - body.count("\ufffd".encode())
    # Text in another encoding is seldom valid UTF-8 by chance, while a UTF-8 file may have a stray byte.
    if len(text) - len(text.encode("ascii", "ignore")) >= max(2 * faults, 1):
        return "utf-8"
    if declared := _declared(body):
        return declared
    if not faults:
        return "utf-8"
    # Western languages have an accent here and there. Other scripts have whole words of high bytes.
    runs = _HIGH_RUN.findall(body)
    return "cp1252" if 2 * sum(map(len, runs)) <= 3 * len(runs) else None


def _declared(body: bytes) -> str | None:
    """Only in the first lines, and not in code that names the encoding of some other file."""
    for line in body[:_DECLARING_BYTES].splitlines()[:8]:
        if line.lstrip().startswith((b"#", b"<", b"/*", b"//", b"@", b";", b"%", b'"Content-Type')) and (
            found := _DECLARATION.search(line)
        ):
            try:
                name = codecs.lookup(found[1].decode()).name
                body.decode(name)
                return name if _ASCII.decode().encode(name) == _ASCII else None
            except (LookupError, UnicodeError):
                return None
    return None
