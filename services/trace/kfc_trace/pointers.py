"""What cflow does not see: where functions' addresses go, and the calls that are made through them."""

import re
from collections.abc import Iterator
from itertools import filterfalse

from kfc_trace.conventions import RUNNERS
from kfc_trace.outline import KEYWORDS, PASTED, Body, Outline, Table
from kfc_trace.preprocess import Lines
from kfc_trace.units import NO_OWNER, Draft, How

# A name with no small letter is a constant.
_NAME = r"(?:[A-Z_][A-Z_0-9]*+)?[a-z]\w*+"
_INDEX = r"(?:\[[^\]\n]*+\]+)*+"
_CHAIN = rf"\w++{_INDEX}(?:(?:->|\.)\w++{_INDEX})*+"
_REACH = 600

_SEPARATORS = bytes.maketrans(b";){}?:&\n\t", b",,,,,,   ")
_RETURNED = re.compile(rf"return &?({_NAME});", re.ASCII)
_ENDS_VALUE = re.compile(r"\s?[,;)}:]")
_ENTRY = re.compile(rf"(?:\.(\w++)\s*+=|[,({{=])\s*+(?:\([\w *]+\)\s*)?&?({_NAME})(?=\s*+[,)}}])", re.ASCII)
_MEMBER_CALL = re.compile(r"[>.](?<![^-]>)[A-Za-z_]\w*+(?=\)?\(| \()", re.ASCII)
_ELEMENT_CALL = re.compile(r"\](?=\)?\()")
# Calls its first argument. The others are guesses at its value.
_INDIRECT_CALL = re.compile(rf"INDIRECT_CALL_\w++\(\s*+(?:READ_ONCE\()?{_CHAIN}", re.ASCII)
_DEREFERENCED = re.compile(r"\(\*\s*(\w+)\)\s*\(", re.ASCII)
_CHAIN_AT_END = re.compile(rf"(->|\.|(?<!\w))({_CHAIN})\Z", re.ASCII)
_COPIED_MEMBER = re.compile(rf"\b(\w++)(?:\)\s*\([^()]*\))? = (?:READ_ONCE\()?{_CHAIN}", re.ASCII)
_CAST_AT_END = re.compile(r"\([\w *]+\)\Z", re.ASCII)
_STEP = re.compile(r"\[[^\]]*\]+|(\w+)", re.ASCII)
_STRUCT_VARIABLE = re.compile(r"struct\s+(\w++)(?:\s+const\b|\s+__\w+(?=\s*\*))*[\s*]+(?:const\s+)?(\w+)", re.ASCII)
# Their arguments are members and labels, which may share a function's name.
_TAKES_NO_FUNCTION = re.compile(r"container_of|offsetof|for_each|list_\w*entry|rb_entry|struct_size|from_timer")
_LAST_WORD = re.compile(r"\b(\w+)\s*\Z", re.ASCII)
_WORD = re.compile(r"\w+", re.ASCII)
_REGISTRATION = re.compile(r"\n(?:static )?(\w++)\(([^()]*+)\)", re.ASCII)
_INITIALIZED = re.compile(rf"=\s*&?({_NAME})\s*;", re.ASCII)
_POINTER_VARIABLE = re.compile(r"\(\*\s*(\w+)\)|\b(\w+)\s*(?:__\w+\s*)?\Z", re.ASCII)


def add_pointer_uses(found: Outline, draft: Draft) -> None:
    # A name that is a variable in one place is taken for one all through its file.
    variables = {table.name for table in found.tables} | KEYWORDS
    for table in found.tables:
        _add_entries(table, variables, draft)
    for line, text in found.gaps:
        _add_declarations(line, text, draft)
    for body in found.bodies:
        scan = _Scan(body, draft)
        scan.add_indirect_calls()
        names = _values(body.text) - variables
        if body.is_macro:
            names.difference_update(_WORD.findall(body.parameters))
        for name in sorted(names):
            if not scan.add_references(name) and name not in found.functions:
                variables.add(name)


def _values(text: str) -> set[str]:
    """The names that make up a whole argument or value. Splitting is thrice as quick as a pattern."""
    split = text.encode("latin-1").translate(_SEPARATORS).replace(b"(", b"(,").replace(b"=", b"=,").decode("latin-1")
    names = filter(str.isidentifier, map(str.strip, split.split(",")))
    return {*filterfalse(str.isupper, set(names)), *_RETURNED.findall(text)}


def _add_entries(table: Table, variables: set[str], draft: Draft) -> None:
    lines = Lines(table.text, table.line)
    unnamed = set()
    for match in _ENTRY.finditer(table.text):
        member, name = match.groups()
        if name in variables:
            continue
        if member:
            draft.use(name, How.IN_MEMBER, lines.at(match.end()), table.owner, table.struct, member)
        elif name not in unnamed:
            unnamed.add(name)
            draft.use(name, How.IN_VARIABLE, lines.at(match.end()), table.owner, via=table.name)


def _add_declarations(line: int, text: str, draft: Draft) -> None:
    lines = Lines(text, line)
    for match in _REGISTRATION.finditer(text):
        if match[1] in RUNNERS:
            for name in _WORD.findall(match[2]):
                draft.use(name, How.ARGUMENT, lines.at(match.end()), NO_OWNER, via=match[1])
    for match in _INITIALIZED.finditer(text):
        start = max(text.rfind(";", 0, match.start()), match.start() - _REACH, 0)
        if match[1] not in KEYWORDS and (variable := _POINTER_VARIABLE.search(text, start, match.start())):
            draft.use(match[1], How.IN_VARIABLE, lines.at(match.end()), NO_OWNER, via=variable[1] or variable[2])


class _Scan:
    def __init__(self, body: Body, draft: Draft) -> None:
        self._body = body
        self._text = body.text
        self._lines = Lines(body.text, body.line)
        self._draft = draft
        self._structs: dict[str, str] | None = None

    def add_indirect_calls(self) -> None:
        text = self._text
        for match in _MEMBER_CALL.finditer(text):
            self._add_call_through(match.end())
        if "INDIRECT_CALL_" in text:
            for match in _INDIRECT_CALL.finditer(text):
                self._add_call_through(match.end())
        if "](" in text or "])(" in text:
            for match in _ELEMENT_CALL.finditer(text):
                self._add_call_through(match.end())
        if "(*" not in text and "(*" not in self._body.parameters:
            return
        for match in _DEREFERENCED.finditer(text):
            if is_parameter(match[1], self._body):
                self._use(match[1], How.PARAMETER_CALL, match.start())
            elif not self._is_declared_at(match.start()):
                self._use(match[1], How.VARIABLE_CALL, match.start())
        # `open = file->f_op->open; open(...)`
        if pointers := set(_DEREFERENCED.findall(self._body.parameters + text)):
            for match in _COPIED_MEMBER.finditer(text):
                if match[1] in pointers and ("->" in match[0] or "." in match[0]):
                    self._add_call_through(match.end())

    def add_references(self, name: str) -> bool:
        """False, and nothing is added, if the name is a parameter or a local variable."""
        if is_parameter(name, self._body):
            return False
        for count, at in enumerate(self._mentions(name)):
            before = self._text[max(at - 80, 0) : at].rstrip("& \t\n")
            if count == 0 and (self._is_declared_at(at) or (before.endswith(",") and self._opening(at) < 0)):
                return False
            if _ENDS_VALUE.match(self._text, at + len(name)):
                self._add_reference(name, at, before)
        return True

    def _add_reference(self, name: str, at: int, before: str) -> None:
        if before.endswith(")"):
            before = _CAST_AT_END.sub("", before).rstrip()
        if before.endswith(("(", ",")):
            opening = self._opening(at)
            callee = _LAST_WORD.search(self._text, max(opening - 50, 0), opening) if opening > 0 else None
            if not callee or not (callee[1] in KEYWORDS or _TAKES_NO_FUNCTION.search(callee[1])):
                self._use(name, How.ARGUMENT, at, via=callee[1] if callee else "")
        elif before.endswith(("?", ":", "{", "return")):
            self._use(name, How.ARGUMENT, at)
        elif before.endswith("=") and not before.endswith(("==", "!=", "<=", ">=", "+=", "-=", "|=", "&=")):
            receiver, last = self._chain(before[:-1].rstrip())
            if receiver is not None:
                self._use(name, How.IN_MEMBER, at, receiver, last)
            elif last and not self._is_local(last):
                self._use(name, How.IN_VARIABLE, at, via=last)
            else:
                self._use(name, How.ARGUMENT, at)

    def _add_call_through(self, end: int) -> None:
        receiver, last = self._chain(self._text[max(end - 120, 0) : end])
        if receiver is not None:
            self._use(last, How.MEMBER_CALL, end, receiver)
        elif last:
            self._use(last, How.VARIABLE_CALL, end)

    def _chain(self, text: str) -> tuple[str | None, str]:
        """The receiver and the member that `text` ends with. A plain variable has no receiver."""
        match = _CHAIN_AT_END.search(text, text.rfind("\n") + 1)
        if match is None:
            return None, ""
        root, *members = filter(None, _STEP.findall(match[2]))
        if match[1] or not members:
            return "" if match[1] else None, (members or [root])[-1]
        if self._structs is None:
            self._structs = {}
            for struct, name in _STRUCT_VARIABLE.findall(f"{self._body.parameters};{self._text}"):
                self._structs[name] = struct if self._structs.get(name, struct) == struct else ""
        struct = self._structs.get(root)
        return ".".join([struct, *members[:-1]]) if struct else "", members[-1]

    def _mentions(self, name: str) -> Iterator[int]:
        """As a whole word that is not a member."""
        text = self._text
        at = text.find(name)
        while at >= 0:
            end = at + len(name)
            left, right = text[at - 1 : at], text[end : end + 1]
            if not (left.isalnum() or left in "_.>" or right.isalnum() or right == "_"):
                yield at
            at = text.find(name, end)

    def _is_local(self, name: str) -> bool:
        return is_parameter(name, self._body) or self._is_declared_at(next(self._mentions(name), 0))

    def _is_declared_at(self, at: int) -> bool:
        before = self._text[max(at - 40, 0) : at].rstrip()
        last = before[-1:]
        return last == "*" or ((last.isalnum() or last == "_") and not before.endswith(("return", "else")))

    def _opening(self, at: int) -> int:
        """Where the bracket around `at` opens, or -1 if its statement has none."""
        text = self._text
        floor = max(at - _REACH, 0)
        floor = max(text.rfind(";", floor, at), floor)
        opening = text.rfind("(", floor, at)
        while opening >= 0 and text.count("(", opening, at) <= text.count(")", opening, at):
            opening = text.rfind("(", floor, opening)
        return opening if opening >= 0 else text.rfind("{", floor + 1, at)

    def _use(self, name: str, how: How, at: int, receiver: str = "", via: str = "") -> None:
        if PASTED not in name:
            self._draft.use(name, how, self._lines.at(at), self._body.owner, receiver, via)


def is_parameter(name: str, body: Body) -> bool:
    if name not in body.parameters:
        return False
    # In `struct foo *bar`, `foo` is no parameter.
    return name in _WORD.findall(body.parameters.replace("struct ", "struct_"))
