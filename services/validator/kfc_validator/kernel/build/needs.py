"""What kernel jobs need from the machine."""

from dataclasses import replace
from pathlib import Path

from kfc_runtime.process import find_program
from kfc_runtime.requirements import Requirement, program
from kfc_schemas.errors import InfrastructureError
from kfc_validator.kernel.arches import ARCHES, X86_64, Arch
from kfc_validator.kernel.build.compilers import COMPILERS, DEFAULT
from kfc_workspace.confine import ENVIRONMENT
from kfc_workspace.requirements import BUBBLEWRAP

REMEDY = "`kfcctl doctor --install` brings it"

_BUILDS = "builds the kernel"
_MULTILIB = Path("/usr/share/doc/gcc-multilib")


def _file(name: str, package: str, purpose: str, *patterns: str) -> Requirement:
    def problem() -> str | None:
        return None if any(any(Path("/usr").glob(pattern)) for pattern in patterns) else "not installed"

    return Requirement(name, package, purpose, problem)


def _compiler(family: str) -> Requirement:
    row = COMPILERS[family]

    def is_there(name: str) -> bool:
        folders = map(Path, ENVIRONMENT["PATH"].split(":"))
        return any(any(folder.glob(pattern)) for folder in folders for pattern in (name, f"{name}-[0-9]*"))

    def problem() -> str | None:
        lacking = next((name for name in (family, *row.suite) if not is_there(name)), None)
        return lacking and ("not installed" if lacking == family else f"{lacking} is not installed")

    purpose = f"builds configs that were made with it, and {' and '.join(row.only)}" if row.only else _BUILDS
    return Requirement(family, row.package, purpose, problem, optional=family != DEFAULT)


def _for_foreign(arch: Arch) -> tuple[Requirement, ...]:
    package, library = f"gcc-{arch.triplet}", f"{arch.triplet}/lib/libc.a"

    def problem() -> str | None:
        if find_program(f"{arch.prefix}gcc"):
            return None
        clash = f"; `apt-get install {package} {LIBC_32_BIT.package}` brings it, and removes gcc-multilib"
        return "not installed" + (clash if _MULTILIB.exists() else "")

    needs = (
        # Whether gcc-multilib may go is for the user to say.
        Requirement(
            f"{arch.name} gcc",
            package,
            f"builds for {arch.name}",
            problem,
            package_helps=lambda: not _MULTILIB.exists(),
        ),
        _file(f"{arch.name} C library", f"libc6-dev-{arch.debian}-cross", f"links {arch.name} reproducers", library),
        program(arch.qemu, arch.qemu_package, f"runs {arch.name} guests"),
    )
    return tuple(replace(need, optional=True) for need in needs)


ARCH_NEEDS = {arch: _for_foreign(arch) for arch in ARCHES.values() if arch.is_foreign}
COMPILER_NEEDS = {family: _compiler(family) for family in COMPILERS}
# Not gcc-multilib, which only adds a link to it, and cannot be installed beside a cross compiler.
LIBC_32_BIT = replace(
    _file(
        "32-bit C library", "gcc-12-multilib", "links 32-bit reproducers", f"lib/gcc/{X86_64.kbuild}-*/*/32/libgcc.a"
    ),
    optional=True,
)

SELFTEST_TOOLS = {
    "bash": ("bash",),
    "iproute2": ("ip", "tc", "ss", "bridge", "nstat"),
    "iputils-ping": ("ping", "ping6"),
    "ethtool": ("ethtool",),
    "jq": ("jq",),
    "procps": ("sysctl",),
    "util-linux": ("unshare", "taskset"),
}
"""By package."""
_FOR_SELFTESTS = (
    *(program(names[0], package, "is called by selftests") for package, names in SELFTEST_TOOLS.items()),
    *(
        _file(f"static lib{name}", f"lib{name}-dev", "links selftests", f"lib/{X86_64.kbuild}-linux-gnu/lib{name}.a")
        for name in ("cap", "numa", "popt")
    ),
)

_FOR_KERNELS = (
    *COMPILER_NEEDS.values(),
    LIBC_32_BIT,
    *(need for needs in ARCH_NEEDS.values() for need in needs),
    *(program(name, name, _BUILDS) for name in ("make", "flex", "bison", "bc", "gawk", "perl", "cpio")),
    program("openssl", "openssl", "makes the key of a kernel that signs modules"),
    program("lz4", "lz4", "packs the kernel image"),
    _file("libelf headers", "libelf-dev", _BUILDS, "include/gelf.h"),
    _file("libdw headers", "libdw-dev", _BUILDS, "include/dwarf.h"),
    _file("OpenSSL headers", "libssl-dev", _BUILDS, "include/openssl/evp.h"),
    _file("static C library", "libc6-dev", "links reproducers", f"lib/{X86_64.kbuild}-linux-gnu/libc.a", "lib*/libc.a"),
    program(X86_64.qemu, X86_64.qemu_package, "runs the guests"),
    program("qemu-img", "qemu-utils", "keeps guests from writing to a disk image"),
    program("mke2fs", "e2fsprogs", "makes the built-in guest's disk"),
    program("busybox", "busybox-static", "is the built-in guest's shell"),
    *(replace(need, optional=True) for need in _FOR_SELFTESTS),
)

REQUIREMENTS = (
    BUBBLEWRAP,
    program("git", "git", "applies patches"),
    *(replace(need, kernel_only=True) for need in _FOR_KERNELS),
)


def lacking() -> str:
    return ", ".join(need.name for need in REQUIREMENTS if not need.optional and need.problem())


def lacking_for(arch: Arch) -> str | None:
    """What is to be said if only jobs of this architecture cannot run."""
    if not (missing := [need for need in ARCH_NEEDS.get(arch, ()) if need.problem()]):
        return None
    names, packages = ", ".join(need.name for need in missing), " ".join(need.package for need in missing)
    remedy = REMEDY if all(need.package_helps() for need in missing) else "`kfcctl doctor` says how to get it"
    return f"the config is for {arch.name}, and this machine lacks {names}; {remedy} ({packages})"


def require_all() -> None:
    if names := lacking():
        raise InfrastructureError(f"this validator cannot run kernel jobs: it lacks {names}")
