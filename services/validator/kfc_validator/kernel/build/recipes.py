"""What it takes to get from a base's changed C files to its image, as learned once from kbuild itself."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from kfc_validator.kernel.build.bases import Base
from kfc_validator.kernel.build.make import OUTPUT, PLAIN_PATH, SHORTCUTS, SOURCE, confined, make_command
from kfc_validator.kernel.build.records import record_of
from kfc_validator.storage import Storage
from kfc_workspace.confine import Overlay, ReadOnly
from kfc_workspace.threads import in_thread

_FORM = 1
"""Of a stored recipe."""
_STEPS = ("Makefile.build obj=. ", "Makefile.vmlinux_o ", "Makefile.modpost ", "Makefile.vmlinux ", "/boot ")
_REHEARSAL = f'mkdir {OUTPUT}/.calls && MAKE={SHORTCUTS}/note "$@" -j1'
_ASSEMBLY = f"$CC -c -o .enter.o {SHORTCUTS}/enter.S && $OBJCOPY -O binary -j .text .enter.o .enter"
_NOT_PASSED_ON = ("PATH", "_")
_ENDING = re.compile(rb"\.[co](?![\w.-])")
_BEFORE_PATH = re.compile(r"[\s'\"=<>:;(]")
_LONGEST_PATH = 300
_MEMBER = re.compile(rb"([\w./+,-]+\.o)/\n")


class Call(msgspec.Struct, frozen=True):
    """Of make, by the top Makefile."""

    env: dict[str, str]
    arguments: list[str]


class Recipe(msgspec.Struct, frozen=True):
    compile: Call
    join: Call
    inspect: Call
    link: Call
    pack: Call
    goals: dict[str, list[str]]
    """By C file: its object, and any library that holds it. Only for files that the build has no other use for."""
    entrance: bytes
    """For an image that is not packed. Empty if this kernel's must be."""


async def recipe_for(storage: Storage, base: Base) -> Recipe | None:
    """None for a kernel that is put together in another way than we know, as those before 6.1 are."""
    if not (base.output / "vmlinux.a").is_file() or base.config.options.get("TRIM_UNUSED_KSYMS") == "y":
        return None
    kept = storage.root / "recipes" / f"{base.id}-{_FORM}"
    if not kept.is_file():
        async with storage.scratch() as folder:
            (folder / "recipe").write_bytes(msgspec.msgpack.encode(await _learned(base, folder)))
            kept.parent.mkdir(exist_ok=True)
            (folder / "recipe").replace(kept)
    recipe: Recipe | None = msgspec.msgpack.decode(kept.read_bytes(), type=Recipe | None)
    return recipe


async def _learned(base: Base, folder: Path) -> Recipe | None:
    config, source, output = base.config, ReadOnly(base.tree.path), Overlay.kept_in(folder, base.output)
    argv = ["sh", "-c", _REHEARSAL, "sh", *make_command([config.arch.image], source, config.tools)]
    if not (await confined(argv, source, output, tools=config.tools)).ok:
        return None
    noted = sorted((output.upper / ".calls").iterdir(), key=lambda file: int(file.name))
    calls = [_call(file.read_bytes()) for file in noted][-len(_STEPS) :]
    if not _are_the_steps(calls):
        return None
    entrance = b""
    # The decompressor is what switches on a fifth level of page tables.
    if config.arch.boots_unpacked and config.options.get("PGTABLE_LEVELS") == "4":
        argv = [*with_env(calls[0]), "sh", "-c", f"cd {OUTPUT} && {_ASSEMBLY}"]
        if (await confined(argv, source, output, tools=config.tools)).ok:
            entrance = (output.upper / ".enter").read_bytes()
    compile_, join, inspect, link, pack = calls
    return Recipe(compile_, join, inspect, link, pack, await in_thread(goals_in, base.output, base.tree.path), entrance)


def with_env(call: Call) -> list[str]:
    return ["env", *(f"{name}={value}" for name, value in call.env.items())]


def _call(noted: bytes) -> Call:
    env, _, arguments = noted.decode(errors="replace").partition("\0\0")
    pairs = (each.partition("=")[::2] for each in env.split("\0"))
    variables = {name: value for name, value in pairs if name not in _NOT_PASSED_ON}
    return Call(variables | {"MAKE": "make"}, arguments.split("\0")[:-1])


def _are_the_steps(calls: Sequence[Call]) -> bool:
    lines = [f"{' '.join(call.arguments)} " for call in calls]
    return len(lines) == len(_STEPS) and all(step in line for step, line in zip(_STEPS, lines, strict=True))


def goals_in(output: Path, tree: Path) -> dict[str, list[str]]:
    """The archives are thin: they only name their members, so none but a library, which has an index, is made again."""
    holders: dict[str, list[str]] = {}
    for archive in (output / "vmlinux.a", *output.rglob("lib.a")):
        folder = archive.parent.relative_to(output)
        for name in _MEMBER.findall(archive.read_bytes()):
            holders[os.path.normpath(folder / name.decode())] = [str(folder / "lib.a")] * (archive.name == "lib.a")
    borrowed = _borrowed(output)
    links = (tree / path for path in (*borrowed, *(f"{member[:-2]}.c" for member in holders)))
    borrowed |= {os.path.relpath(link.resolve(), tree.resolve()) for link in links if link.is_symlink()}
    goals = {}
    for member, libraries in holders.items():
        source, record = f"{member[:-2]}.c", record_of(output / member)
        is_alone = PLAIN_PATH.fullmatch(member) and borrowed.isdisjoint((source, member)) and record.is_file()
        if is_alone and f"\nsource_{member} := {SOURCE}/{source}\n".encode() in record.read_bytes():
            goals[source] = [member, *libraries]
    return goals


def _borrowed(output: Path) -> set[str]:
    """C files and objects that some other file is made from, such as one that the decompressor includes."""
    found = set()
    for record in output.rglob(".*.cmd"):
        if not record.name.endswith(".a.cmd"):
            own, text = str(record.with_name(record.name[1:-4]).relative_to(output)), record.read_bytes()
            named = (text[max(each.start() - _LONGEST_PATH, 0) : each.end()] for each in _ENDING.finditer(text))
            paths = {os.path.normpath(_BEFORE_PATH.split(each.decode(errors="replace"))[-1]) for each in named}
            found |= {path.removeprefix(f"{SOURCE}/").removeprefix(f"{OUTPUT}/") for path in paths} - {
                own,
                f"{own[:-2]}.c",
            }
    return found
