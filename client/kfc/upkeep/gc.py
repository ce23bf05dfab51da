"""Keeping the cache and the dumps within their caps, when asked and by itself."""

import asyncio
import contextlib
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from kfc.progress import note
from kfc.session import Session, open_session
from kfc.upkeep import caches, dumps, pins, reserves
from kfc.upkeep.policy import Caps, Entry, Outcome, Policy, total
from kfc_runtime.home import Home
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.sizes import in_units

EVERY_SECONDS = 600

_PINS_WORTH_A_LOOK = 1000


async def collect(caps: Caps, unused_days: float, *, dry_run: bool = False) -> dict[str, Outcome]:
    """The outcomes for the `cache` and, if the log can be read, the `dumps`."""
    cache = Home.from_settings().cache
    async with contextlib.AsyncExitStack() as stack:
        session = None
        try:
            session = await stack.enter_async_context(open_session())
        except (InfrastructureError, OSError) as error:
            # A private server cannot start on a full disk, which is when this is needed most.
            note(f"Cannot read the log, so dumps are kept, with all that any job has pinned: {error}")
        if session and not dry_run:
            await reserves.release_finished(session.home, session.bus.log)
        needs = await caches.needs_of(cache, session.bus.log if session else None, release=not dry_run)
        outcomes = {"cache": await caches.collect(needs, Policy(caps.max_cache, unused_days, dry_run), wait=True)}
        if session:
            outcomes["dumps"] = await dumps.collect(session, Policy(caps.max_dumps, unused_days, dry_run))
    return outcomes


async def apply_caps(session: Session, *, to_cache: bool = True, to_dumps: bool = True) -> list[Entry]:
    """Costs next to nothing until the disk, or the object store, holds more than its cap in all."""
    caps, cache, log = Caps.load(), session.home.cache, session.bus.log
    removed: list[Entry] = []
    if to_cache and cache.is_dir():
        may_exceed = shutil.disk_usage(cache).used > caps.max_cache
        if (may_exceed or len(list(pins.folder_of(cache).glob("*"))) > _PINS_WORTH_A_LOOK) and _is_due(cache, caps):
            needs = await caches.needs_of(cache, log, release=True)
            if may_exceed:
                removed += (await caches.collect(needs, Policy(caps.max_cache), wait=False)).removed
    if to_dumps and await session.bus.blobs.stored_bytes() > caps.max_dumps:
        removed += (await dumps.collect(session, Policy(caps.max_dumps))).removed
    return removed


async def after_job(session: Session) -> None:
    try:
        await reserves.release_finished(session.home, session.bus.log)
        if removed := await apply_caps(session, to_dumps=session.embedded):
            note(f"Freed {in_units(total(removed))} to stay within KFC_MAX_CACHE and KFC_MAX_DUMPS")
    except (InfrastructureError, OSError) as error:
        note(f"kfcctl: cannot apply the size caps: {error}")


async def while_serving(session: Session, services: Sequence[str]) -> None:
    from kfc_runtime.telemetry import log

    Caps.load()
    while True:
        try:
            if removed := await apply_caps(session, to_dumps="agent" in services):
                log.info("size caps applied", removed=len(removed), bytes=total(removed))
        except Exception:
            log.warning("cannot apply the size caps", exc_info=True)
        await asyncio.sleep(EVERY_SECONDS / 10)


def _is_due(cache: Path, caps: Caps) -> bool:
    """Measuring a kernel's files takes seconds. The stamp holds the cap, so that a new one applies at once."""
    stamp = cache / "gc.stamp"
    with contextlib.suppress(OSError):
        if stamp.read_text() == str(caps.max_cache) and 0 <= time.time() - stamp.stat().st_mtime < EVERY_SECONDS:
            return False
    with contextlib.suppress(OSError):
        stamp.write_text(str(caps.max_cache))
    return True
