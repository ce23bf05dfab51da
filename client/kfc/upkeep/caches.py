"""Removing from a cache what no job needs."""

import contextlib
import secrets
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from kfc.progress import note
from kfc.upkeep import pins
from kfc.upkeep.inventory import RETIRED, Item, inventory, objects_in
from kfc.upkeep.policy import DAY, Outcome, Policy, total
from kfc_bus.service import Log
from kfc_runtime.cache import gate_of
from kfc_runtime.locks import locked, try_lock
from kfc_workspace.files import remove_tree
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import TreeStore

FOREIGN_PIN_DAYS = 30
"""A job of another log counts as running for this long after its last use of the cache."""


@dataclass
class Needs:
    cache: Path
    seen: set[pins.Pin] = field(default_factory=set)
    running: set[str] = field(default_factory=set)
    trees: set[str] = field(default_factory=set)
    """Of running jobs, which keep all that was made from them."""
    snapshots: set[str] = field(default_factory=set)
    """Of jobs that can be resumed, where nothing else holds the files."""
    clones: set[Path | None] = field(default_factory=set)

    def add_running(self, pin: pins.Pin) -> None:
        store = TreeStore(self.cache)
        self.running.add(pin.job)
        self.trees.add(store.id_of(pin.source))
        self.clones.add(store.clone_for(pin.source))

    def cover(self, item: Item) -> bool:
        if item.path.suffix == ".sqlite":
            return bool(self.trees)
        kept = self.trees | self.snapshots if item.kind == "snapshot" else self.trees
        return (bool(item.tree) and item.tree in kept) or item.path in self.clones


async def needs_of(cache: Path, log: Log | None, *, release: bool) -> Needs:
    """Without the log, every pinned job counts as running."""
    needs = Needs(cache, pins.pins_in(cache))
    for pin in needs.seen:
        job = await log.job(pin.job) if log else None
        may_be_running = log is None or pin.used_at > time.time() - FOREIGN_PIN_DAYS * DAY
        if job.status == "running" if job else may_be_running:
            needs.add_running(pin)
        elif job and job.status != "finished" and not (pin.source.parcel or pin.source.from_commit):
            needs.snapshots.add(pin.source.tree_id)
        elif release:
            pins.release(cache, pin.job, pin.source, unless_after=pin.used_at)
    return needs


async def collect(needs: Needs, policy: Policy, *, wait: bool) -> Outcome:
    """Without `wait`, nothing is removed while a snapshot is being taken."""
    store = TreeStore(needs.cache)
    pinned_at = {store.id_of(pin.source): pin.used_at for pin in sorted(needs.seen, key=lambda pin: pin.used_at)}
    items = await in_thread(partial(inventory, needs.cache, needs.trees | needs.snapshots, pinned_at))
    busy = {item for item in items if needs.cover(item) or not _is_free(item)}
    chosen = policy.choose(items, busy)
    if chosen and not policy.dry_run:
        gate = gate_of(needs.cache)
        retired: list[Path] = []
        async with contextlib.AsyncExitStack() as stack:
            if wait:
                await stack.enter_async_context(
                    locked(gate, on_wait=lambda: note("Waiting for a snapshot to be taken"))
                )
            elif lock := try_lock(gate):
                stack.enter_context(lock)
            else:
                chosen = []
            # A job may have started, or been resumed, while we measured.
            for pin in pins.pins_in(needs.cache):
                if pin not in needs.seen or pin.job in needs.running:
                    needs.add_running(pin)
            chosen = await in_thread(partial(_retire_all, needs, chosen, retired))
        for folder in retired:
            await in_thread(partial(remove_tree, folder))
    return Outcome(chosen, total(items) - total(chosen), total(busy))


def _retire_all(needs: Needs, chosen: list[Item], retired: list[Path]) -> list[Item]:
    done = [item for item in chosen if not needs.cover(item) and _retire(item, retired)]
    if any(item.kind == "snapshot" for item in done):
        # While the gate is shut: an object that no snapshot links to may be about to get its first link.
        for folder in retired:
            if folder.parent.name == "trees":
                remove_tree(folder)
        for entry in objects_in(needs.cache):
            if entry.stat(follow_symlinks=False).st_nlink == 1:
                Path(entry.path).unlink()
    return done


def _retire(item: Item, retired: list[Path]) -> bool:
    """A folder is renamed first, so that half of one is never taken for a whole. That works on a full disk too."""
    if item.kind == "snapshot" and not item.tree:
        return True
    with _claimed(item) as is_ours, contextlib.suppress(FileNotFoundError):
        if not is_ours or (item.kind == "snapshot" and item.path.stat().st_mtime > item.used_at):
            return False
        for file in item.first:
            file.unlink(missing_ok=True)
        if item.path.is_dir():
            retired.append(item.path.rename(item.path.with_name(secrets.token_hex(8) + RETIRED)))
        else:
            item.path.unlink()
    return True


def _is_free(item: Item) -> bool:
    with _claimed(item) as is_ours:
        return is_ours


@contextlib.contextmanager
def _claimed(item: Item) -> Iterator[bool]:
    with contextlib.ExitStack() as stack:
        if item.lock and item.lock.exists():
            if not (lock := try_lock(item.lock)):
                yield False
                return
            stack.enter_context(lock)
        yield item.path.suffix != ".sqlite" or _is_closed(item.path)


def _is_closed(database: Path) -> bool:
    """Whoever opens it takes the lock that we hold. Those who have it open already refuse us this one."""
    try:
        with contextlib.closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", timeout=0, uri=True)) as connection:
            connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY
    return True
