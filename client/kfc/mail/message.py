"""The commit message: what its author wrote, less what a tool may not claim."""

import email
import email.policy
import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from kfc.mail.prose import WIDTH, lines_of, single_line
from kfc_crash import functions
from kfc_crash.decoding import decode
from kfc_crash.report import Frame, Report
from kfc_text.showing import one_line

_PERSON_TAG = re.compile(
    r"[*_`]{0,3}\b(?:signed[- ]off|tested|reviewed|acked|co-developed|co-authored|suggested|reported"
    r"|reported-and-tested|assisted)-by[*_`]*\s*:.*",
    re.IGNORECASE,
)
_OTHER_TAG = re.compile(
    r"\W*(?:(?:[a-z-]+-by|cc)\W*:.*@|(?:closes|link)\W*:.*://|change-id:|base-commit:).*", re.IGNORECASE
)
_OWN_TAG = re.compile(r"(?:[a-z-]+-by|cc|closes|link|change-id): .*", re.IGNORECASE)
_FIXES = re.compile(r"\W*fixes\W*:\W*(?:commit\s+)?(.*)", re.IGNORECASE)
_CITATION = re.compile(r"([0-9a-f]{7,64})\b\W*(.*?)\W*", re.IGNORECASE)
_SUBJECT_NOISE = re.compile(r"^(?:\s*(?:subject:|re:|\[[^\]]*\]|#+\s))+", re.IGNORECASE)
_PREFIX = re.compile(r"(?:[\w./,()+-]+: ?)+(?<=: )")
_HEADER = re.compile(r"From \S+ |[\w-]+: ")
_END_OF_MESSAGE = re.compile(r"^(?:---\s*$|--- \S|diff -|Index: )", re.MULTILINE)

_FRAMES = {"access": 8, "alloc": 4, "free": 4, "origin": 4, "race": 4, "lock": 4}
_STACKS = 3
_BEYOND_INTEREST = re.compile(r"do_syscall_|entry_SYSCALL|x64_sys_call|ret_from_fork|kthread$|(syscall_)?exit_to_user")


@dataclass(frozen=True)
class Citation:
    """What a `Fixes:` line claims."""

    commit: str
    subject: str


@dataclass(frozen=True)
class Message:
    subject: str = ""
    body: str = ""
    citations: tuple[Citation, ...] = ()
    tags: tuple[str, ...] = ()
    """Only a person's own."""
    author: str = ""


def of_model(subject: str, explanation: str) -> Message:
    """A tag speaks for a person or points at a page, and a model can vouch for neither."""
    lines, citations = _without_citations(explanation)
    kept = [_PERSON_TAG.sub("", line) for line in lines if not _OTHER_TAG.fullmatch(line)]
    return Message(_bare(_PERSON_TAG.sub("", single_line(subject))), "\n".join(kept), citations)


def of_patch_file(data: bytes) -> Message:
    """A user's own patch keeps its author and tags. A bare diff has no message."""
    text = decode(data).lstrip()
    if not _HEADER.match(text):
        return Message()
    mail = email.message_from_bytes(text.encode(errors="replace"), policy=email.policy.default)
    part = mail.get_body(("plain",))
    payload = part.get_payload(decode=True) if part else None
    body = _END_OF_MESSAGE.split(decode(payload) if isinstance(payload, bytes) else "", maxsplit=1)[0]
    author = str(mail["From"] or "")
    if sent_for := re.match(r"\s*From: (.*@.*)\n", body):
        author, body = sent_for[1], body[sent_for.end() :]
    lines, citations = _without_citations(body)
    return Message(
        _bare(single_line(str(mail["Subject"] or ""))),
        "\n".join(line for line in lines if not _OWN_TAG.fullmatch(line)),
        citations,
        tuple(line for line in lines if _OWN_TAG.fullmatch(line)),
        author,
    )


def prefixed(subject: str, recent_subjects: Sequence[str], path: str) -> str:
    """`subsystem: summary`, with the subsystem that the file's commits name most, or else the file's name."""
    if _PREFIX.match(subject):
        return subject
    used = Counter(found[0] for recent in recent_subjects if (found := _PREFIX.match(recent)))
    return (used.most_common(1)[0][0] if used else f"{single_line(PurePosixPath(path).stem)}: ") + subject


def shortened(subject: str) -> str:
    if len(subject) <= WIDTH:
        return subject
    return f"{textwrap.wrap(subject, WIDTH - len('...'), break_on_hyphens=False)[0]}..."


def backtrace(report: Report) -> str:
    """Without addresses, registers, doubted frames, the reporting code and the way into the kernel."""
    lines = textwrap.wrap(single_line(report.title), WIDTH - 2, subsequent_indent="  ")
    for stack in [stack for stack in report.stacks if stack.role in _FRAMES][:_STACKS]:
        if frames := _telling(stack.frames)[: _FRAMES[stack.role]]:
            heading = "Call Trace" if stack.role == "access" else single_line(stack.heading).rstrip(":") or stack.role
            lines += ["", f"{heading[: WIDTH - 3]}:", *(f" {_frame_line(frame)}" for frame in frames)]
    return textwrap.indent("\n".join(lines), "  ")


def _telling(frames: Sequence[Frame]) -> list[Frame]:
    kept: list[Frame] = []
    for frame in frames:
        if frame.reliable and kept and _BEYOND_INTEREST.match(frame.function):
            break
        if frame.reliable and frame.function not in functions.REPORTING:
            kept.append(frame)
    return kept


def _frame_line(frame: Frame) -> str:
    located = f"{frame.function} {frame.file}:{frame.line}"
    return located if frame.file and frame.line and len(located) <= WIDTH - 3 else frame.function


def _bare(subject: str) -> str:
    return _SUBJECT_NOISE.sub("", subject).strip().removesuffix(".")


def _without_citations(text: str) -> tuple[list[str], tuple[Citation, ...]]:
    lines, citations = [], []
    remaining = lines_of(text)[::-1]
    while remaining:
        line = remaining.pop()
        if not (claim := _FIXES.fullmatch(line)):
            lines.append(line)
            continue
        claimed = claim[1]
        if claimed.count('"') == 1 and remaining and remaining[-1].endswith('")'):
            claimed += f" {remaining.pop().strip()}"
        cited = _CITATION.fullmatch(one_line(claimed))
        citations.append(Citation(cited[1].lower(), cited[2]) if cited else Citation("", claimed))
    return lines, tuple(dict.fromkeys(citations))
