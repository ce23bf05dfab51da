"""Whether the patched kernel differs from the base by its code, and not by its config."""

import hashlib
import mmap
from collections.abc import AsyncIterator
from pathlib import Path

from kfc_validator.findings import Doubt, Finding
from kfc_validator.kernel.build import options
from kfc_validator.kernel.build.patched import Patched
from kfc_validator.kernel.trial import Check, Stage, Trial
from kfc_workspace.threads import in_thread


class SameKernel(Check):
    name = "same-kernel"
    stage = Stage.BUILT

    async def judge(self, patched: Trial, before: bytes | None) -> AsyncIterator[Finding]:
        has_reproducer = patched.work.job.kernel.repro is not None
        if has_reproducer and (lost := lost_options(patched.build)):
            yield Doubt(f"the patch switches off CONFIG_{lost[0]}, so this is not the kernel that crashed")
        if await in_thread(lambda: is_same_kernel(patched.build)):
            upshot = "so that was luck" if has_reproducer else "and there is no reproducer to test it with"
            yield Doubt(f"the patch changes nothing that this config builds, {upshot}")


def lost_options(build: Patched) -> list[str]:
    now = options.parse(build.built(".config").read_text(errors="replace"))
    return [name for name, value in build.base.config.options.items() if value == "y" != now.get(name)]


def is_same_kernel(build: Patched) -> bool:
    base = build.base
    return build.image == base.image or _loaded_digest(build.built("vmlinux")) == _loaded_digest(base.vmlinux)


def _loaded_digest(vmlinux: Path) -> str:
    """Covers what the machine runs, and leaves out debug information and the build id, which depends on that."""
    # Only now, since it is slow to import.
    from elftools.elf.elffile import ELFFile

    digest = hashlib.sha256()
    with vmlinux.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as data:
        elf = ELFFile(file)
        for note in elf.iter_segments("PT_NOTE"):
            data[note["p_offset"] : note["p_offset"] + note["p_filesz"]] = bytes(note["p_filesz"])
        for loaded in elf.iter_segments("PT_LOAD"):
            digest.update(data[loaded["p_offset"] : loaded["p_offset"] + loaded["p_filesz"]])
    return digest.hexdigest()
