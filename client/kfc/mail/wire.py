"""A patch mail as bytes, from which `git am` gets the diff back unchanged."""

import binascii
import re
from collections.abc import Mapping, Sequence
from email.header import Header
from email.utils import formataddr, formatdate

from kfc.mail.prose import single_line
from kfc.mail.recipients import Person

# Git's own mark of a patch in a mailbox.
_SEPARATOR = f"From {'0' * 40} Mon Sep 17 00:00:00 2001"
_LONGEST_LINE = 998

ADDRESS = re.compile(r"[!-~]+@[!-~]+")


def as_bytes(
    author: Person,
    date: float,
    to: Sequence[Person],
    cc: Sequence[Person],
    subject: str,
    body: bytes,
    more: Mapping[str, str],
) -> bytes:
    is_plain = _travels_as_it_is(body)
    headers = {
        "From": _people(author),
        "Date": formatdate(date, localtime=True),
        "Subject": subject,
        "To": _people(*to),
        "Cc": _people(*cc),
        **more,
        "MIME-Version": "1.0",
        "Content-Type": "text/plain; charset=UTF-8",
        "Content-Transfer-Encoding": "8bit" if is_plain else "quoted-printable",
    }
    head = "\n".join([_SEPARATOR, *(f"{name}: {value}" for name, value in headers.items() if value)])
    return f"{head}\n\n".encode() + (body if is_plain else _quoted_printable(body))


def _people(*people: Person) -> str:
    return ",\n ".join(formataddr((single_line(name).replace("=?", ""), address)) for name, address in people)


def header_text(text: str) -> str:
    """Text that looks encoded is encoded too, or a reader would decode it."""
    return text if text.isascii() and "=?" not in text else Header(text, "utf-8", header_name="Subject").encode()


def _travels_as_it_is(body: bytes) -> bool:
    """`git am` and mail servers drop a bare CR at the end of a line."""
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return b"\r" not in body and b"\0" not in body and max(map(len, body.split(b"\n"))) <= _LONGEST_LINE


def _quoted_printable(body: bytes) -> bytes:
    encoded = b"\n".join(binascii.b2a_qp(line, istext=False) for line in body.split(b"\n"))
    # A soft line break may bring anything to the start of a line.
    return re.sub(rb"(?m)^(?:#|F(?=rom ))", lambda found: b"=%02X" % ord(found[0]), encoded)
