"""Which places of the source are in the kernel that a job built."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache

from kfc_bus.service import Work
from kfc_text.c import CONDITIONAL, breaks, without_comments
from kfc_text.showing import readable
from kfc_trace import preprocess

MARK = "  [not built]"

_SET = re.compile(r"^CONFIG_(\w+)=", re.MULTILINE)
_PLACE = re.compile(r"  (\S+):(\d+)")
_TEST = re.compile(r"\s*(!?)\s*(?:defined|IS_ENABLED|IS_BUILTIN|IS_REACHABLE)[\s(]+CONFIG_(\w+)\s*\)?\s*")
_DIRECTIVE = re.compile(r"(?:if)?(n?def)?(.*)", re.DOTALL)
_CALL = re.compile(r"\(\s*\w+\s*\)")


@dataclass(frozen=True)
class Built:
    files: Collection[str]
    options: Collection[str]
    """Those that are set, without `CONFIG_`."""

    @classmethod
    async def by(cls, work: Work) -> "Built | None":
        baseline = work.job.baseline and work.job.kernel_baseline
        if not (baseline and baseline.sources and baseline.config):
            return None
        files, config = [readable(await work.blobs.get(each)) for each in (baseline.sources, baseline.config)]
        return cls(set(files.split("\n")), set(_SET.findall(config)))

    def marked(self, lines: list[str], read: Callable[[str], bytes]) -> list[str]:
        """Marks each line of an answer that names a place which is left out."""

        @cache
        def spans(file: str) -> list[range]:
            return list(switched_off(without_comments(preprocess.narrow_text(read(file))), self.options))

        def is_left_out(file: str, line: str) -> bool:
            return file not in self.files or any(int(line) in span for span in spans(file))

        return [line + MARK if (at := _PLACE.search(line)) and is_left_out(at[1], at[2]) else line for line in lines]


def switched_off(code: str, options: Collection[str]) -> Iterator[range]:
    """The lines of the branches that these options surely leave out."""
    # For each open conditional: where its branch began, whether that is taken, and whether an earlier one was.
    branches: list[tuple[int, bool | None, bool]] = []
    line, counted = 1, 0
    for directive in CONDITIONAL.finditer(code):
        line, counted = line + breaks(code[counted : directive.start()]), directive.start()
        is_settled = False
        if directive[1] != "if" and branches:
            start, is_taken, is_settled = branches.pop()
            if is_taken is False:
                yield range(start, line)
            is_settled = is_settled or bool(is_taken)
        if directive[1] != "endif":
            branches.append((line, False if is_settled else _holds(directive[2], options), is_settled))


def _holds(rest: str, options: Collection[str]) -> bool | None:
    """`rest` follows `#if` or `#el`. None for what hangs on more than options, or on brackets."""
    form, condition = _DIRECTIVE.findall(rest)[0]
    if form:
        condition = f"{'!' * (form == 'ndef')}defined {condition}"
    if "(" in _CALL.sub("", condition):
        return None
    alternatives = []
    for alternative in condition.split("||"):
        tests = [
            test and (test[2] in options) != bool(test[1]) for test in map(_TEST.fullmatch, alternative.split("&&"))
        ]
        alternatives.append(False if False in tests else None if None in tests else True)
    return True if True in alternatives else None if None in alternatives else False
