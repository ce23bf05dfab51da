"""What a kernel's source says about its reports: the functions that only make them, and the lines that open them.

`python -m benchmarks.reporters TREE...` makes kfc_crash's from_source.txt again.
With `--headers` it lists the opening lines instead, each with the title that it gets today.
"""

import argparse
import ast
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kfc_crash.frames import TOP_FOLDERS
from kfc_crash.functions import DISPATCHERS, HELPERS, REPORTING, TABLE_FILE, TRAPS
from kfc_crash.rules import match_header

# Every function in these files has the role.
_FILES = {
    "reporting": r"""
        mm/(?:k[am]san/(?!quarantine)|kfence/)\w+\.c | kernel/kcsan/\w+\.c | kernel/(?:panic|stacktrace|watchdog\w*)\.c
      | lib/(?:ubsan|bug|dump_stack|nmi_backtrace)\.c | arch/\w+/kernel/(?:dumpstack\w*|stacktrace)\.c
    """,
    "traps": r"""
        arch/\w+/(?:mm/(?:fault\w*|extable)|kernel/(?:traps\w*|nmi|cet|cfi|debug-monitors|entry-common|doublefault\w*))\.c
    """,
    "library": r"""
        kernel/locking/(?!lockdep_proc|lock_events)\w+\.c | kernel/sched/completion\.c | arch/\w+/lib/(?:mem|str)\w+\.c
      | kernel/dma/debug\.c | mm/(?:usercopy|failslab|fail_page_alloc|page_table_check)\.c
      | lib/(?:debugobjects|list_debug|refcount|ref_tracker|string|kasprintf|kstrtox|hexdump|rbtree|plist|usercopy
          |strncpy_from_user|strnlen_user|smp_processor_id|dec_and_lock|find_bit)\.c
    """,
    "allocator": r"mm/(?:sl[auo]b|slab_common)\.c",
}
_ROLES = {role: re.compile(pattern, re.VERBOSE) for role, pattern in _FILES.items()}
_FOLDERS = ("arch", "block", "drivers", "fs", "init", "kernel", "lib", "mm", "net", "security", "sound")
_TESTS = re.compile(r"test|torture|kunit|/boot/|/tools/|/vdso|/purgatory/")
_NOT_CALLED_ON_A_FAULT = re.compile(
    r"\b(?:__init|seq_file|\w+_attribute|ctl_table|struct file \*|work_struct|sys_\w+)\b"
)

_DEFINITION = re.compile(r"^((?:\w[^\n(){};#]*\n)?[^\s(){};#][^\n(){};]*?)?\b(\w+)(\([^;{}]*\))\s*\Z", re.M)
_COMMENT = re.compile(r"/\*.*?\*/", re.S)
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')
_CALL = re.compile(r"\b(\w+)\s*\(")
_PRINT = re.compile(r"\w*printk\w*|\w*print\w+|\w+_(?:emerg|alert|crit|err|warn|notice|info|cont)(?:_once|_rate\w+)?")
_HARMLESS = re.compile(r"if|for|while|switch|sizeof|return|(?:un)?likely|va_\w+|[A-Z_]+|\w*(?:dump|show|taint|name)\w*")
_STOPS = re.compile(r"^\t(?:(?:panic|BUG)\(|WARN(?:_ON)?(?:_ONCE)?\((?:1|true)\b)", re.M)
_FAULT_WORDS = re.compile(r"(?:^|_)(?:assert\w*|bad|bug|corrupt\w*|err|error|fail|failed|panic|report|warn)(?:_|$)")
_CHECKED_BY_THE_ALLOCATORS = re.compile(r"mm/(?:sl[au]b|page_alloc|page_poison|mempool)\.c")
_CHECK_WORDS = re.compile(r"(?:^|_)(?:checks?|debug|verify|print)(?:_|$)")
_TEXT = rf"(?:KERN_\w+\s*)?((?:{_STRING.pattern}\s*)+)"
_STATEMENT = re.compile(
    rf"\b(?:pr_(?:emerg|alert|crit|err|warn)\w*|printk\w*|(?:nmi_)?panic|die\w*)\((?:regs, )?{_TEXT}"
)
_SHOWS_STACK = re.compile(r"\b(?:dump_stack\w*|show_regs|show_stack|sched_show_task|die\w*|BUG|oops_begin)\(")
_CONVERSION = re.compile(r"%[-#0-9.*]*(?:ll|l|z|h)?(p[A-Za-z]*|[a-zA-Z])")
_MADE_UP = {"s": "foo", "pS": "foo_tx+0x1d/0x90", "pB": "foo_tx+0x1d/0x90", "ps": "foo_tx"}
_CORE = ("kernel/", "lib/", "mm/")
_MAX_OTHER_CALLS = 5
_BY_PATTERN = {"reporting": REPORTING, "traps": TRAPS, "library": HELPERS}
_NOTICE = "Names from the source of Linux 5.10, 6.12 and 7.2, written by `python -m benchmarks.reporters`."


class Function(NamedTuple):
    file: str
    name: str
    signature: str
    body: str


def functions(tree: Path, folders: tuple[str, ...] = _FOLDERS) -> Iterator[Function]:
    """The kernel's style puts a function's braces, and no others, alone in the first column."""
    for path in sorted(path for folder in folders for path in (tree / folder).rglob("*.c")):
        if not _TESTS.search(file := str(path.relative_to(tree))):
            before, *pieces = path.read_text(encoding="latin-1").split("\n{\n")
            for piece in pieces:
                if found := _DEFINITION.search(before[-400:].rpartition("\n\n")[2].rpartition("*/\n")[2]):
                    yield Function(file, found[2], found[0], piece.partition("\n}")[0])
                before = piece


def _role_by_file(function: Function) -> str | None:
    if _CHECKED_BY_THE_ALLOCATORS.fullmatch(function.file) and _CHECK_WORDS.search(function.name):
        return "library"
    return next((role for role, files in _ROLES.items() if files.fullmatch(function.file)), None)


def _only_reporting(named_for_a_fault: list[Function]) -> set[Function]:
    """Those that show a stack, or call one in their file that does, and do next to nothing else."""
    found: set[Function] = set()
    known: set[tuple[str, str]] = set()
    codes = {each: _STRING.sub('""', _COMMENT.sub("", each.body)) for each in named_for_a_fault}
    calls = {each: set(_CALL.findall(code)) for each, code in codes.items()}

    def reports(function: Function) -> bool:
        called = calls[function]
        others = [name for name in called if not _PRINT.fullmatch(name) and not _HARMLESS.fullmatch(name)]
        stops = _STOPS.search(codes[function]) and any(map(_PRINT.fullmatch, called))
        passes_on = function.file.startswith(_CORE) and any((function.file, name) in known for name in called)
        does_little = len(others) <= _MAX_OTHER_CALLS or function.name.lstrip("_").startswith(("print_", "report_"))
        return bool("dump_stack" in called or stops or passes_on) and does_little

    while more := {each for each in named_for_a_fault if each not in found and reports(each)}:
        found |= more
        known |= {(each.file, each.name) for each in more}
    return found


def table(trees: list[Path]) -> dict[str, list[str]]:
    """A stack gives only a name, so one that other code also uses is left out, and so is a single word."""
    roles: dict[str, set[str]] = defaultdict(set)
    undecided = []
    ordinary = set()
    for function in (function for tree in trees for function in functions(tree)):
        if _NOT_CALLED_ON_A_FAULT.search(function.signature):
            continue
        if role := _role_by_file(function):
            roles[function.name].add(role)
        elif _FAULT_WORDS.search(function.name) and "handler" not in function.name:
            undecided.append(function)
        elif not function.file.startswith("arch/"):
            ordinary.add(function.name)
    reporting = _only_reporting(undecided)
    for function in reporting:
        roles[function.name].add("library")
    # What one release or config defines in a file is the same function as its namesake there.
    places = {(each.file, each.name) for each in reporting}
    others = (each for each in undecided if (each.file, each.name) not in places)
    ordinary |= {each.name for each in others if not each.file.startswith("arch/")}
    names = sorted(name for name in roles.keys() - ordinary if "_" in name.strip("_") and not name.isupper())
    first = {name: min(roles[name], key=list(_FILES).index) for name in names if name not in DISPATCHERS}
    # What a pattern already covers need not be listed.
    first = {
        name: role
        for name, role in first.items()
        if role not in _BY_PATTERN or not _BY_PATTERN[role].has_pattern_for(name)
    }
    folders = {f"{top}/{each.name}" for tree in trees for top in TOP_FOLDERS for each in tree.glob(f"{top}/*/")}
    return {role: [name for name in first if first[name] == role] for role in _FILES} | {"folders": sorted(folders)}


class Header(NamedTuple):
    function: Function
    text: str
    shown_by: str
    """The call that shows the stack."""


def headers(tree: Path, folders: tuple[str, ...] = ("arch", "init", "kernel", "lib", "mm")) -> Iterator[Header]:
    """The format of the first message before each call that shows a stack."""
    for function in functions(tree, folders):
        start = 0
        for shown in _SHOWS_STACK.finditer(function.body):
            end = function.body.find(";", shown.end())
            statements = _STATEMENT.findall(function.body, start, end)
            texts = ("".join(map(_unquoted, _STRING.findall(each))).strip().partition("\n")[0] for each in statements)
            if text := next((text for text in texts if re.search("[A-Za-z]{3}", text) and "cut here" not in text), ""):
                yield Header(function, text, shown[0].rstrip("("))
            start = end


def _unquoted(literal: str) -> str:
    return str(ast.literal_eval(re.sub(r'\\(?![nt"\\])', "", literal)))


def filled(text: str, values: tuple[object, ...] = ()) -> str:
    """A format with these values, and then made-up ones."""
    given = iter(values)

    def value(found: re.Match[str]) -> str:
        return str(next(given, _MADE_UP.get(found[1], "ffff888004a1c008" if found[1][0] in "pxX" else 7)))

    return _CONVERSION.sub(value, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trees", nargs="+", type=Path)
    parser.add_argument("--headers", action="store_true")
    args = parser.parse_args()
    if not args.headers:
        rows = (
            f"{role}:\n{textwrap.fill(' '.join(names), 120, break_on_hyphens=False)}"
            for role, names in table(args.trees).items()
        )
        TABLE_FILE.write_text("\n\n".join([_NOTICE, *rows]) + "\n", encoding="utf-8")
        return
    for file, text in sorted({(each.function.file, each.text) for tree in args.trees for each in headers(tree)}):
        header = match_header(filled(text))
        print(file, text, header[0].title if header else "", sep="\t")


if __name__ == "__main__":
    main()
