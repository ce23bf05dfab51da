"""Which options of a whole config a kernel can do without. Pure."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from posixpath import dirname

from kfc_validator.kernel.arches import arch_of
from kfc_validator.kernel.slim.kbuild import Build
from kfc_validator.kernel.slim.kconfig import Kconfig, Options, condition

# By the Kconfig file that defines an option. The rest is the core, which every crash may depend on.
_OPTIONAL = r"drivers|sound|net|fs|crypto|virt|security|certs|samples|block/partitions|lib/(crypto|crc|xz|fonts)"
_DETECTORS_FILE = re.compile(r"\.(debug|hardening)$")
_DETECTORS_NAME = re.compile(r"(?:^|_)(DEBUG|DEBUGGING|ASSERT|HARDENED|FORTIFY|FAULT_INJECTION)(?:_|$)")
_ALWAYS_BUILT_FOLDERS = ("fs", "net/core")
# Programs count on these without naming them.
_COMMON = ("UNIX98_PTYS", "LEGACY_PTYS", "HUGETLBFS", "CONFIGFS_FS", "PACKET", "TCP_CONG_CUBIC")
# The guest loads no module. Signing them brings much of crypto/, and versioning preprocesses half the files twice.
_UNUSED = ("MODULE_SIG", "MODVERSIONS")


@dataclass(frozen=True)
class Survey:
    """A tree, as a whole config builds it."""

    options: Options
    kconfig: Kconfig
    build: Build

    def guards(self, paths: Iterable[str]) -> set[str]:
        """A file that no Makefile lists, such as a header, goes with the first of its folder."""
        found: set[str] = set()
        for path in paths:
            while path and path not in self.build.files and path not in self._first_module:
                path = dirname(path)
            found |= self.build.files.get(path) or self._first_module.get(path, frozenset())
        return found

    def guards_beside(self, path: str) -> set[str]:
        """Those of the other modules in a file's folder."""
        folder = dirname(path)
        modules = self.build.modules.items()
        return {
            name for module, guards in modules if module.endswith(".o") and dirname(module) == folder for name in guards
        }

    def guards_under(self, folders: Collection[str]) -> set[str]:
        prefixes = tuple(f"{folder}/" for folder in folders)
        return {name for path, guards in self.build.files.items() if path.startswith(prefixes) for name in guards}

    def cut(self, wanted: Iterable[str]) -> Options:
        """What to ask Kconfig for. It switches on again whatever the remaining options select."""
        spare = self._optional - self.needed_for([*_COMMON, *wanted])
        return {name: "n" if name in spare or name in _UNUSED else value for name, value in self.options.items()}

    def needed_for(self, wanted: Iterable[str]) -> set[str]:
        kept: set[str] = set()
        # In order, so that one crash always gives one config, whose build is then in the cache.
        for name in sorted(wanted):
            self._keep(name, kept)
        return kept

    def named_by(self, wanted: Iterable[str]) -> set[str]:
        """All that is on and that their dependencies name, for options that Kconfig did not grant with less."""
        found, waiting = set(), list(filter(self._is_on, wanted))
        while waiting:
            found.add(name := waiting.pop())
            named = re.findall(r"\w+", " ".join(self.kconfig.symbols[name].depends))
            waiting += [other for other in named if self._is_on(other) and other not in found]
        return found

    def _keep(self, name: str, kept: set[str]) -> None:
        symbol = self.kconfig.symbols.get(name)
        if name in kept or symbol is None or not self._is_on(name):
            return
        kept.add(name)
        conditions = [condition(expression) for expression in symbol.depends]
        if not symbol.has_prompt:
            by_default = [each for expression in symbol.defaults for each in condition(expression)]
            conditions.append(by_default + [frozenset([other]) for other in self.kconfig.selectors.get(name, ())])
        for alternatives in conditions:
            possible = [sorted(each) for each in alternatives if all(map(self._is_on, each))]
            for other in min(possible, key=lambda each: self._cost(each, kept, symbol.file), default=()):
                self._keep(other, kept)

    def _cost(self, names: list[str], kept: set[str], near: str) -> tuple[int, int]:
        files = [self.kconfig.symbols[name].file for name in names if name not in kept]
        return sum(bool(self._optional_files.match(file)) for file in files), sum(file != near for file in files)

    def _is_on(self, name: str) -> bool:
        return self.options.get(name) == "y" and name in self.kconfig.symbols

    @cached_property
    def core(self) -> set[str]:
        """The options that are on and are never cut."""
        return {name for name in self.options if self._is_on(name)} - self._optional

    @cached_property
    def _optional(self) -> set[str]:
        """Only options that bring a module or a folder. Those that change how one behaves stay, and go with it."""
        modules = self.build.modules.items()
        core = {
            name
            for path, guards in modules
            if path.endswith(".o") and dirname(path) in _ALWAYS_BUILT_FOLDERS
            for name in guards
        }
        # Each selects the clocks, pins and interrupt controllers of a vendor's boards, of which QEMU's has none.
        boards = {name for name, symbol in self.kconfig.symbols.items() if symbol.file.endswith("/Kconfig.platforms")}
        return boards | {
            name for _, guards in modules for name in guards if name not in core and self._is_optional(name)
        }

    def _is_optional(self, name: str) -> bool:
        symbol = self.kconfig.symbols.get(name)
        if symbol is None or symbol.in_choice or _DETECTORS_FILE.search(symbol.file) or _DETECTORS_NAME.search(name):
            return False
        return bool(self._optional_files.match(symbol.file))

    @cached_property
    def _optional_files(self) -> re.Pattern[str]:
        arch = arch_of(self.options)
        return re.compile(rf"({_OPTIONAL}|arch/{arch.source}/({'|'.join(arch.optional_folders)}))/|lib/Kconfig$")

    @cached_property
    def _first_module(self) -> dict[str, frozenset[str]]:
        modules = reversed(self.build.modules.items())
        return {dirname(path): guards for path, guards in modules if path.endswith(".o")}
