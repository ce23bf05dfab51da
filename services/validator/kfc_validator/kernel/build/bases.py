"""Builds of unpatched trees, cached by tree, config and toolchain."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from kfc_bus.progress import Notice, Timed
from kfc_runtime.locks import locked
from kfc_runtime.process import run
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.wording import counted
from kfc_text.showing import one_line
from kfc_validator.kernel.build import options
from kfc_validator.kernel.build.configure import Config, DoesNotBuild, digest
from kfc_validator.kernel.build.exchange import Exchange
from kfc_validator.kernel.build.make import Progress, cores, first_error, make
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.storage import Storage
from kfc_workspace.confine import Writable
from kfc_workspace.files import remove_tree
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import Tree, TreeStore
from kfc_workspace.workspace import Workspace

_MAX_CHANGED_FILES = 5000
_MAX_CHANGED_OPTIONS = 100
_MAX_SEEDS_COMPARED = 8
_LONG_BUILD_FILES = 200
_USUAL_SECONDS_PER_FILE = 1.1
"""On one core, with syzbot's sanitizers and debug information."""


class _Origin(msgspec.Struct, frozen=True):
    tree: str
    toolchain: str
    stale: tuple[bytes, ...] = ()
    """Source files that differ from those that the seed's objects were made from."""
    seeded_at: float = 0.0


@dataclass(frozen=True)
class Base:
    tree: Tree
    config: Config
    folder: Path
    was_cached: bool
    seconds: float = 0.0
    """That its build took, unless it was cached."""

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def output(self) -> Path:
        return self.folder / "output"

    @property
    def image(self) -> Path:
        return self.output / self.config.arch.image_path

    @property
    def vmlinux(self) -> Path:
        return self.output / "vmlinux"

    @property
    def has_debug_info(self) -> bool:
        return self.config.options.get("DEBUG_INFO") == "y"

    @property
    def links_without_dwarf(self) -> bool:
        """Whether a patched kernel can. BTF is made from DWARF."""
        return self.config.options.get("DEBUG_INFO_BTF") != "y"

    @property
    def has_kmemleak(self) -> bool:
        return self.config.options.get("DEBUG_KMEMLEAK") == "y"


class Bases:
    """A finished base never changes. An unfinished one belongs to whoever holds its lock."""

    def __init__(self, storage: Storage, trees: TreeStore, exchange: Exchange | None = None) -> None:
        self._exchange = exchange
        self._storage = storage
        self._trees = trees
        self._root = storage.root / "bases"
        self._pace = storage.root / "pace"

    async def get(self, tree: Tree, config: Config, progress: Progress) -> Base:
        folder = self._root / digest(tree.id, config.toolchain, config.text)
        if _is_finished(folder):
            return Base(tree, config, folder, was_cached=True)
        # One lock for all: builds would share the cores anyway, and the later one may be seeded from the earlier.
        waiting = partial(progress, Notice("waiting for another build of a base kernel"))
        async with locked(self._root / "lock", on_wait=waiting):
            base = Base(tree, config, folder, was_cached=_is_finished(folder))
            if base.was_cached:
                return base
            if self._exchange:
                return await self._fetch_or_build(self._exchange, base, progress)
            return await self._build(base, progress)

    async def prepared(self, tree: Tree, config: Config, progress: Progress) -> Base:
        """Only as much of a base as it takes to compile single files."""
        base = Base(tree, config, self._root / digest(tree.id, config.toolchain, config.text, "prepare"), False)
        async with locked(self._root / "prepare.lock"):
            if not _is_finished(base.folder):
                progress("preparing to compile with the whole config")
                await in_thread(partial(remove_tree, base.folder))
                base.output.mkdir(parents=True)
                # Under a toolchain of its own, it seeds no real build.
                (base.folder / "origin").write_bytes(msgspec.msgpack.encode(_Origin(tree.id, "")))
                await self._make(base, "prepare", None)
        return base

    async def _fetch_or_build(self, exchange: Exchange, base: Base, progress: Progress) -> Base:
        if not await self._fetch(exchange, base):
            async with exchange.turn(base.id, lambda: progress("waiting for another validator's build of this base")):
                if not await self._fetch(exchange, base):
                    base = await self._build(base, progress)
                    progress("sharing the base with other validators")
                    await exchange.publish(base.id, base.folder)
                    return base
        return replace(base, was_cached=True)

    async def _fetch(self, exchange: Exchange, base: Base) -> bool:
        async with self._storage.scratch() as scratch:
            draft = scratch / "base"
            draft.mkdir()
            if not await exchange.fetch(base.id, draft) or not _is_finished(draft):
                return False
            await run(["sync", "--file-system", draft])
            await in_thread(partial(remove_tree, base.folder))
            draft.rename(base.folder)
        return True

    async def _build(self, base: Base, progress: Progress) -> Base:
        if base.folder.is_dir():
            await in_thread(partial(forget_unfinished_steps, base.output))
        else:
            await self._start(base, progress)
        to_do = await in_thread(partial(self._announce, base, progress))
        began, minutes, is_long = time.monotonic(), self._minutes(to_do), to_do >= _LONG_BUILD_FILES

        def building(at: str) -> None:
            line = f"building the base: {at}"
            progress(Timed(line, began, 60 * minutes) if is_long else line)

        await self._make(base, base.config.arch.image, building)
        seconds = round(time.monotonic() - began, 1)
        if is_long:
            self._pace.write_text(f"{seconds * cores() / to_do:.3f}")
        return replace(base, seconds=seconds)

    def _announce(self, base: Base, progress: Progress) -> int:
        """Returns how many files are yet to be compiled."""
        config, sources = base.config, Sources(base.tree.path)
        files = sources.compiled(config.options)
        to_do = sum(not (base.output / path).with_suffix(".o").exists() for path in files)
        if to_do >= _LONG_BUILD_FILES:
            what = f"the whole config's {len(files):,} files"
            if config.whole:
                whole = len(sources.compiled(config.whole.options))
                what = f"a {config.scope} config, {len(files):,} of the {whole:,} files"
            left = f", {to_do:,} still to compile" if to_do < len(files) else ""
            minutes = self._minutes(to_do)
            forecast = counted(minutes, "minute") if minutes < 120 else f"{minutes / 60:.1f} hours"
            progress(Notice(f"building {what}{left}, with {config.tools.compiler}; about {forecast}"))
        return to_do

    def _minutes(self, files: int) -> int:
        """By the pace of this machine's last long build."""
        try:
            pace = float(self._pace.read_text())
        except (OSError, ValueError):
            pace = _USUAL_SECONDS_PER_FILE
        return max(1, round(files * pace / cores() / 60))

    async def _make(self, base: Base, target: str, progress: Progress | None) -> None:
        (base.output / ".config").write_text(base.config.text, encoding="utf-8")
        origin = _origin_of(base.folder)
        async with self._storage.scratch() as scratch:
            source = Workspace(base.tree, scratch)
            await in_thread(partial(freshen, source, map(os.fsdecode, origin.stale), origin.seeded_at))
            finished = await make([target], source.overlay, Writable(base.output), progress, tools=base.config.tools)
        log = base.folder / "build.log"
        log.write_bytes(finished.output)
        if not finished.ok:
            problem = f"the unpatched kernel does not build: {first_error(finished.text)} (whole log: {log})"
            raise DoesNotBuild(problem, base.config.tools)
        # Otherwise a power cut could leave the mark without the objects.
        await run(["sync", "--file-system", base.output])
        (base.folder / "finished").touch()

    async def _start(self, base: Base, progress: Progress) -> None:
        async with self._storage.scratch() as scratch:
            draft = scratch / "base"
            (draft / "output").mkdir(parents=True)
            origin = _Origin(base.tree.id, base.config.toolchain)
            if seed := await in_thread(partial(self._nearest, base)):
                folder, stale = seed
                progress(f"starting from the build of a tree that differs in {len(stale)} files")
                copied = await run(["cp", "-a", "--reflink=auto", folder / "output", draft])
                if not copied.ok:
                    raise InfrastructureError(f"cannot copy a cached build: {one_line(copied.text)}")
                origin = _Origin(origin.tree, origin.toolchain, stale, later_than_build(folder))
            (draft / "origin").write_bytes(msgspec.msgpack.encode(origin))
            draft.rename(base.folder)

    def _nearest(self, base: Base) -> tuple[Path, tuple[bytes, ...]] | None:
        wanted = base.config.options
        alike = []
        for folder in filter(_is_finished, self._root.iterdir()):
            origin = _origin_of(folder)
            theirs = options.parse((folder / "output/.config").read_text(errors="replace"))
            distance = len(options.differences(wanted, theirs))
            tree = self._trees.find(origin.tree)
            if tree and origin.toolchain == base.config.toolchain and distance <= _MAX_CHANGED_OPTIONS:
                alike.append((distance, -_finished_at(folder), folder, tree))
        seeds = []
        for distance, _, folder, tree in sorted(alike)[:_MAX_SEEDS_COMPARED]:
            changes = tree.differences(base.tree)
            if len(changes) <= _MAX_CHANGED_FILES:
                seeds.append((distance, len(changes), folder, tuple(map(os.fsencode, changes.added + changes.changed))))
        return min(seeds)[2:] if seeds else None


def later_than_build(folder: Path) -> float:
    """A time that make will find newer than every object of a finished base, even if the clock was set back."""
    return max(time.time(), _finished_at(folder) + 0.01)


def forget_unfinished_steps(output: Path) -> None:
    """A killed tool leaves half a file that looks up to date. Without its `.cmd` record, kbuild makes it again."""
    records = {record: record.stat().st_mtime for record in output.rglob(".*.cmd")}
    last = max(records.values(), default=0)
    for record, written in records.items():
        target = record.with_name(record.name[1:-4])
        if written > last - 1 or (target.exists() and target.stat().st_mtime > written):
            record.unlink()


def freshen(source: Workspace, paths: Iterable[str], date: float) -> None:
    """All files of a snapshot have one old date, so those that make should compile again need a new one."""
    for path in paths:
        if (source.tree.path / path).is_file() and (plain := _inside(source, path)):
            source.write(plain, source.read(plain))
            os.utime(source.overlay.upper / plain, (date, date))


def _inside(source: Workspace, path: str) -> str | None:
    real = (source.tree.path / path).resolve()
    return str(real.relative_to(source.tree.path)) if real.is_relative_to(source.tree.path) else None


def _origin_of(folder: Path) -> _Origin:
    return msgspec.msgpack.decode((folder / "origin").read_bytes(), type=_Origin)


def _is_finished(folder: Path) -> bool:
    return (folder / "finished").exists()


def _finished_at(folder: Path) -> float:
    return (folder / "finished").stat().st_mtime
