"""Choosing what builds a kernel: one of this machine's compilers, or one of a container image's."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from kfc_runtime.process import Finished
from kfc_schemas.errors import BadInput
from kfc_validator.kernel.arches import X86_64, Arch
from kfc_validator.kernel.build.options import Options
from kfc_validator.storage import Storage
from kfc_workspace.confine import ENVIRONMENT, Mount, ReadOnly, run_confined

Version = tuple[int, ...]


@dataclass(frozen=True)
class Compiler:
    mark: str
    """The option that names the family in a config."""
    version: str
    package: str
    suite: tuple[str, ...] = ()
    """Its own linker and binary tools, and in `make` what has kbuild use them."""
    make: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    """Options that no other family can build."""
    since: Version = ()
    """Today's versions are not tried on an older kernel, unless nothing else will do."""
    has_all_targets: bool = False


COMPILERS = {
    "gcc": Compiler(mark="CC_IS_GCC", version="GCC_VERSION", package="gcc"),
    "clang": Compiler(
        mark="CC_IS_CLANG",
        version="CLANG_VERSION",
        package="clang-19 lld-19 llvm-19",
        suite=("ld.lld", "llvm-ar", "llvm-nm", "llvm-objcopy", "llvm-objdump", "llvm-readelf", "llvm-strip"),
        make=("LLVM=1",),
        only=("KMSAN",),
        since=(5, 10),
        has_all_targets=True,
    ),
}
DEFAULT = "gcc"

_NAME = re.compile(rf"({'|'.join(COMPILERS)})(?:-(\d+))?")
_LIST_COMPILERS = """
IFS=:
for folder in $PATH; do
    for program in "$folder"/$1 "$folder"/$1-[0-9]*; do
        [ -x "$program" ] && echo "${program##*/} $("$program" -dumpversion)"
    done
done
"""
# Debian keeps each version's tools, under their plain names, in the folder where the compiler really is.
_FIND_SUITE = """
real=$(readlink -f "$(command -v "$1")")
PATH=${real%/*}:$PATH
shift
for program; do command -v "$program" >/dev/null || exit; done
printf %s "$PATH"
"""


@dataclass(frozen=True)
class Tools:
    compiler: str = DEFAULT
    root: Path = Path("/")
    """Whose programs and libraries a build sees."""
    path: str = ENVIRONMENT["PATH"]
    has_suite: bool = False
    arch: Arch = X86_64

    @property
    def family(self) -> str:
        return self.compiler.partition("-")[0]

    @property
    def program(self) -> str:
        return _prefix(self.family, self.arch) + self.compiler

    @property
    def linker(self) -> str:
        """Of binutils. A compiler with a suite of its own needs only this machine's."""
        return "ld" if self.has_suite else f"{self.arch.prefix}ld"

    @property
    def make_variables(self) -> list[str]:
        cross = [f"CROSS_COMPILE={self.arch.prefix}"] if self.arch.is_foreign else []
        if self.has_suite:
            # CC too, for kernels that do not know LLVM=1.
            return [*cross, *COMPILERS[self.family].make, f"CC={self.family}"]
        return cross if self.compiler == DEFAULT else [*cross, f"CC={self.program}"]

    @property
    def mounts(self) -> dict[str, Mount]:
        """Images often keep their compilers in /opt."""
        opt = self.root / "opt"
        return {"/opt": ReadOnly(opt)} if self.root != Path("/") and opt.is_dir() and not opt.is_symlink() else {}

    async def shell(self, script: str, *arguments: str) -> Finished:
        argv = ["sh", "-c", script, "sh", *arguments]
        return await run_confined(argv, mounts=self.mounts, cwd="/", env={"PATH": self.path}, root=self.root)


OWN_GCC = Tools()


def family_of(name: str) -> str:
    if found := _NAME.fullmatch(name):
        return found[1]
    raise BadInput(f"{name!r:.60} is not a compiler's name, such as gcc-10 or clang")


def sole_family(options: Options) -> str | None:
    return next((name for name, row in COMPILERS.items() if any(options.get(each) == "y" for each in row.only)), None)


def preferred(options: Options, kernel: Version, asked: str | None = None) -> str | None:
    """The compiler that was asked for or made the config, where it can build this kernel with these options."""
    name = asked or next((_versioned(f, options) for f, row in COMPILERS.items() if options.get(row.mark) == "y"), None)
    family = family_of(name or DEFAULT)
    if sole := sole_family(options):
        return name if asked or family == sole else sole
    return None if kernel and kernel < COMPILERS[family].since else name


async def tools_for(storage: Storage, wanted: str | None, image: str | None, arch: Arch = X86_64) -> Tools:
    """A machine without the wanted family gives its gcc. An image was chosen for its compiler, so it must have it."""
    tools = Tools(arch=arch)
    if image:
        # Only now, since aiodocker is slow to import.
        from kfc_validator.kernel.build.images import unpacked

        root, path = await unpacked(storage, image)
        tools = Tools(root=root, path=path, arch=arch)
    if wanted is None:
        return tools
    family, version = family_of(wanted), wanted.partition("-")[2]
    prefix = _prefix(family, arch)
    listed = (await tools.shell(_LIST_COMPILERS, prefix + family)).text
    installed = {found[1]: int(found[2]) for found in re.finditer(rf"^{prefix}(\w+(?:-[\d.]+)?) (\d+)", listed, re.M)}
    if not installed:
        if image:
            raise BadInput(f"the config was made with {wanted}, and the image {image} has no {prefix}{family}")
        return tools
    tools = replace(tools, compiler=nearest(installed, int(version) if version else None))
    if (suite := COMPILERS[family].suite) and (found := await tools.shell(_FIND_SUITE, tools.compiler, *suite)).ok:
        return replace(tools, path=found.text, has_suite=True)
    return tools


def nearest(installed: dict[str, int], version: int | None) -> str:
    """Of two as near, the older: a newer compiler rejects more old code. Then the plainer name."""
    if version is None:
        return min(installed, key=lambda name: (len(name), -installed[name]))
    return min(installed, key=lambda name: (abs(installed[name] - version), installed[name], len(name)))


def _prefix(family: str, arch: Arch) -> str:
    return "" if COMPILERS[family].has_all_targets else arch.prefix


def _versioned(family: str, options: Options) -> str:
    """Kconfig writes 12.2.0 as 120200."""
    major = options.get(COMPILERS[family].version, "")[:-4]
    return f"{family}-{major}" if major.isdecimal() else family
