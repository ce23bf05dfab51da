"""Reading a unified diff out of the text around it."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from kfc_text.diffs import NO_FILE, git_names, hunk_header, lines_of, unquote
from kfc_workspace.diffs import PatchDoesNotApply
from kfc_workspace.files import Mode
from kfc_workspace.mending.sections import Hunk, Section

HEADER = re.compile(rb"^(?:diff --git |--- .*\n\+\+\+ )", re.MULTILINE)

_FIELD = re.compile(
    rb"((?:old|new|new file|deleted file) mode|(?:rename|copy) (?:from|to)|(?:dis)?similarity index|index) (.*)"
)
_IDS = re.compile(r"([0-9a-f]+)\.\.([0-9a-f]+)")
_NAME = re.compile(r'("(?:[^"\\]|\\.)*"|[^\t]*?)(?:\t(.*)| (\d{4}-\d\d-\d\d \d\d:.*))?')
_BINARY_LINE = re.compile(rb"(?:literal|delta) \d+|[A-Za-z](?:[!-~]{5})+|")
_FENCE = re.compile(rb"```|~~~")
_EPOCH = ("1970-01-01", "1969-12-31", "(nonexistent)")
_SIGNS = (b" ", b"+", b"-", b"\\")
_OTHER_FORMS = {
    rb"(?m)^\*\*\* .*\n--- .*\n\*{15}": "it is a context diff; make it with `diff -u`",
    rb"(?m)^\d+(,\d+)?[acd]\d+(,\d+)?\n[<>] ": "it names no file and has no context; make it with `diff -u`",
    rb"(?m)^@@ -\d": "its hunks name no file; the `---` and `+++` lines are missing",
    rb"(?:[ -~]\0){8}": "it seems to be in UTF-16 with no byte order mark; save it with one, or as UTF-8",
}


def sections(text: bytes, actions: list[str]) -> list[Section]:
    return list(_Reader(text, actions).sections())


def why_none(text: bytes) -> str:
    return next((why for form, why in _OTHER_FORMS.items() if re.search(form, text)), "it has no unified diff")


class _Reader:
    def __init__(self, text: bytes, actions: list[str]) -> None:
        self._lines = text.split(b"\n")[:-1]
        self._at = 0
        self._actions = actions

    def sections(self) -> Iterator[Section]:
        end = None
        while self._at < len(self._lines):
            start, line = self._at, self._line(self._at)
            if line.startswith(b"diff --git ") or self._starts_file(start):
                section = self._git_section() if line.startswith(b"diff") else self._plain_section()
                if start and _FENCE.match(self._line(start - 1)):
                    self._actions.append("removed the Markdown fence")
                if section:
                    yield replace(section, starts_patch=start != end)
                end = self._at
            elif line.startswith((b"diff --cc ", b"diff --combined ")):
                raise PatchDoesNotApply("it is the combined diff of a merge; make it against one parent")
            elif end is not None and line.startswith(b"@@ -"):
                raise self._corrupt("this hunk is cut off from its file, as when a long line was wrapped")
            else:
                self._at += 1

    def _line(self, index: int) -> bytes:
        return self._lines[index] if index < len(self._lines) else b""

    def _starts_file(self, index: int) -> bool:
        return all(self._line(index + n).startswith(start) for n, start in enumerate((b"--- ", b"+++ ", b"@@")))

    def _corrupt(self, why: str) -> PatchDoesNotApply:
        return PatchDoesNotApply(f"corrupt patch at line {self._at + 1}: {why}")

    def _plain_section(self, *, is_counted: bool = False) -> Section:
        (old, old_time), (new, new_time) = (_name_and_time(self._line(self._at + n)[4:]) for n in (0, 1))
        self._at += 2
        hunks = tuple(self._hunks(is_counted))
        # For `diff -N`, a file that is missing dates from the start of 1970.
        if old == NO_FILE or (old_time.startswith(_EPOCH) and not any(hunk.old for hunk in hunks)):
            return Section(old=new if old == NO_FILE else old, new=new, kind="create", hunks=hunks)
        if new == NO_FILE or (new_time.startswith(_EPOCH) and not any(hunk.new for hunk in hunks)):
            return Section(old=old, new=old if new == NO_FILE else new, kind="delete", hunks=hunks)
        return Section(old=old, new=new, hunks=hunks)

    def _git_section(self) -> Section | None:
        header = os.fsdecode(self._line(self._at).removeprefix(b"diff --git "))
        self._at += 1
        fields = {}
        while field := _FIELD.fullmatch(self._line(self._at)):
            fields[field[1].decode()] = os.fsdecode(field[2])
            self._at += 1
        has_hunks = self._starts_file(self._at)
        section = self._plain_section(is_counted="index" in fields) if has_hunks else Section(old="", new="")
        section = _with_git_names(section, header, fields)
        if any(value.endswith("160000") for name, value in fields.items() if name.endswith(("mode", "index"))):
            if "index" in fields:
                raise PatchDoesNotApply(f"{section.new}: a patch cannot move a submodule to another commit")
            return None
        old_lines = (line for hunk in section.hunks or () for line in hunk.old)
        if "index" not in fields and any(line.startswith(b"Subproject commit ") for line in old_lines):
            # Git's remark that a submodule has changes, which it does not show.
            return None
        if ids := _IDS.match(fields.get("index", "")):
            section = replace(section, ids=(ids[1], ids[2]))
        if mode := fields.get("new mode") or fields.get("new file mode") or fields.get("deleted file mode"):
            section = replace(section, mode=self._mode(mode))
        return section if has_hunks else self._without_hunks(section)

    def _without_hunks(self, section: Section) -> Section:
        line = self._line(self._at)
        if line == b"GIT binary patch":
            return replace(section, binary=self._binary())
        if section.kind == "delete" and section.ids:
            return replace(section, hunks=None)
        if line.startswith(b"Binary files "):
            raise PatchDoesNotApply(f"{section.new}: its binary data is missing; make the patch with --binary")
        if line.startswith((b"--- ", b"@@")) or (section.kind == "change" and not section.mode):
            raise self._corrupt(f"the changes to {section.new} are missing")
        return section

    def _mode(self, digits: str) -> Mode:
        if not re.fullmatch(r"1[02]0[0-7]{3}", digits):
            raise self._corrupt(f"{digits} is no file's mode")
        return Mode.from_git(digits)

    def _binary(self) -> bytes:
        start = self._at
        self._at += 1
        while self._at < len(self._lines) and _BINARY_LINE.fullmatch(self._line(self._at)):
            self._at += 1
        return b"\n".join(self._lines[start : self._at]) + b"\n\n"

    def _hunks(self, is_counted: bool) -> Iterator[Hunk]:
        """`is_counted` says that a program wrote the counts."""
        while self._line(self._at).startswith(b"@@"):
            header = hunk_header(os.fsdecode(self._line(self._at)))
            self._at += 1
            stated = (header.old_count, header.new_count) if header else None
            body = self._body(stated, is_counted)
            if stated and _counts(body) != stated:
                self._actions.append("corrected the hunk counts")
            start = max(header.old_start - bool(header.old_count), 0) if header else None
            yield Hunk(_with_line_ends(body), start)
            following = self._at
            while following < len(self._lines) and not self._line(following).strip():
                following += 1
            if self._line(following).startswith(b"@@"):
                self._at = following

    def _body(self, stated: tuple[int, int] | None, is_counted: bool) -> list[bytes]:
        """Git would take a count that is too low at its word, and drop the rest of the hunk."""
        start = end = self._at
        while end < len(self._lines) and self._line(end)[:1] in (*_SIGNS, b"", b"\r") and not self._starts_file(end):
            end += 1
        run = self._lines[start:end]
        size = _size_by_counts(self._lines[start - 1], run)
        if _counts(run[:size]) != stated or _goes_on(run[size:]):
            size = _size_by_looks(run)
        body, self._at = run[:size], start + size
        if stated and any(found < wanted for found, wanted in zip(_counts(body), stated, strict=True)):
            self._require_whole(body, end, is_counted)
        if not any(line.startswith((b"+", b"-")) for line in body) and _counts(body) != stated:
            raise self._corrupt("the hunk has no line that starts with + or -")
        return body

    def _require_whole(self, body: list[bytes], end: int, is_counted: bool) -> None:
        """A hunk that is shorter than it says has wrong counts, or has lost its end."""
        line, following = self._line(end), self._line(end + 1)
        is_boundary = line.startswith((b"@@", b"diff ", b"--- ", b"Index: ")) or _FENCE.match(line)
        if self._at == end < len(self._lines) and not is_boundary and (is_counted or following[:1] in _SIGNS):
            raise self._corrupt("this line of a hunk starts with no space, + or -, as when a long line was wrapped")
        if is_counted and self._at == len(self._lines) and not (body and body[-1].startswith(b" ")):
            raise self._corrupt("it ends in the middle of a change")


def _size_by_counts(header: bytes, run: list[bytes]) -> int:
    _, *lines = lines_of(os.fsdecode(b"\n".join([header, *run, b""])))
    return len(list(takewhile(lambda line: line.is_counted or line.text.startswith("\\"), lines)))


def _goes_on(rest: list[bytes]) -> bool:
    return any(line.startswith((b"+", b"-")) for line in rest[: _size_by_looks(rest)])


def _size_by_looks(run: list[bytes]) -> int:
    """Without the empty lines, a mail's signature or a list in prose that may follow."""
    size = len(run)
    while size and (not run[size - 1].strip(b"\r") or run[size - 1].rstrip() in (b"--", b"---")):
        size -= 1
    listed = size
    while listed and run[listed - 1].startswith((b"- ", b"---")):
        listed -= 1
    if 0 < listed < size and not run[listed - 1].strip(b"\r"):
        return _size_by_looks(run[:listed])
    return size


def _counts(body: list[bytes]) -> tuple[int, int]:
    old, new = (sum(not line.startswith((other, b"\\")) for line in body) for other in (b"+", b"-"))
    return old, new


def _with_line_ends(body: list[bytes]) -> tuple[bytes, ...]:
    lines: list[bytes] = []
    for line in body:
        if not line.startswith(b"\\"):
            lines.append((line if line[:1] in _SIGNS else b" " + line) + b"\n")
        elif lines:
            lines[-1] = lines[-1].removesuffix(b"\n")
    return tuple(lines)


def _name_and_time(text: bytes) -> tuple[str, str]:
    found = _NAME.fullmatch(os.fsdecode(text))
    assert found
    return _unquoted(found[1].strip()), found[2] or found[3] or ""


def _unquoted(name: str) -> str:
    try:
        return unquote(name)
    except UnicodeError:
        raise PatchDoesNotApply(f"corrupt patch: {name} is no file's name") from None


def _with_git_names(section: Section, header: str, fields: dict[str, str]) -> Section:
    section = replace(section, is_from_git=True)
    for kind in ("rename", "copy"):
        if f"{kind} from" in fields and f"{kind} to" in fields:
            old, new = (_unquoted(fields[f"{kind} {end}"]) for end in ("from", "to"))
            if header != f"{fields[f'{kind} from']} {fields[f'{kind} to']}":
                old, new = f"a/{old}", f"b/{new}"
            return replace(section, old=old, new=new, kind=kind)
    if "new file mode" in fields or "deleted file mode" in fields:
        section = replace(section, kind="create" if "new file mode" in fields else "delete")
    if section.old and section.kind == "change":
        return section
    if names := git_names(header):
        return replace(section, old=_unquoted(names[0]), new=_unquoted(names[1]))
    if not section.old:
        raise PatchDoesNotApply(f"corrupt patch: `diff --git {header}` names no one file")
    return section
