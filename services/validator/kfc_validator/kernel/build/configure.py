"""Turning a request into the `.config` that this tree and compiler give."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kfc_runtime.process import find_program
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.evidence import Scope
from kfc_text.showing import one_line
from kfc_validator.kernel.arches import Arch
from kfc_validator.kernel.build import options
from kfc_validator.kernel.build.compilers import COMPILERS, OWN_GCC, Tools
from kfc_validator.kernel.build.make import first_error, make
from kfc_validator.kernel.build.options import Options, Request
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.storage import Storage
from kfc_workspace.confine import ReadOnly, Writable
from kfc_workspace.trees import Tree


@dataclass(frozen=True)
class Config:
    text: str
    toolchain: str
    request: Request
    tools: Tools = OWN_GCC
    scope: Scope = "whole"
    whole: "Config | None" = None
    """What this one was cut from."""

    @cached_property
    def options(self) -> Options:
        return options.parse(self.text)

    @property
    def arch(self) -> Arch:
        return self.tools.arch


class DoesNotBuild(BadInput):
    """The unpatched tree, with this compiler and config."""

    def __init__(self, message: str, tools: Tools) -> None:
        super().__init__(message)
        self.tools = tools


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:24]


async def toolchain(tools: Tools = OWN_GCC) -> str:
    """Names the compiler, assembler and linker that a confined build finds."""
    arch = tools.arch
    target = f"--target={arch.triplet}" if arch.is_foreign and COMPILERS[tools.family].has_all_targets else ""
    script = '"$1" $2 -dumpmachine && "$1" $2 --version && "$3" --version'
    found = await tools.shell(script, tools.program, target, tools.linker)
    if not found.ok or not found.text.startswith(arch.triplet.partition("-")[0]):
        said = one_line(found.text, 100)
        raise InfrastructureError(f"a {tools.compiler} for {arch.name} is needed, but: {said}", retryable=False)
    # The folder of an image is named by its id.
    which = (tools.compiler, tools.root.parent.name, *(tools.make_variables if tools.has_suite else ()))
    return digest(found.text) if tools == OWN_GCC else digest(found.text, *which)


async def configure(
    storage: Storage, tree: Tree, config: bytes, *, disk_image: bool, for_32_bit: bool = False, tools: Tools = OWN_GCC
) -> Config:
    has_pahole = find_program("pahole") is not None if tools == OWN_GCC else (await tools.shell("command -v pahole")).ok
    sources = Sources(tree.path)
    # Today's pahole writes types that an older kernel's build cannot read.
    has_pahole &= tools.root != OWN_GCC.root or not () < sources.version < (5, 19)
    request = options.request_for(
        config, disk_image=disk_image, has_pahole=has_pahole, for_32_bit=for_32_bit, in_tree=sources.has
    )
    for path in ("Makefile", "Kconfig", f"arch/{tools.arch.source}/Kconfig"):
        if not sources.has(path):
            raise BadInput(f"the source tree is not a Linux kernel for {tools.arch.source}: it has no {path}")
    asked = Config("", await toolchain(tools), request, tools)
    resolved = replace(asked, text=await resolved_from(storage, tree, asked, request.wanted, request.is_fragment))
    if unmet := request.unmet(resolved.options):
        raise BadInput(f"the guest needs {', '.join(unmet)}, which this tree does not allow with this config")
    return resolved


async def resolved_from(storage: Storage, tree: Tree, like: Config, wanted: Options, is_fragment: bool = False) -> str:
    """What Kconfig makes of `wanted`, with the tools of `like`."""
    cached = storage.root / "configs" / digest(tree.id, like.toolchain, str(is_fragment), options.render(wanted))
    if not cached.is_file():
        async with storage.scratch() as folder:
            await _resolve(tree, wanted, is_fragment, folder, like.tools)
            cached.parent.mkdir(exist_ok=True)
            (folder / ".config").replace(cached)
    return cached.read_text(encoding="utf-8", errors="backslashreplace")


async def _resolve(tree: Tree, wanted: Options, is_fragment: bool, folder: Path, tools: Tools) -> None:
    async def kconfig(target: str) -> None:
        finished = await make([target], ReadOnly(tree.path), Writable(folder), tools=tools)
        if not finished.ok:
            raise DoesNotBuild(f"`make {target}` fails in the source tree: {first_error(finished.text)}", tools)

    if is_fragment:
        await kconfig("tinyconfig")
        wanted = options.over(options.parse((folder / ".config").read_text(errors="replace")), wanted)
    (folder / ".config").write_text(options.render(wanted), encoding="utf-8")
    await kconfig("olddefconfig")
