"""The commit message: what its author wrote, less what a tool may not claim."""

import email
import email.policy
import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from kfc.mail.prose import WIDTH, lines_of, single_line
from kfc_crash.decoding import decode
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
_BRACKET = re.compile(r"\[(?:RFC )?PATCH\b([^\]]*)\]")
_LABEL = re.compile(r"[a-z\d][\w.-]*", re.ASCII)
_UPSTREAM = re.compile(
    r"\A\s*(?:commit ([0-9a-f]{12,64}) upstream\.?|\[ *Upstream commit ([0-9a-f]{12,64}) *\])$",
    re.IGNORECASE | re.MULTILINE,
)
_CHANGELOG = re.compile(
    r"^(?:changes (?:in|since|from) v\d|changelog:|v\d+ *(?::|->)).*(?:\n.+)*", re.IGNORECASE | re.MULTILINE
)
_DETECTOR = re.compile(r"^(?:K[ACM]SAN|KFENCE|UBSAN|BUG|INFO|WARNING): ")
_LAST_CLAUSE = re.compile(rf"(.{{40,{WIDTH}}})(?:[,;]| (?:in|when|after|before|while|if|during|caused|due)) ")
_PREFIX = re.compile(r"(?:[\w./,()+-]+: ?)+(?<=: )")
_HEADER = re.compile(r"From \S+ |[\w-]+: ")
_END_OF_MESSAGE = re.compile(r"^(?:---\s*$|--- \S|diff -|Index: )", re.MULTILINE)


@dataclass(frozen=True)
class Citation:
    """What a `Fixes:` line claims."""

    commit: str
    subject: str
    line: str = field(default="", compare=False)
    """As it was written."""


@dataclass(frozen=True)
class Message:
    subject: str = ""
    body: str = ""
    citations: tuple[Citation, ...] = ()
    tags: tuple[str, ...] = ()
    """Only a person's own."""
    author: str = ""
    labels: tuple[str, ...] = ()
    """A person's own tree and version, as in `[PATCH net-next v2]`."""
    upstream: str = ""
    """The commit that a stable patch says it is."""
    changelog: str = ""
    """What it says of earlier versions, below the `---` line."""
    id: str = ""

    @property
    def version(self) -> int:
        return max((int(label[1:]) for label in self.labels if re.fullmatch(r"v\d{1,4}", label)), default=1)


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
    body, below, *_ = *_END_OF_MESSAGE.split(decode(payload) if isinstance(payload, bytes) else "", maxsplit=2), ""
    author = str(mail["From"] or "")
    if sent_for := re.match(r"\s*From: (.*@.*)\n", body):
        author, body = sent_for[1], body[sent_for.end() :]
    lines, citations = _without_citations(body)
    subject = single_line(str(mail["Subject"] or ""))
    bracket, upstream = _BRACKET.search(subject), _UPSTREAM.match(body)
    return Message(
        _bare(subject),
        "\n".join(line for line in lines if not _OWN_TAG.fullmatch(line)),
        citations,
        tuple(line for line in lines if _OWN_TAG.fullmatch(line)),
        author,
        tuple(word for word in re.split(r"[\s,]+", bracket[1] if bracket else "") if _LABEL.fullmatch(word)),
        upstream[1] or upstream[2] if upstream else "",
        "\n\n".join(_CHANGELOG.findall(below)),
        str(mail["Message-ID"] or "").strip().strip("<>"),
    )


def without_upstream(body: str) -> str:
    return _UPSTREAM.sub("", body).lstrip("\n")


def subject_for(title: str) -> str:
    """For a patch that has none. It names the fault, and not the tool that saw it."""
    return f"fix {_DETECTOR.sub('', single_line(title))}"


def prefixed(subject: str, recent_subjects: Sequence[str], path: str) -> str:
    """`subsystem: summary`, with the subsystem that the file's commits name most, or else one from its path."""
    if _PREFIX.match(subject):
        return subject
    used = Counter(found[0] for recent in recent_subjects if (found := _PREFIX.match(recent)))
    return (used.most_common(1)[0][0] if used else f"{single_line(_subsystem(path))}: ") + subject


def _subsystem(path: str) -> str:
    """kernel/futex/waitwake.c is futex, but fs/pipe.c is pipe, and a driver goes by its own name."""
    file = PurePosixPath(path)
    has_folder = len(file.parts) > 2 and file.parts[0] not in ("drivers", "include", "arch", "sound")
    return file.parent.name if has_folder and file.parent.name != "core" else file.stem


def shortened(subject: str) -> str:
    if len(subject) <= WIDTH:
        return subject
    if clause := _LAST_CLAUSE.match(subject):
        return clause[1]
    return f"{textwrap.wrap(subject, WIDTH - len('...'), break_on_hyphens=False)[0]}..."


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
        cited, whole = _CITATION.fullmatch(one_line(claimed)), f"Fixes: {claimed}"
        citations.append(Citation(cited[1].lower(), cited[2], whole) if cited else Citation("", claimed, whole))
    return lines, tuple(dict.fromkeys(citations))
