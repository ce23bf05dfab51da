"""Finds a file's definitions by matching braces, so that a function which confuses cflow cannot hide the next."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from kfc_text.c import SOFT_BREAK, without_comments
from kfc_trace import conventions, preprocess
from kfc_trace.preprocess import Lines
from kfc_trace.units import NO_OWNER, Draft, How, Key, Kind

KEYWORDS = frozenset(
    """
    if else for while do switch case default return break continue goto sizeof typeof __typeof __typeof__ asm __asm
    __asm__ volatile __volatile__ __attribute __attribute__ _Alignof __alignof__ _Generic _Static_assert defined
    void char short int long float double signed unsigned bool const struct union enum static inline true false
    """.split()  # noqa: SIM905
)
PASTED = "KFC_PASTED"
"""Marks a name that a macro puts together with `##`."""

_MAX_HEAD = 4000
_USUAL_BLOCK = 20_000


def _nested(left: str, right: str, depth: int) -> str:
    inside = f"[^{left}{right}]*+"
    for _ in range(depth):
        inside = f"[^{left}{right}]*+(?:\\{left}{inside}\\{right}[^{left}{right}]*+)*+"
    return inside


_BLOCK = re.compile(rf"\{{{_nested('{', '}', 32)}\}}")
_IN_MARGIN = re.compile(r"\n(?![\t\n]| {3}| ?\w+:)[^\n]")
_GROUP = re.compile(rf"\b(\w++)[\s*]*+\(({_nested('(', ')', 6)})\)", re.ASCII)
_ANNOTATION = re.compile(
    r"__(?:attribute(?:__)?|(?:cond_)?acquires|releases|must_hold|aligned|section|printf|scanf|alloc_size|declspec)"
)
_AGGREGATE = re.compile(
    rf"\b(struct|union|enum)\b(?:\s++__\w++\s*+\({_nested('(', ')', 3)}\)|\s++__packed\b)*+\s*+(\w*+)\s*+\Z", re.ASCII
)
_OLD_STYLE = re.compile(r"\b\w++\s*\([\w\s,]++\)(?=\s*\w)(?:[^;(){}]++;)++\s*\Z", re.ASCII)
_POINTER_NAME = re.compile(r"\(\s*\*[\w\s]*?(\w+)\s*[\[)]", re.ASCII)
_DECORATIONS = re.compile(
    r"[\[(].*|\b__(?:attribute|aligned|section|packed|init|read_mostly|ro_after|maybe_unused|used|ref|cacheline)\w*",
    re.DOTALL,
)
_WORD = re.compile(r"\b[A-Za-z_]\w*", re.ASCII)
_STRUCT_TYPE = re.compile(r"(?:struct|union)\s+(\w+)", re.ASCII)
_MEMBER = re.compile(r"struct\s+(\w++)(?:\s+const\b|\s+__\w+(?=\s*\*))*\s*(\*?)[*\s]*(?:const\s+)?(\w+)", re.ASCII)
_ENUMERATOR = re.compile(r"[{,]\s*+([A-Za-z_]\w*+)(?=\s*[=,}])", re.ASCII)
_TYPEDEF = re.compile(r"typedef\s[^;{}]*+;")
_PASTE = re.compile(r"[ \t]?##[ \t]*")


@dataclass(slots=True)
class Body:
    """A function's or a macro's code."""

    owner: int
    line: int
    parameters: str
    text: str
    is_macro: bool = False


@dataclass(slots=True)
class Table:
    """A variable's initializer."""

    owner: int
    line: int
    name: str
    struct: str
    text: str


@dataclass
class Outline:
    bodies: list[Body] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    gaps: list[tuple[int, str]] = field(default_factory=list)
    """The declarations between blocks, with their first lines."""
    functions: set[str] = field(default_factory=set)


def outline(source: str, draft: Draft) -> Outline:
    """Writes the definitions to `draft`, and returns the code that may use other names."""
    found = Outline()
    draft.includes = preprocess.includes(source)
    text = without_comments(source)
    draft.file_under(Key.DEFINES_MACRO, preprocess.macro_names(text))
    for line, name, parameters, body in preprocess.active_macros(text):
        start = line + (parameters or "").count(SOFT_BREAK)
        owner = draft.define(name, Kind.MACRO, line, line, start + body.count("\n"), static=True)
        if parameters is None and body.strip().isidentifier():
            draft.use(body.strip(), How.CALL, line, owner)
        elif "(" in body:
            code = _PASTE.sub(PASTED, body).replace("#", " ") if "#" in body else body
            found.bodies.append(Body(owner, start, parameters or "", code, is_macro=True))
    _Reader(preprocess.without_directives(text), draft, found).read()
    return found


class _Reader:
    def __init__(self, code: str, draft: Draft, found: Outline) -> None:
        self._code = code
        self._lines = Lines(code)
        self._draft = draft
        self._found = found

    def read(self) -> None:
        code, done = self._code, 0
        for after, head, start, end in self._blocks(0, len(code)):
            self._gap(after, head)
            text = code[head:start].rstrip()
            if not text and (old_style := _OLD_STYLE.search(code, max(after, start - 500), start)):
                head = max(code.rfind(";", after, old_style.start()) + 1, after)
                self._function(head, code[head : code.index(")", old_style.start()) + 1], start, end)
            elif text.endswith("="):
                self._table(head, text[:-1], start, end)
            elif text.endswith(")") or not self._aggregate(head, start, end):
                self._function(head, text, start, end)
            done = end
        self._gap(done, len(code))

    def _blocks(self, position: int, limit: int) -> Iterator[tuple[int, int, int, int]]:
        """Where the previous block ended, and where this one's declaration begins, its brace opens and it ends."""
        code = self._code
        while (start := code.find("{", position, limit)) >= 0:
            head = max(code.rfind(";", position, start) + 1, position, start - _MAX_HEAD)
            if code[max(head, start - 20) : start].split()[-1:] == ["extern"]:
                end = start + 1
            else:
                end = _block_end(code, start, limit)
            yield position, head, start, end
            position = end

    def _gap(self, start: int, end: int) -> None:
        if end - start < 4:
            return
        self._found.gaps.append((self._lines.at(start), self._code[start:end]))
        for match in _TYPEDEF.finditer(self._code, start, end):
            if name := _declared_name(match[0][:-1]):
                first, last = self._lines.at(match.start()), self._lines.at(match.end())
                self._draft.define(name, Kind.TYPEDEF, first, first, last)

    def _function(self, head: int, text: str, start: int, end: int) -> None:
        group = _declarator(text, 0, len(text))
        if group is None or text.count("(") > text.count(")"):
            return
        name, parameters, is_syscall = group[1], group[2], False
        if name.isupper() and (argument := _WORD.match(parameters.lstrip())):
            name, is_syscall = conventions.defined_by(name, argument[0]) or (name, False)
        lead = _own_lead(text[: group.start()])
        at = self._lines.at
        first, line, opening = at(head + group.start() - len(lead)), at(head + group.start()), at(start)
        static = "static" in lead or "STATIC" in lead
        owner = self._draft.define(name, Kind.FUNCTION, line, first, at(end), static)
        if is_syscall:
            self._draft.use(name, How.ARGUMENT, line, NO_OWNER, via=conventions.SYSCALL_TABLE)
        self._found.functions.add(name)
        self._found.bodies.append(Body(owner, opening, parameters, self._code[start:end]))

    def _table(self, head: int, text: str, start: int, end: int) -> None:
        lead = _own_lead(text)
        if name := _declared_name(lead):
            at = self._lines.at
            first, opening = at(head + len(text) - len(lead)), at(start)
            owner = self._draft.define(name, Kind.VARIABLE, first, first, at(end), "static" in lead)
            struct = None if "(*" in lead else _STRUCT_TYPE.search(lead)
            self._found.tables.append(Table(owner, opening, name, struct[1] if struct else "", self._code[start:end]))

    def _aggregate(self, head: int, start: int, end: int) -> bool:
        code = self._code
        match = _AGGREGATE.search(code, head, start)
        if match is None:
            return False
        kind, body = Kind(match[1]), code[start:end]
        first, last = self._lines.at(match.start()), self._lines.at(end)
        members = ",".join([f"{name}:{star}{struct}" for struct, star, name in _MEMBER.findall(body)])
        if match[2]:
            self._draft.define(match[2], kind, first, first, last, members=members)
        if "typedef" in code[head : match.start()]:
            for declarator in code[end : end + 300].partition(";")[0].split(","):
                if name := _declared_name(declarator):
                    self._draft.define(name, Kind.TYPEDEF, first, first, last)
        if kind is Kind.ENUM:
            for name in _ENUMERATOR.findall(body):
                self._draft.define(name, Kind.ENUMERATOR, first, first, last)
        elif body.count("{") > 1 and _BLOCK.fullmatch(body):
            for _, *inner in self._blocks(start + 1, end - 1):
                self._aggregate(*inner)
        return True


def _block_end(code: str, start: int, limit: int) -> int:
    # A block that is laid out as usual ends at the first brace in the margin, which is far quicker to find.
    if code.startswith("{\n", start) and (margin := _IN_MARGIN.search(code, start, min(limit, start + _USUAL_BLOCK))):
        end = margin.end()
        if margin[0] == "\n}" and code.count("{", start, end) == code.count("}", start, end):
            return end
    if block := _BLOCK.match(code, start, limit):
        return block.end()
    # The braces do not match, as happens in the middle of an edit. Indentation is all that is left.
    found = code.find("\n}", start, limit)
    return found + 2 if found >= 0 else limit


def _declarator(text: str, start: int, end: int) -> re.Match[str] | None:
    """A function's name and parameters, among its attributes and whatever macro calls precede it."""
    for group in reversed(list(_GROUP.finditer(text, start, end))):
        if group[2].lstrip().startswith("*"):
            # It returns a pointer to a function.
            return _declarator(text, *group.span(2))
        if group[1] not in KEYWORDS and not _ANNOTATION.fullmatch(group[1]):
            return group
    return None


def _own_lead(text: str) -> str:
    """What follows the last empty line."""
    return text[text.rstrip().rfind("\n\n") + 1 :].lstrip()


def _declared_name(declaration: str) -> str | None:
    if "(" in declaration:
        pointer = _POINTER_NAME.search(declaration)
        if pointer and pointer.start() == declaration.index("("):
            return pointer[1]
    words: list[str] = _WORD.findall(_DECORATIONS.sub(" ", declaration))
    return words[-1] if words and words[-1] not in KEYWORDS else None
