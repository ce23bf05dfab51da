"""What the mail of a backport or of a revision has beyond that of a first patch."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from email.utils import getaddresses

from kfc.mail import message, wire
from kfc.mail.message import Message
from kfc.mail.prose import WIDTH, formatted, lines_of, single_line
from kfc.mail.recipients import Person
from kfc_bus.service import Blobs
from kfc_schemas.earlier import Backport, Comment, Response, Revision
from kfc_schemas.job import KNOWN_FIX_ATTEMPT, Job, Submission
from kfc_scraper.texts import own_words
from kfc_text.diffs import lines_of as diff_lines
from kfc_text.showing import readable

STABLE = ("", "stable@vger.kernel.org")

_STABLE_LABEL = re.compile(r"\d+\.\d+(?:\.y)?")
_STABLE_LINES = 100
_FOR_THE_OLD_CODE = ("tested-by:", "reported-and-tested-by:", "signed-off-by:")
_APPROVALS = ("reviewed-by:", "acked-by:")


@dataclass(frozen=True)
class Sequel:
    written: Message
    changelog: str = ""
    """For below the `---` line."""
    cautions: tuple[str, ...] = ()
    """For the sender alone."""
    cc: tuple[Person, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    is_for_stable: bool = False
    keeps_fixes: bool = False
    """Its tags hold the `Fixes:` lines, which name mainline's commits and so need not resolve in this tree."""


async def of(job: Job, chosen: Submission, blobs: Blobs) -> Sequel | None:
    if (earlier := job.earlier) is None:
        return None
    before = message.of_patch_file(await blobs.get(earlier.original.mail))
    if isinstance(earlier, Backport):
        sequel, upstream = _backported(earlier, before, chosen), earlier.original.upstream
    else:
        sequel, upstream = _revised(earlier, before, chosen), before.upstream
    written = sequel.written
    is_for_stable = job.spec.target.kind == "kernel" and any(map(_STABLE_LABEL.fullmatch, written.labels))
    keeps_fixes = bool(is_for_stable or upstream) or isinstance(earlier, Backport)
    if keeps_fixes:
        written = replace(written, tags=(*(each.line for each in before.citations), *written.tags))
    if upstream:
        written = replace(
            written, body=f"commit {single_line(upstream)} upstream.\n\n{message.without_upstream(written.body)}"
        )
    cautions = _against_the_rules(upstream, await blobs.get(chosen.patch.diff)) if is_for_stable else ()
    return replace(
        sequel,
        written=written,
        cautions=(*sequel.cautions, *cautions),
        is_for_stable=is_for_stable,
        keeps_fixes=keeps_fixes,
    )


def _backported(backport: Backport, before: Message, chosen: Submission) -> Sequel:
    """The fix keeps its author, message and tags. How it departs from them follows in brackets."""
    label = single_line(backport.label)
    if chosen.patch.attempt != KNOWN_FIX_ATTEMPT:
        how = single_line(message.of_model("", chosen.patch.explanation).body) or "the code differs"
    else:
        how = "" if backport.fit == "clean" else "only the context differs, or the tree has part of the change"
    lines = textwrap.wrap(
        f"[ Adapted to {label}: {how} ]", WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    note = (formatted("\n".join(lines)),) if how else ()
    return Sequel(replace(before, labels=(label,), tags=(*before.tags, *note)))


def _revised(revision: Revision, before: Message, chosen: Submission) -> Sequel:
    patch, is_changed = chosen.patch, chosen.patch.diff != revision.start
    written = before if patch.attempt == KNOWN_FIX_ATTEMPT else message.of_model(patch.subject, patch.explanation)
    tags = list(dict.fromkeys([*before.tags, *revision.tags]))
    # The tags that a backport has from mainline speak of the commit there.
    at_stake = [tag for tag in tags if not (before.upstream and tag in before.tags)]
    dropped = [tag for tag in at_stake if is_changed and tag.lower().startswith(_FOR_THE_OLD_CODE)]
    tags = [tag for tag in tags if tag not in dropped]
    changes = list((patch.response or Response()).changes)
    changes += [f"Collected {tag}" for tag in revision.tags if tag in tags and tag not in before.tags]
    changes += [f"Dropped {tag}, as the code has changed" for tag in dropped if "tested-by:" in tag.lower()]
    cautions = [f"Left out, as the code has changed: {tag}" for tag in dropped]
    if is_changed and any(tag.lower().startswith(_APPROVALS) for tag in at_stake):
        cautions.append("Reviewed-by and Acked-by were given for the earlier code: remove any that no longer holds.")
    if not revision.in_reply_to:
        cautions.append("No In-Reply-To: the review names no Message-ID. Give --in-reply-to.")
    listing = "\n".join(f"- {single_line(change)}" for change in changes or ["None"])
    labels = (*(label for label in before.labels if label != f"v{before.version}"), f"v{revision.version}")
    return Sequel(
        replace(
            written,
            citations=written.citations or before.citations,
            tags=tuple(tags),
            author=before.author,
            labels=labels,
        ),
        changelog=f"Changes in v{revision.version}:\n{listing}\n\n{before.changelog}",
        cautions=tuple(cautions),
        cc=_people(
            *(comment.author for comment in revision.comments), *(tag.partition(":")[2] for tag in revision.tags)
        ),
        headers=_threaded(revision.in_reply_to),
    )


def _against_the_rules(upstream: str, diff: bytes) -> tuple[str, ...]:
    """Those of Documentation/process/stable-kernel-rules.rst that a tool can see."""
    size = sum(line.is_counted for line in diff_lines(readable(diff)))
    return (
        f"Stable takes only fixes that are in mainline: see that {upstream:.12} is."
        if upstream
        else "No upstream commit: stable takes only fixes that are in mainline. Backport with --upstream once it is.",
        *([f"Stable takes up to {_STABLE_LINES} lines with context, and this has {size}."] * (size > _STABLE_LINES)),
    )


async def reply(comment: Comment, answer: str, author: Person, subject: str, date: float, blobs: Blobs) -> bytes:
    """To everyone whom the reviewer wrote to."""
    to = _people(comment.author)
    others = (each for each in _people(comment.recipients) if each[1] not in {author[1], *(one[1] for one in to)})
    quoted = (f"> {line}".rstrip() for line in lines_of(own_words(readable(await blobs.get(comment.text)))))
    introduction = [formatted(f"{single_line(to[0][0]) or to[0][1]} wrote:")] if to else []
    body = "\n".join([*introduction, *quoted, "", formatted(answer), ""])
    topic = re.sub(r"(?i)^(?:re: *)+", "", single_line(comment.subject or subject))
    headers = _threaded(*dict.fromkeys(comment.ancestors), comment.id) if comment.id else {}
    return wire.as_bytes(author, date, to, list(others), f"Re: {wire.header_text(topic)}", body.encode(), headers)


def _people(*headers: str) -> tuple[Person, ...]:
    found = {address: name for text in headers for name, address in getaddresses([text.partition(" #")[0]])}
    return tuple((name, address) for address, name in found.items() if wire.ADDRESS.fullmatch(address))


def _threaded(*ids: str) -> dict[str, str]:
    """The last is the mail that is answered."""
    known = [f"<{each}>" for each in ids if wire.ADDRESS.fullmatch(each)]
    return {"In-Reply-To": known[-1], "References": "\n ".join(known)} if known else {}
