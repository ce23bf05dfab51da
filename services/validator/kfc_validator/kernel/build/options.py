"""Reading a user's kernel config, and deciding what to ask Kconfig for."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from kfc_crash.decoding import decode
from kfc_schemas.errors import BadInput
from kfc_text.showing import one_line
from kfc_validator.kernel.arches import ARCHES, NAMES, arch_of
from kfc_validator.kernel.slim.kconfig import Options as Options


def _on(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "y")


GUEST = _on(
    "64BIT PRINTK BUG KALLSYMS TTY BINFMT_ELF BINFMT_SCRIPT MULTIUSER FUTEX "
    "POSIX_TIMERS PROC_FS SYSCTL SYSFS DEVTMPFS SHMEM TMPFS BLOCK VIRTIO_BLK EXT4_FS "
    "PCI NET UNIX INET NETDEVICES NET_CORE VIRTIO_PCI VIRTIO_NET"
)
"""Without these, the guest cannot start, be reached or report a crash."""

DISK_IMAGE = _on(
    "DEVTMPFS_MOUNT IP_PNP PACKET CGROUPS INOTIFY_USER SIGNALFD TIMERFD EPOLL FHANDLE FILE_LOCKING"  # For systemd.
)

# Asked for too, but not every kernel version has them. LZ4 is the quickest to pack after each patch.
HELPFUL = _on(
    "PROC_SYSCTL VIRTIO_MENU BLK_DEV SWAP KERNEL_LZ4 "
    # For the further checks: allocations that fail on demand, and /proc/slabinfo. They do nothing until they are used.
    "DEBUG_KERNEL DEBUG_FS FAULT_INJECTION FAULT_INJECTION_DEBUG_FS FAILSLAB FAIL_PAGE_ALLOC SLUB_DEBUG "
    # It changes task_struct. With it in the base, a suite of unit tests is one more file and a link.
    "KUNIT "
    # So does this. Only the files of a patch are then compiled to tell what runs in them.
    "KCOV KCOV_ENABLE_COMPARISONS"
)
_OTHER_PACKERS = {f"KERNEL_{name}": "n" for name in ("GZIP", "BZIP2", "LZMA", "XZ", "LZO", "ZSTD")}

_OBSTACLES = {
    "MODULE_SIG_KEY": '"certs/signing_key.pem"',  # The one that kbuild makes by itself.
    "INITRAMFS_SOURCE": '""',  # Its init would run in place of the guest's.
    "CMDLINE_OVERRIDE": "n",
    "CMDLINE_FORCE": "n",
    "WERROR": "n",
    # KFENCE works as well without. With it, the kernel rewrites its allocator's code ten times a second, and threaded
    # emulation now and then runs the breakpoint that stands there meanwhile.
    "KFENCE_STATIC_KEYS": "n",
}
# Options whose text is a file that the build reads, such as a distribution's keys.
_NAMES_A_FILE = re.compile(r"\w+_(FILE|KEYS|KEYDIR|FIRMWARE|HASH_LIST|WHITELIST|BOOT_POLICY)")

# What a fragment takes for granted and tinyconfig lacks. The fragment may switch these off.
_FRAGMENT_FLOOR = _on("SMP SLUB UNWINDER_FRAME_POINTER PRINTK_TIME")
_CHOICES = (("SLUB", "SLAB", "SLOB"), ("UNWINDER_FRAME_POINTER", "UNWINDER_ORC", "UNWINDER_GUESS"))

_OTHER_ARCHITECTURES = (
    *("X86_32", "UML", "ARM", "RISCV", "PPC", "S390", "MIPS", "LOONGARCH"),
    *("SPARC", "PARISC", "M68K", "ALPHA", "IA64", "SUPERH", "XTENSA", "ARC"),
)
_SET = re.compile(r'CONFIG_(\w+)\s*=\s*("(?:[^"\\]|\\.)*"|[^\s#]*)\s*(?:#.*)?')
_UNSET = re.compile(r"#\s*CONFIG_(\w+) is not set")
# Kconfig works these out from the architecture and the tools, so nobody asked for them.
_DERIVED = re.compile(r"(CC|AS|LD|GCC|CLANG|LLD|RUSTC|PAHOLE|TOOLS|HAVE|ARCH|GENERIC)_")


@dataclass(frozen=True)
class Request:
    given: Options
    """The user's options, with modules built in: the guest loads none."""
    wanted: Options
    needed: Options
    is_fragment: bool
    modules_built_in: int

    def added(self, resolved: Options) -> tuple[str, ...]:
        ours = {name: value for name, value in self.wanted.items() if self.given.get(name, "n") != value}
        return _lines({n: v for n, v in ours.items() if resolved.get(n, "n") == v and n not in _OTHER_PACKERS})

    def dropped(self, resolved: Options) -> tuple[str, ...]:
        asked = (name for name, value in self.given.items() if value == "y" == self.wanted[name])
        return _lines({name: "y" for name in asked if resolved.get(name) != "y" and not _DERIVED.match(name)})

    def unmet(self, resolved: Options) -> tuple[str, ...]:
        return _lines({name: value for name, value in self.needed.items() if resolved.get(name) != value})


def read(config: bytes) -> Options:
    try:
        options = parse(decode(config))
    except BadInput as error:
        raise BadInput(f"cannot use the kernel config: {error}") from None
    _require_our_architecture(options)
    return options


def request_for(
    config: bytes,
    *,
    disk_image: bool,
    has_pahole: bool,
    for_32_bit: bool = False,
    in_tree: Callable[[str], bool] = lambda path: False,
) -> Request:
    options = read(config)
    arch = arch_of(options)
    given = {name: "y" if value == "m" else value for name, value in options.items()}
    # Only a config that Kconfig wrote holds options that have no prompt.
    is_fragment = not (arch.mark in given and any(name.startswith("HAVE_") for name in given))
    needed = GUEST | _on(arch.guest_options)
    needed |= (DISK_IMAGE if disk_image else {}) | (_on(arch.option_for_32_bit) if for_32_bit else {})
    files = {name: value.strip('"') for name, value in given.items() if _NAMES_A_FILE.fullmatch(name) and '"' in value}
    foreign = {name: '""' for name, path in files.items() if not in_tree(path)}
    obstacles = _OBSTACLES | foreign | ({} if has_pahole else {"DEBUG_INFO_BTF": "n"})
    cleared = {name: value for name, value in obstacles.items() if name in given}
    cleared |= {} if given.get("KCOV") == "y" else {"KCOV_INSTRUMENT_ALL": "n"}
    wanted = (_floor_under(given) if is_fragment else {}) | given | cleared | _OTHER_PACKERS | HELPFUL | needed
    return Request(given, wanted, needed, is_fragment, sum(value == "m" for value in options.values()))


def parse(text: str) -> dict[str, str]:
    options = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if found := _SET.fullmatch(line):
            options[found[1]] = found[2] or "n"
        elif found := _UNSET.match(line):
            options[found[1]] = "n"
        elif line and not line.startswith("#"):
            raise BadInput(f"line {number} is not a CONFIG_ option: {one_line(line, 60)!r}")
    if not options:
        raise BadInput("it holds no CONFIG_ option")
    return options


def render(options: Options) -> str:
    return "".join(f"{line}\n" for line in _lines(options))


def over(tiny: Options, wanted: Options) -> Options:
    """A fragment on top of tinyconfig. Of one choice's members, only the wanted one stays on."""
    rivals = {name: "n" for choice in _CHOICES if any(wanted.get(name) == "y" for name in choice) for name in choice}
    kept = {name: value for name, value in tiny.items() if name not in wanted}
    return kept | {name: "n" for name in rivals if name in kept} | dict(wanted)


def differences(a: Options, b: Options) -> set[str]:
    return {name for name in a.keys() | b.keys() if a.get(name, "n") != b.get(name, "n")}


def _floor_under(given: Options) -> dict[str, str]:
    chosen = {name for choice in _CHOICES if any(given.get(name) == "y" for name in choice) for name in choice}
    return {name: value for name, value in _FRAGMENT_FLOOR.items() if name not in chosen}


def _require_our_architecture(options: Options) -> None:
    other = next((f"CONFIG_{name}=y" for name in _OTHER_ARCHITECTURES if options.get(name) == "y"), None)
    if other or options.get("64BIT") == "n":
        raise BadInput(f"the kernel config has {other or 'CONFIG_64BIT unset'}, and KFC builds only {NAMES} kernels")
    if options.get("CPU_BIG_ENDIAN") == "y":
        raise BadInput("the kernel config has CONFIG_CPU_BIG_ENDIAN=y, and KFC's guests are little-endian")
    if len(marks := [f"CONFIG_{arch.mark}=y" for arch in ARCHES.values() if options.get(arch.mark) == "y"]) > 1:
        raise BadInput(f"the kernel config has both {' and '.join(marks)}")


def _lines(options: Options) -> tuple[str, ...]:
    return tuple(f"# CONFIG_{n} is not set" if v == "n" else f"CONFIG_{n}={v}" for n, v in options.items())
