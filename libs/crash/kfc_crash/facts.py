"""What a report says about the fault and the machine, besides its stacks."""

import re
from functools import lru_cache

_CPU_LINE = re.compile(
    r"[Cc]omm: (?P<task>.{1,32}?) (?:Kdump: loaded )?(?:Not tainted|Tainted: (?P<taint>[A-Z ]{1,32}?)) +"
    r"(?P<kernel>\d\S*)"
)
_MODULE_FLAGS = re.compile(r"(?<![\w-])([\w-]{1,64})\(([A-Z]{1,8})[+-]?\)")
_TELLING = re.compile(
    r"\s*(?:(?:Read|Write) (?:of size|at addr)|The buggy address is located|which belongs to the cache"
    r"|(?:allocated |freed )?\d+-byte region|KASAN: .{1,40} in range|#PF: \w+ \w+ \w+ in|(?:read|write).{0,30} to 0x"
    r"|value changed: |Bytes? \S+ of \d+ (?:is|are) uninit|Local variable |(?:index|shift exponent|load of value) "
    r"|in_atomic\(\)|\S+ (?:is trying to|just changed the state)|but task is already holding|inconsistent \{"
    r"|(?:[0-9a-f]{8,16} )?\(.{1,80}\)\{[^}]{1,8}\}.{0,12}, at: \S+\+0x|\S+:\d+ .{1,80}!$|Workqueue: "
    r"|INFO: task .* likely |.{0,16}\[Hardware Error\]|.*[Oo]ut of memory: Kill|page dumped because(?!: kasan)"
    r"|unreferenced object )"
)
_DECORATION = re.compile(r"cut here|^[=\- ]*$")
_MAX_FACTS = 8


@lru_cache(maxsize=1 << 12)
def _is_telling(text: str) -> bool:
    return bool(_TELLING.match(text))


def machine(text: str) -> tuple[str | None, str, str | None]:
    """Return the kernel's release, its taint letters and the running task's name."""
    found = _CPU_LINE.search(text)
    if not found:
        return None, "", None
    return found["kernel"], (found["taint"] or "").replace(" ", ""), found["task"]


def out_of_tree_modules(text: str) -> tuple[str, ...]:
    """From `Modules linked in: zfs(PO) ext4`, which a long list carries over to the next lines."""
    listed = "\n".join(text.partition("Modules linked in:")[2].split("\n", 8)[:8]).partition("[last unloaded")[0]
    return tuple(dict.fromkeys(name for name, flags in _MODULE_FLAGS.findall(listed) if "O" in flags))


def telling_lines(before: list[str], header: str, lines: list[str]) -> tuple[str, ...]:
    """The few lines in which the kernel says what went wrong."""
    chosen = [*before[:4], header, *filter(_is_telling, lines)]
    return tuple(dict.fromkeys(text.strip() for text in chosen if not _DECORATION.search(text)))[:_MAX_FACTS]
