"""The mail in which syzbot reports a bug."""

import re
from dataclasses import dataclass

from kfc_crash.decoding import decode
from kfc_schemas.background import Cause
from kfc_schemas.spec import Reporter
from kfc_scraper.mails import Mail, read_mbox
from kfc_scraper.texts import iso_date
from kfc_text.showing import one_line

_OPENING = re.compile(r"^syzbot (?:found the following (?:issue|crash)|has found a reproducer for|hit the)", re.M)
_LABEL = re.compile(r"^([A-Za-z][\w +]{2,24}): +(\S.*?) *$", re.M)
_TAG_LINES = re.compile(r"^Reported-by: syzbot\+(\w+)@.*\n(?:Fixes: .*\n)?", re.M)
_ADDRESS = re.compile(r"^Reported-by: (syzbot\+\w+@[\w.-]+)", re.M | re.A)
_DASHBOARD = re.compile(r"^dashboard link: +(https?://[!-~]+)", re.M)
_FOOTER = re.compile(r"^---$", re.M)
_BISECTED = re.compile(
    r"^(?:The (?:issue|bug) was bisected(?: by AI)?|syzbot has bisected this (?:issue|bug)) to:\s+"
    r"commit ([0-9a-f]{40})\s+Author:.*\s+Date: +(.*)\s+(.*)",
    re.M,
)
_X86 = ("", "amd64", "x86_64", "i386", "386")


def can_run(architecture: str) -> bool:
    return is_x86(architecture) or architecture == "arm64"


def is_x86(architecture: str) -> bool:
    """Of a crash's programs, as syzbot names it. Where it names none, the config has to tell."""
    return architecture in _X86


@dataclass(frozen=True)
class Announcement:
    extid: str
    labels: dict[str, str]
    """By their names in lower case, such as `kernel config`."""
    crash: str

    def link(self, label: str) -> str:
        """Empty for a reproducer that syzbot has revoked."""
        value = self.labels.get(label, "")
        return "" if "[OBSOLETE]" in value else value.partition(" ")[0]

    @property
    def architecture(self) -> str:
        return self.link("userspace arch")

    @property
    def console_link(self) -> str:
        return self.link("console+strace") or self.link("console output")


def best_announcement(file: bytes) -> Announcement | None:
    """Of a mail, a thread or a pasted text: the last with a reproducer, else the last; one on x86 if possible."""
    found = filter(None, (announcement_in(mail.body) for mail in reversed(mails_in(file))))
    return max(found, key=lambda each: (bool(each.link("c reproducer")), is_x86(each.architecture)), default=None)


def reporter_in(file: bytes) -> Reporter:
    """The address identifies the bug, so it is kept exactly."""
    for mail in mails_in(file):
        if address := _ADDRESS.search(mail.body):
            link = _DASHBOARD.search(mail.body)
            return Reporter(address=address[1], url=link[1] if link else "")
    return Reporter()


def reporter_at(url: str) -> Reporter:
    """Only the public dashboard's mail domain is known."""
    extid = re.fullmatch(r"https?://syzkaller\.appspot\.com/bug\?extid=([0-9a-f]+)", url)
    return Reporter(address=f"syzbot+{extid[1]}@syzkaller.appspotmail.com" if extid else "", url=url)


def mails_in(file: bytes) -> list[Mail]:
    """A pasted text counts as one."""
    text = decode(file)
    pasted = Mail(id="", ancestors=(), author="", date="", subject="", body=text)
    return list(read_mbox(text.split("\n"), lambda line, problem: None)) or [pasted]


def cause_in(body: str) -> Cause | None:
    """Never what a bisection for the fix has found."""
    found = _BISECTED.search(body)
    return Cause(commit=found[1], subject=one_line(found[3]), date=iso_date(found[2])) if found else None


def announcement_in(body: str) -> Announcement | None:
    opening = _OPENING.search(body)
    tag = _TAG_LINES.search(body, opening.end()) if opening else None
    if not (opening and tag):
        return None
    preamble = body[opening.end() : tag.start()].replace("\n[OBSOLETE] ", "\nobsolete ")
    # A bisection block repeats some labels, for another kernel.
    labels = {label.lower(): value for label, value in reversed(_LABEL.findall(preamble))}
    return Announcement(tag[1], labels, _FOOTER.split(body[tag.end() :], maxsplit=1)[0].strip("\n"))
