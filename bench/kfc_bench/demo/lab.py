"""Debian's Linux 6.1 with a use-after-free of our own planted in eventfd."""

import asyncio
import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kfc_runtime.home import Home
from kfc_runtime.locks import locked
from kfc_runtime.process import run
from kfc_runtime.requirements import Requirement
from kfc_schemas.errors import InfrastructureError
from kfc_text.showing import one_line

ARCHIVE = Path("/usr/src/linux-source-6.1.tar.xz")
BUGGY_FILE = "fs/eventfd.c"

QUICK_BOOT = "initcall_blacklist=tracer_init_tracefs,param_sysfs_init,slab_sysfs_init"
"""Kernel arguments. An emulated guest spends most of its boot on files in /sys that none of our programs reads."""

REQUIREMENT = Requirement(
    "Linux 6.1 source",
    "linux-source-6.1",
    "the kernel that the demo repairs",
    lambda: None if ARCHIVE.is_file() else f"{ARCHIVE} is missing",
)

_DATA = Path(__file__).parent

_ORIGINAL = """\
	struct eventfd_ctx *ctx = file->private_data;

	wake_up_poll(&ctx->wqh, EPOLLHUP);
	eventfd_ctx_put(ctx);
	return 0;
"""

_PLANTED = """\
	struct eventfd_ctx *ctx = file->private_data;
	bool pending = (ctx->flags & EFD_SEMAPHORE) && READ_ONCE(ctx->count);

	wake_up_poll(&ctx->wqh, EPOLLHUP);
	eventfd_ctx_put(ctx);

	/* In-kernel users must not take units from a closed semaphore. */
	if (pending) {
		spin_lock_irq(&ctx->wqh.lock);
		ctx->count = 0;
		spin_unlock_irq(&ctx->wqh.lock);
	}
	return 0;
"""


@dataclass(frozen=True)
class Lab:
    tree: Path
    config: Path = _DATA / "kernel.config"
    repro: Path = _DATA / "repro.c"
    regression: Path = _DATA / "regression.c"


async def prepare(home: Home, progress: Callable[[str], None]) -> Lab:
    """Unpack the kernel and plant the bug, unless an earlier call has."""
    if problem := REQUIREMENT.problem():
        raise InfrastructureError(f"{problem}; run: sudo apt-get install {REQUIREMENT.package}", retryable=False)
    archive = ARCHIVE.stat()
    version = hashlib.sha256(f"{archive.st_size} {int(archive.st_mtime)} {_PLANTED}".encode()).hexdigest()[:12]
    folder = home.cache / "demo"
    tree = folder / f"linux-6.1-{version}"
    async with locked(folder / "lock", on_wait=lambda: progress("waiting for another process to unpack Linux")):
        if not tree.is_dir():
            progress(f"unpacking {ARCHIVE}")
            await _unpack(folder / "partial", tree)
    return Lab(tree)


def plant(source: str) -> str:
    if source.count(_ORIGINAL) != 1:
        raise InfrastructureError(
            f"cannot plant the demo's bug: eventfd_release in {BUGGY_FILE} of {ARCHIVE} is not the expected code",
            retryable=False,
        )
    return source.replace(_ORIGINAL, _PLANTED)


def unplant(source: str) -> str:
    return source.replace(_PLANTED, _ORIGINAL)


async def _unpack(partial: Path, tree: Path) -> None:
    await asyncio.to_thread(shutil.rmtree, partial, ignore_errors=True)
    partial.mkdir()
    unpacked = await run(["tar", "-xf", ARCHIVE, "-C", partial, "--strip-components=1", "--no-same-owner", "--touch"])
    if not unpacked.ok:
        raise InfrastructureError(f"cannot unpack {ARCHIVE}: {one_line(unpacked.text)}")
    buggy = partial / BUGGY_FILE
    buggy.write_text(plant(buggy.read_text(encoding="utf-8")), encoding="utf-8")
    partial.rename(tree)
