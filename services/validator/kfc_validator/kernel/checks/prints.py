"""What the patch's own messages put on the console, such as debug prints that are left from an experiment."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence

from kfc_text.showing import readable
from kfc_validator.findings import Finding
from kfc_validator.kernel.checks.new_warnings import remarks
from kfc_validator.kernel.flags.source import ChangedFile
from kfc_validator.kernel.trial import Check, Trial

_PRINT = re.compile(
    r'\b(?:\w*printk\w*|\w+_(?:emerg|alert|crit|err|warn|notice|info|cont)\w*)\s*\([^;"]*"((?:[^"\\]|\\.)+)"'
)
_CONVERSION = re.compile(r"%[-+ #\d.*]*(?:p[A-Za-z\d]*|[hlzt]*[a-zA-Z%])|\\[^n]")
_STAMP = re.compile(r"^(?:\[[^]]*\])+ ?")
_TELLING_LETTERS = 3


class Prints(Check):
    name = "prints"

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        blobs = patched.work.blobs
        consoles = [await blobs.get(patched.evidence["boot_console"]), *(run.console for run in patched.runs)]
        usual = [await blobs.get(run.console) for run in patched.baseline.runs[:1] if run.console]
        for remark in remarks("console", list(printed(patched.files, consoles, usual))):
            yield remark


def printed(files: Sequence[ChangedFile], consoles: Sequence[bytes], usual: Sequence[bytes]) -> Iterator[str]:
    """The first line from each new format. Any other message may be an old one that the crash used to cut off."""
    known = set(_lines(usual))
    lines = [line for line in dict.fromkeys(_lines(consoles)) if line not in known and not line.startswith("kfc: ")]
    for file in files:
        old, new = (_PRINT.findall(text) for text in (file.before, file.after))
        for text in dict.fromkeys(text for text in new if text not in old):
            parts = _CONVERSION.split(text.removeprefix("\\n").partition("\\n")[0])
            pattern = re.compile(".*?".join(map(re.escape, parts)))
            # A format such as "%s:%d" fits anything, so its line must name a changed function.
            is_telling = len(re.findall(r"\w", "".join(parts))) >= _TELLING_LETTERS
            names = [""] if is_telling else list(filter(None, file.changed_functions))
            if line := next(
                (line for line in lines if any(map(line.__contains__, names)) and pattern.search(line)), ""
            ):
                yield f'{file.path} now prints "{line}"; take it out unless users need it'


def _lines(consoles: Sequence[bytes]) -> Iterator[str]:
    return (_STAMP.sub("", line)[:300] for console in consoles for line in readable(console).splitlines())
