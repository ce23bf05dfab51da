"""Finding the crash, the patch and the author's own words in a message."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from kfc_crash.parser import parse
from kfc_history.cases import Fix
from kfc_text.diffs import changed_files, lines_of

CRASH_HINT = (
    r"\+0x[0-9a-f]+/0x|Call [Tt]race|BUG:|BUG at|WARNING:|INFO:|UBSAN:|Oops|Kernel panic|unreferenced object"
    r"|general protection fault|Unable to handle|unregister_netdevice:"
)
"""A cheap first test, in the syntax that git and Python share."""

_HINT = re.compile(CRASH_HINT)
_EXTID = re.compile(r"syzbot\+([0-9a-f]{20})\b")
_DIFF_START = re.compile(r"^(?:diff --git \S.*|--- \S.*\n\+\+\+ \S.*\n@@ -\d.*)$", re.M)
_DIFF_HEADER = re.compile(r"diff |Index: |={20}|index |--- \S|\+\+\+ \S|\\|(?:old|new|deleted|similarity|rename|copy) ")
_SIGNATURE = re.compile(r"^(?:-- ?|_{20,}|-{3,} ?Original Message ?-{3,})$", re.M | re.I)
_ATTRIBUTION = re.compile(r"^(?:On .{0,200}\n)?.{0,200}\b(?:wrote|writes|said)(?: on .{0,60})?: *\n+(?=>)", re.M)
_QUOTE = re.compile(r"^ {0,2}>.*\n?", re.M)


def crash_in(text: str) -> tuple[str, str] | None:
    """The title and the text of the first crash, preferring one that is whole."""
    crash = min(parse(text) if _HINT.search(text) else (), key=lambda report: report.corrupted, default=None)
    return (crash.title, crash.text) if crash else None


def syzbot_ids(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_EXTID.findall(text)))


def split_diff(text: str) -> tuple[str, str]:
    """What comes before the patch, and the patch. Hunks are counted, as a signature looks like a removed line."""
    start = _DIFF_START.search(text)
    if start is None:
        return text, ""
    kept = []
    for line in lines_of(text[start.start() :] + "\n"):
        if (line.old, line.new) != (None, None) or line.kind == "hunk" or _DIFF_HEADER.match(line.text):
            # Mail programs and editors drop the one space of an empty context line.
            kept.append(line.text or " ")
        elif line.text:
            break
    return text[: start.start()], "\n".join(kept) + "\n"


def fix_of(diff: str, *, commit: str = "", subject: str = "", message: str = "", merged: bool | None = None) -> Fix:
    # A mail program may have made spaces of the tab before a file's date.
    files = dict.fromkeys(name.partition(" ")[0] for name in changed_files(diff))
    return Fix(commit=commit, subject=subject, message=message.strip(), diff=diff, files=tuple(files), merged=merged)


def own_words(text: str) -> str:
    """Without quotes, their introductions and the signature."""
    text = _QUOTE.sub("", _ATTRIBUTION.sub("", text))
    return re.sub(r"\n{3,}", "\n\n", _SIGNATURE.split(text, maxsplit=1)[0]).strip("\n").rstrip()


def iso_date(text: str) -> str:
    """From ISO 8601, a mail's date or git's. In UTC; empty if it is none of these."""
    text = re.sub(r"^(\d{4})[/.](\d\d)[/.](\d\d)", r"\1-\2-\3", text.strip())
    try:
        if re.fullmatch(r"\d{1,2} [A-Za-z]{3,9} \d{4}", text):
            return parsedate_to_datetime(f"{text} 00:00").date().isoformat()
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return datetime.fromisoformat(text).date().isoformat()
        if seconds := re.fullmatch(r"(\d{9,10})(?: [+-]\d{4})?", text):
            moment = datetime.fromtimestamp(int(seconds[1]), UTC)
        elif re.match(r"\d{4}-", text):
            moment = datetime.fromisoformat(re.sub(r" (?=[+-]\d\d:?\d\d$)| UTC$", "", text))
        else:
            moment = parsedate_to_datetime(text)
        return f"{moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    except (ValueError, OverflowError):
        return ""
