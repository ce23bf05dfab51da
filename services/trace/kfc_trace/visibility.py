"""Which of the definitions that share a name a file means."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from kfc_trace.units import Definition

_OWN_PROGRAMS = ("tools/", "scripts/", "samples/", "Documentation/")


def meant(file: str, definitions: Sequence[Definition], includes: Callable[[str, str], bool]) -> list[Definition]:
    """Several remain where the config or the architecture decides. `includes(a, b)` is whether a includes b."""
    own = [definition for definition in definitions if definition.file == file]
    # A header's definition is often a stub for one config, and a source file's may be weak.
    if own and (len(own) == len(definitions) or (not _is_header(file) and any(each.static for each in own))):
        return own
    reachable = [
        definition
        for definition in definitions
        if definition.file != file
        and (
            not definition.static
            or _is_header(definition.file)
            or includes(file, definition.file)
            or includes(definition.file, file)
        )
    ]
    if len(reachable) + len(own) < 2:
        return own + reachable
    linked = [definition for definition in reachable if _same_program(file, definition.file)]
    reachable = linked if linked or own else reachable
    private = {definition.file for definition in reachable if _is_private_header(definition.file)}
    if included := {header for header in private if includes(file, header)}:
        kept = _nearest(file, included)
    elif own or len(private) < len({definition.file for definition in reachable}):
        kept = {header for header in private if file.startswith(_folder(header))}
    else:
        kept = _nearest(file, private)
    return own + [definition for definition in reachable if definition.file in kept or definition.file not in private]


def likeliest_first(definition: Definition) -> tuple[bool, bool, bool, str, int]:
    """Most kernels are x86."""
    file = definition.file
    foreign = file.startswith("arch/") and not file.startswith("arch/x86/")
    return file.startswith(_OWN_PROGRAMS), foreign, _is_header(file), file, definition.line


def _is_header(path: str) -> bool:
    return path.endswith(".h")


@lru_cache(maxsize=1 << 12)
def _is_private_header(path: str) -> bool:
    parts = path.split("/")
    return _is_header(path) and not (parts[0] == "include" or (parts[0] == "arch" and "include" in parts))


def _same_program(file: str, other: str) -> bool:
    if file.startswith(_OWN_PROGRAMS) or other.startswith(_OWN_PROGRAMS):
        return file.partition("/")[0] == other.partition("/")[0]
    if "/boot/" in other and other.startswith("arch/"):
        return file.startswith(other.partition("/boot/")[0] + "/boot/")
    return not (file.startswith("arch/") and other.startswith("arch/")) or file.split("/")[1] == other.split("/")[1]


def _folder(path: str) -> str:
    return path[: path.rfind("/") + 1]


def _nearest(file: str, paths: set[str]) -> set[str]:
    folder = _folder(file)
    while folder and not any(path.startswith(folder) for path in paths):
        folder = _folder(folder[:-1])
    below = {path for path in paths if path.startswith(folder)}
    return {path for path in below if _folder(path) == folder} or below
