"""The probes that tell how much of a patch has run."""

import difflib
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from kfc_validator.kernel import machine_code
from kfc_validator.kernel.arches import X86_64, Arch
from kfc_validator.kernel.build.patched import Patched
from kfc_validator.kernel.flags.source import ChangedFile, functions
from kfc_validator.kernel.machine_code import Instruction, Symbols, source_name, ways_into
from kfc_validator.kernel.vm.probes import Probe
from kfc_validator.storage import Storage
from kfc_workspace.confine import ReadOnly, Writable, run_confined
from kfc_workspace.threads import in_thread

_MAX_OBJECTS = 12
_SECONDS = 60


@dataclass
class Reach:
    functions: dict[str, Probe] = field(default_factory=dict)
    """The changed ones that the kernel has code for."""
    lines: dict[tuple[str, int], Probe] = field(default_factory=dict)
    callers: dict[tuple[str, str], Probe] = field(default_factory=dict)
    """By the changed function and its caller: the places of the call, or of the inlined copy."""
    holders: Probe = frozenset()
    """The entries of all symbols that hold changed code. Empty if the patch may act in any other way."""
    constants: frozenset[int] = frozenset()
    """What the changed files compare with, or test for."""


async def reach_of(storage: Storage, build: Patched, files: Sequence[ChangedFile]) -> Reach:
    symbols, objects = symbols_of(build), await in_thread(lambda: _objects(build, files))
    code = await code_of(storage, objects[:_MAX_OBJECTS], symbols, arch := build.base.config.arch)
    is_linked_plainly = build.base.config.options.get("LTO") != "y"
    own = all(file.path.endswith(".c") and build.built(f"{file.path[:-2]}.o") in objects for file in files)
    is_all = own and is_linked_plainly and len(objects) <= _MAX_OBJECTS
    return await in_thread(lambda: located(files, code, symbols, text_of(build), is_all=is_all, arch=arch))


def symbols_of(build: Patched) -> Symbols:
    return machine_code.symbols_in(_read(build.built("System.map")))


async def code_of(storage: Storage, objects: Sequence[Path], symbols: Symbols, arch: Arch) -> list[Instruction]:
    code: list[Instruction] = []
    for path in objects:
        code += await in_thread(machine_code.instructions, await _listing(storage, path, arch), symbols)
    return code


def located(
    files: Sequence[ChangedFile],
    code: Sequence[Instruction],
    symbols: Symbols,
    text: tuple[bytes, int],
    *,
    is_all: bool,
    arch: Arch = X86_64,
) -> Reach:
    """`text` is the kernel's, with its address. With `is_all`, nothing but `code` was compiled from the files."""
    reach, holders = Reach(constants=frozenset(each.constant for each in code)), set[int]()
    entries: dict[int, str] = {}
    callers: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    by_line: defaultdict[tuple[str, int], set[int]] = defaultdict(set)
    for each in code:
        for place in each.places:
            by_line[place.file, place.line].add(each.address)
    for file in files:
        for key in ((file.path, line) for line in added_lines(file)):
            if key in by_line:
                reach.lines[key] = ways_into(code, by_line[key])
        is_all &= "" not in file.changed_functions
        for name in (name for name, (_, after) in file.changed_functions.items() if name and after):
            own = {each.entry for each in code if source_name(each.symbol) == name and ".cold" not in each.symbol}
            copies = _inlined_copies(code, file.path, name)
            for caller, copy in copies.items():
                callers[name, caller] |= ways_into(code, {each.address for each in copy})
            if probe := own.union(*(callers[name, caller] for caller in copies)):
                reach.functions[name] = reach.functions.get(name, frozenset()) | probe
            entries |= dict.fromkeys(own, name)
            holders |= own | {each.entry for copy in copies.values() for each in copy}
            is_all &= bool(probe)
    for name, caller, address in _calls(text, entries, symbols, code, arch):
        callers[name, caller].add(address)
    reach.callers = {pair: frozenset(addresses) for pair, addresses in callers.items() if pair[0] != pair[1]}
    if is_all and any(each.places for each in code) and not _may_be_folded(files, reach):
        reach.holders = frozenset(holders)
    return reach


def added_lines(file: ChangedFile) -> list[int]:
    matcher = difflib.SequenceMatcher(None, file.before.split("\n"), file.after.split("\n"))
    return [at + 1 for tag, _, _, start, end in matcher.get_opcodes() if tag != "equal" for at in range(start, end)]


def _inlined_copies(code: Sequence[Instruction], path: str, name: str) -> dict[str, list[Instruction]]:
    copies = defaultdict(list)
    for each in code:
        for inner, outer in zip(each.places, each.places[1:], strict=False):
            if (inner.function, inner.file) == (name, path) and outer.function != name:
                copies[outer.function].append(each)
    return copies


def _calls(
    text: tuple[bytes, int], entries: Mapping[int, str], symbols: Symbols, code: Sequence[Instruction], arch: Arch
) -> Iterator[tuple[str, str, int]]:
    starts = sorted((address, name) for name, addresses in symbols.items() for address in addresses)
    written_in = {each.address: each.places[0].function for each in code if each.places}
    for address, target in machine_code.calls_to(*text, entries, arch):
        holder = starts[bisect_right(starts, address, key=lambda start: start[0]) - 1][1]
        yield entries[target], written_in.get(address) or source_name(holder), address


def _may_be_folded(files: Sequence[ChangedFile], reach: Reach) -> bool:
    """Whether the source has a call of which the compiler has left no trace. A macro's may be anywhere."""
    for file in files:
        bodies = functions(file.code[1])
        macros = "".join(re.findall(r"(?m)^\s*#\s*define(?:.*\\\n)*.*", file.code[1]))
        for name in reach.functions.keys() & file.changed_functions.keys():
            call = re.compile(rf"\b{name}\s*\(")
            written = {caller for caller, body in bodies.items() if caller not in ("", name) and call.search(body)}
            if call.search(macros) or any((name, caller) not in reach.callers for caller in written):
                return True
    return False


def _objects(build: Patched, files: Sequence[ChangedFile]) -> list[Path]:
    """The files' own, and for a header or an included file, those whose debug info names a function that it changes."""
    rebuilt = build.rebuilt_objects()
    own = {file.path: build.built(str(PurePosixPath(file.path).with_suffix(".o"))) for file in files}
    included = (file for file in files if own[file.path] not in rebuilt or file.path.endswith(".h"))
    names = [f"\0{name}\0".encode() for file in included for name in file.changed_functions if name]
    found = [path for path in rebuilt if path in own.values()]
    for path in rebuilt if names else ():
        if len(found) <= _MAX_OBJECTS and path not in found and any(map(path.read_bytes().__contains__, names)):
            found.append(path)
    return found


async def _listing(storage: Storage, path: Path, arch: Arch) -> str:
    """Confined, since the patch's makefiles wrote the object. Empty if it cannot be read."""
    async with storage.scratch() as folder:
        argv = ["sh", "-c", '"$@" /object >listing', "sh", f"{arch.prefix}objdump", *machine_code.LISTING]
        mounts: dict[str, ReadOnly | Writable] = {"/object": ReadOnly(path), "/work": Writable(folder)}
        done = await run_confined(argv, mounts=mounts, cwd="/work", env={"LC_ALL": "C"}, timeout=_SECONDS)
        return _read(folder / "listing") if done.ok else ""


def _read(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() and not path.is_symlink() else ""


def text_of(build: Patched) -> tuple[bytes, int]:
    # Only now, since it is slow to import.
    from elftools.elf.elffile import ELFFile

    with build.built("vmlinux").open("rb") as file:
        section = ELFFile(file).get_section_by_name(".text")
        return (section.data(), section["sh_addr"]) if section else (b"", 0)
