"""Building a patch to C files alone, without a walk through the whole tree.

kbuild's own makefiles do each step, with the variables that the top Makefile would give them, so the kernel is the one
that `make` links. Whatever is unusual or fails is left to `make`.
"""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from kfc_runtime.process import Finished
from kfc_validator.kernel.build import unpacked
from kfc_validator.kernel.build.bases import Base
from kfc_validator.kernel.build.make import OUTPUT, Progress, confined, cores
from kfc_validator.kernel.build.mendings import MENDINGS, Mending
from kfc_validator.kernel.build.recipes import Call, Recipe, with_env
from kfc_validator.kernel.build.records import record_of
from kfc_workspace.confine import Overlay
from kfc_workspace.threads import in_thread

_FIRST_TABLE = ".tmp_vmlinux.kallsyms1.o"
# The first link only tells how large the table of symbols is, so the base's table will do. The script links once more
# if the size has changed, and checks the table at the end.
_ONE_LINK_LESS = Mending(
    "scripts/link-vmlinux.sh", rb"\n\tkallsyms_step 1\n", f"\n\tkallsymso={_FIRST_TABLE}\n".encode()
)
_LINKED_AFTER_MODPOST = ("MODULES", "X86_KERNEL_IBT", "LTO_CLANG")
"""With one of these, that script takes in what the steps before it make."""


async def relinked(
    recipe: Recipe,
    base: Base,
    source: Overlay,
    output: Overlay,
    paths: Sequence[str],
    progress: Progress | None,
    variables: Sequence[str] = (),
) -> Finished | None:
    """`paths` are all among the recipe's goals. With None, what is left in `output` is of no use."""
    config, script = base.config, base.tree.path / _ONE_LINK_LESS.path
    is_known = (base.output / _FIRST_TABLE).is_file() and bool(re.search(_ONE_LINK_LESS.old, script.read_bytes()))
    at_once = is_known and not any(config.options.get(name) == "y" for name in _LINKED_AFTER_MODPOST)
    finished = await confined(
        ["sh", "-ec", _script(recipe, paths, variables, at_once=at_once)],
        source,
        output,
        progress,
        quick_link=base.links_without_dwarf,
        tools=config.tools,
        mendings=(*MENDINGS, _ONE_LINK_LESS) if is_known else MENDINGS,
    )
    objects = [recipe.goals[path][0] for path in paths]
    # Where a makefile enters both a folder and one within it, each compiles the file, and one with the wrong flags.
    if not finished.ok or any(finished.text.count(f"  CC      {each}\n") != 1 for each in objects):
        return None
    as_before = ("vmlinux", *(() if variables else objects))
    if any(_command(output.upper / each) != _command(base.output / each) for each in as_before):
        return None
    image, vmlinux = output.upper / config.arch.image_path, output.upper / "vmlinux"
    if recipe.entrance and not await in_thread(unpacked.write, image, base.image, recipe.entrance, vmlinux):
        return None
    return finished


def _script(recipe: Recipe, paths: Sequence[str], variables: Sequence[str], *, at_once: bool) -> str:
    def make(call: Call, *more: str) -> str:
        return shlex.join([*with_env(call), "make", f"-j{cores()}", *call.arguments, *more])

    goals = dict.fromkeys(f"./{goal}" for path in paths for goal in recipe.goals[path])
    inspect = f"({make(recipe.join, '--what-if=vmlinux.a')}; {make(recipe.inspect, '--what-if=vmlinux.o')})"
    link = make(recipe.link, "--what-if=vmlinux.o")
    steps = [f"{inspect} & {link}", "wait $!"] if at_once else [inspect, link]
    return "\n".join(
        [f"cd {OUTPUT}", make(recipe.compile, *variables, *goals), *steps, "" if recipe.entrance else make(recipe.pack)]
    )


def _command(target: Path) -> bytes | None:
    """That kbuild has made it with."""
    record = record_of(target)
    return record.read_bytes().partition(b"\n")[0] if record.is_file() else None
