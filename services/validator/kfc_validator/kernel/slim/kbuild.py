"""Which C files kbuild compiles for a config, and the options that each hangs on. It reads Makefiles, and runs none."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from kfc_validator.kernel.arches import Arch, arch_of
from kfc_validator.kernel.slim.kconfig import Options, Read

Guards = frozenset[str]

_ASSIGNMENT = re.compile(r"([^\s:=+?$]*(?:\$[({][^=]*(?::m=y)?[)}][^\s:=+?$]*)?)\s*([:+?]?)=\s*(.*)")
_REFERENCE = re.compile(r"\$[({]([^$(){}]*)[)}]")
_OPTION = re.compile(r"CONFIG_(\w+)")
_CONDITIONAL = re.compile(r"(else\s+)?if(n?)(def|eq)\b\s*(.*)")
_MAX_DEPTH = 8


@dataclass
class Build:
    files: dict[str, Guards] = field(default_factory=dict)
    """Each C file, with options that together get it built."""
    modules: dict[str, Guards] = field(default_factory=dict)
    """The same for each driver, file system and so on, by its object's path, and for each folder."""


def read_build(read: Read, options: Options) -> Build:
    build = Build()
    for folder in _top_folders(arch_of(options)):
        _visit(read, options, folder, frozenset(), build)
    return build


def _top_folders(arch: Arch) -> tuple[str, ...]:
    own = f"arch/{arch.source}"
    return (
        *("init", "usr", own, "kernel", "certs", "mm", "fs", "ipc", "security", "crypto", "block", "io_uring"),
        *("lib", "drivers", "sound", "net", "virt", *(f"{own}/{name}" for name in arch.top_folders)),
    )


def _visit(read: Read, options: Options, folder: str, inherited: Guards, build: Build) -> None:
    if folder in build.modules:
        return
    build.modules[folder] = inherited
    makefile = _Makefile(read, options, folder)
    makefile.run(read(f"{folder}/Kbuild") or read(f"{folder}/Makefile"))
    for word, guards in makefile.variables["obj-y"] + makefile.variables["lib-y"]:
        path = posixpath.normpath(f"{folder}/{word}")
        if word.endswith("/"):
            _visit(read, options, path, inherited | guards, build)
        elif word.endswith(".o"):
            build.modules.setdefault(path, inherited | guards)
            for part, more in makefile.parts(word) or [(word, frozenset())]:
                build.files.setdefault(posixpath.normpath(f"{folder}/{part[:-2]}.c"), inherited | guards | more)


class _Makefile:
    def __init__(self, read: Read, options: Options, folder: str) -> None:
        self._read = read
        self._options = options
        self.variables: defaultdict[str, list[tuple[str, Guards]]] = defaultdict(list)
        self.variables |= {name: [(text, frozenset())] for name, text in (("src", folder), ("srctree", "."))}
        self.variables["BITS"] = [("64", frozenset())]

    def parts(self, module: str) -> list[tuple[str, Guards]]:
        listed = self.variables[f"{module[:-2]}-y"] + self.variables[f"{module[:-2]}-objs"]
        return [(word, guards) for word, guards in listed if word.endswith(".o")]

    def run(self, text: str, depth: int = 0) -> None:
        branches: list[Guards | None] = []
        """For each open conditional: the options that lead into the branch, or None if it is not taken."""
        was_taken: list[bool] = []
        for line in re.sub(r"#.*", "", text.replace("\\\n", " ")).split("\n"):
            line = line.strip()
            if (test := _CONDITIONAL.match(line)) or line == "else":
                if test and not test[1]:
                    branches.append(None)
                    was_taken.append(False)
                if branches:
                    holds = not was_taken[-1] and (not test or self._holds(test[3], test[4]) != bool(test[2]))
                    branches[-1] = self._switched_on(line) if holds else None
                    was_taken[-1] |= holds
            elif line == "endif":
                del branches[-1:], was_taken[-1:]
            elif None not in branches:
                self._statement(line, frozenset().union(*filter(None, branches)), depth)

    def _statement(self, line: str, guards: Guards, depth: int) -> None:
        if line.startswith("include ") and depth < _MAX_DEPTH:
            self.run(self._read(posixpath.normpath(self._expand(line.removeprefix("include ")).strip())), depth + 1)
        elif found := _ASSIGNMENT.fullmatch(line):
            guards |= self._switched_on(found[1])
            words = [(word, guards | more) for word, more in self._words(found[3])]
            name = self._expand(found[1])
            self.variables[name] = self.variables[name] + words if found[2] == "+" else words

    def _words(self, value: str) -> Iterator[tuple[str, Guards]]:
        for piece in re.findall(r"(?:\$\((?:[^()]|\([^()]*\))*\)|\S)+", value):
            if (whole := _REFERENCE.fullmatch(piece)) and whole[1] in self.variables:
                yield from self.variables[whole[1]]
            else:
                yield from ((word, self._switched_on(piece)) for word in self._expand(piece).split())

    def _holds(self, kind: str, test: str) -> bool:
        if kind == "def":
            return bool(self._value(test.strip()))
        left, _, right = self._expand(test).strip("() \t").partition(",")
        return left.strip() == right.strip()

    def _switched_on(self, text: str) -> Guards:
        return frozenset(name for name in _OPTION.findall(text) if self._options.get(name) == "y")

    def _expand(self, text: str) -> str:
        for _ in range(_MAX_DEPTH if "$" in text else 0):
            text = _REFERENCE.sub(lambda found: self._value(found[1]), text)
        return text

    def _value(self, reference: str) -> str:
        function, _, rest = reference.partition(" ")
        arguments = [argument.strip() for argument in rest.split(",")]
        match function, arguments:
            case "addprefix", [prefix, words]:
                return " ".join(prefix + word for word in words.split())
            case "subst", [old, new, text]:
                return text.replace(old, new)
            case "if", [test, then, *otherwise]:
                return then if test else "".join(otherwise)
            case "filter", [wanted, words]:
                return " ".join(word for word in words.split() if word in wanted.split())
        name = function.partition(":")[0]
        if name.startswith("CONFIG_"):
            value = self._options.get(name.removeprefix("CONFIG_"), "n")
            return "" if value == "n" else value
        return " ".join(word for word, _ in self.variables.get(name, ()))
