"""Just enough of Kconfig to tell what an option needs. The kernel's own `olddefconfig` has the last word."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from kfc_validator.kernel.arches import X86_64, Arch

Options = Mapping[str, str]
"""Values by name, without `CONFIG_`. An option that is not set has the value `n`."""

Read = Callable[[str], str]
"""A file of the tree, or nothing if there is none."""

_TOKEN = re.compile(r"""\$\(|&&|\|\||[!<>]=|[!=<>()]|"[^"]*"|'[^']*'|[\w-]+""")
_PROMPTS = ("bool", "tristate", "string", "int", "hex", "prompt")
_DEFAULTS = ("default", "def_bool", "def_tristate")
_COMPARISONS = ("=", "!=", "<", ">", "<=", ">=")

Condition = list[frozenset[str]]
"""Alternatives, each a set of options that must all be on. What must be off is left out: cutting sees to that."""

_ALWAYS: Condition = [frozenset()]
_MAX_ALTERNATIVES = 64


@dataclass
class Symbol:
    file: str
    depends: list[str] = field(default_factory=list)
    """Expressions, with those of the menus around it."""
    defaults: list[str] = field(default_factory=list)
    """Expressions under which it is on by itself."""
    has_prompt: bool = False
    in_choice: bool = False


@dataclass(frozen=True)
class Kconfig:
    symbols: dict[str, Symbol]
    selectors: dict[str, list[str]]


def read_kconfig(read: Read, arch: Arch = X86_64) -> Kconfig:
    found = Kconfig({}, defaultdict(list))
    blocks: list[Symbol] = []
    name, entry = "", Symbol("")
    for file, word, rest in _statements(read, arch, "Kconfig"):
        if word in ("config", "menuconfig"):
            inherited = [expression for block in blocks for expression in block.depends]
            name, entry = rest, Symbol(file, inherited, in_choice=any(block.in_choice for block in blocks))
            first = found.symbols.setdefault(name, entry)
            entry.defaults = first.defaults
        elif word in ("if", "menu", "choice", "comment"):
            name, entry = "", Symbol(file, [rest] if word == "if" else [], in_choice=word == "choice")
            blocks += [] if word == "comment" else [entry]
        elif word in ("endif", "endmenu", "endchoice"):
            del blocks[-1:]
        elif word == "depends":
            # `depends on A if B` needs A only at times.
            entry.depends.append(re.sub(r"(.*) if (.*)", r"(\1) || !(\2)", rest.removeprefix("on")))
        elif word == "select":
            found.selectors[rest.split()[0]].append(name)
        elif word in _DEFAULTS:
            entry.defaults.append(" && ".join(f"({part})" for part in re.split(r"\sif\s", rest)))
        elif word in _PROMPTS and rest and name:
            # Of several definitions, the one that a user can set says what it depends on.
            entry.has_prompt = True
            if not found.symbols[name].has_prompt:
                found.symbols[name] = entry
    return found


def condition(expression: str) -> Condition:
    return _either(list(_without_macros(_TOKEN.findall(expression)))[::-1])


def _without_macros(tokens: list[str]) -> Iterator[str]:
    """A macro asks the compiler, whose answer is in the whole config already."""
    depth = 0
    for token in tokens:
        if depth or token == "$(":
            depth += token.endswith("(") - (token == ")")
            token = "" if depth else "y"
        if token:
            yield token


def _either(tokens: list[str]) -> Condition:
    alternatives = _both(tokens)
    while _take(tokens, "||"):
        alternatives = alternatives + _both(tokens)
    return alternatives


def _both(tokens: list[str]) -> Condition:
    alternatives = _single(tokens)
    while _take(tokens, "&&"):
        more = _single(tokens)
        alternatives = [ours | theirs for ours in alternatives for theirs in more][:_MAX_ALTERNATIVES]
    return alternatives


def _single(tokens: list[str]) -> Condition:
    if _take(tokens, "!"):
        _single(tokens)
        return _ALWAYS
    if _take(tokens, "("):
        inner = _either(tokens)
        _take(tokens, ")")
        return inner
    name = tokens.pop() if tokens else "y"
    if tokens[1:] and tokens[-1] in _COMPARISONS and (test := tokens.pop() + tokens.pop()) not in ("=y", "!=n"):
        # Every module is built in.
        return [] if test == "=m" else _ALWAYS
    return _ALWAYS if name == "y" else [frozenset([name])]


def _take(tokens: list[str], wanted: str) -> bool:
    return tokens[-1:] == [wanted] and bool(tokens.pop())


def _statements(read: Read, arch: Arch, file: str, within: tuple[str, ...] = ()) -> Iterator[tuple[str, str, str]]:
    help_indent = None
    for line in read(file).replace("\\\n", " ").expandtabs().split("\n"):
        if not (text := line.strip()):
            continue
        indent = line.index(text[0])
        if help_indent == 0:
            help_indent = indent or None
        if help_indent and indent >= help_indent:
            continue
        word, _, rest = text.partition(" ")
        help_indent = 0 if word in ("help", "---help---") else None
        rest = rest.partition(" #")[0].strip()
        if word != "source":
            yield file, word, rest
        elif (other := re.sub(r"\$\(?SRCARCH\)?", arch.source, rest.strip('"'))) not in within:
            yield from _statements(read, arch, other, (*within, file))
