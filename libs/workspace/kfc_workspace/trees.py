"""Unchanging snapshots of source trees, named by their content."""

import asyncio
import contextlib
import hashlib
import os
import re
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import ClassVar

import msgspec

from kfc_runtime.cache import in_use
from kfc_runtime.keys import own_mask
from kfc_runtime.locks import locked
from kfc_runtime.masking import Mask
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.values import HistoryPack, Parcel, ParcelBase, Source
from kfc_text.showing import readable
from kfc_workspace import history_packs, parcels, remotes
from kfc_workspace.files import File, can_enter, remove_tree, scratch_folder, walk
from kfc_workspace.grafts import allowed_folders, places_of
from kfc_workspace.intake import Index, Intake
from kfc_workspace.listing import list_folder
from kfc_workspace.objects import Manifest, Meter, Objects, tree_id
from kfc_workspace.repository import History, Repository
from kfc_workspace.screening import screen, tracked_secrets
from kfc_workspace.soundness import Inspector
from kfc_workspace.threads import in_thread, scratch_in

Progress = Callable[[str], None]
_Take = Callable[[Intake], Awaitable[Index]]
_TakeCommit = Callable[[Intake, Repository, str], Awaitable[Index]]

_TRUST_FACTOR = 200
"""A tree is inspected again after this many times as long as that took, since each tool call opens it."""
_MAX_TRUST_SECONDS = 300


def _unseen(line: str) -> None:
    pass


@dataclass(frozen=True)
class Differences:
    added: tuple[str, ...]
    changed: tuple[str, ...]
    removed: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.added) + len(self.changed) + len(self.removed)


@dataclass(frozen=True)
class Tree:
    id: str
    path: Path
    """Never write here: snapshots share their files through hard links."""
    history: History | None = None

    def differences(self, other: "Tree") -> Differences:
        """What turns this tree into `other`: `added` are the paths that only `other` has. Blocks for a moment."""
        old, new = self.manifest(), other.manifest()
        changed = (path for path, key in new.items() if old.get(path, key) != key)
        groups = (new.keys() - old.keys(), changed, old.keys() - new.keys())
        return Differences(*(tuple(sorted(map(os.fsdecode, group))) for group in groups))

    def manifest(self) -> Manifest:
        return msgspec.msgpack.decode(self.path.with_name("manifest").read_bytes(), type=Manifest)


@lru_cache(maxsize=64)
def secrets_of(tree: Tree) -> frozenset[bytes]:
    """Those of its tracked credential files, which commands may read but must not pass on."""
    return tracked_secrets(tree.path, list(map(os.fsdecode, tree.manifest()))).secrets


class TreeStore:
    """Safe to share between processes: everything appears by a rename, once it is whole."""

    _unfetchable: ClassVar[set[Source]] = set()
    """Whose history this process has failed to fetch. Trying again would hold up each of their requests."""
    _trusted_until: ClassVar[dict[Path, float]] = {}

    def __init__(self, cache: Path) -> None:
        self._cache = cache.resolve()
        self._root = self._cache / "trees"
        self._histories: dict[Source, History] = {}
        self.receipts = self._root / "receipts"
        """What earlier uploads were packed into."""
        self.withheld: list[str] = []
        """The credentials that the last snapshot of working files left out."""

    async def snapshot(
        self, tree: str, commit: str | None = None, progress: Progress | None = None, *, patch: bytes = b""
    ) -> Source:
        """`tree` is a folder or a git URL. Without `commit`, the folder's working files are taken.

        What `patch` quotes is not masked, so that it still applies.
        """
        progress = progress or _unseen
        if remotes.is_url(tree):
            return await self._snapshot_url(tree, commit, progress)
        folder = _existing_folder(tree)
        if commit is None:
            listing = await list_folder(folder, self._cache)
            found = await places_of(folder, listing.paths, allowed_folders(), self._cache)
            screened = await asyncio.to_thread(screen, found, listing.tracked, patch)
            self.withheld = sorted(screened.withheld)
            take = partial(Intake.of_files, places={path: found[path] for path in found.keys() - screened.withheld})
            identity = await self._store(str(folder), "files", take, screened.mask, progress)
            return Source(tree_id=identity, origin=str(folder), commit=listing.commit)
        repository = await Repository.around(folder)
        if repository is None:
            raise BadInput(f"{tree} is not in a git repository, so it has no commit {commit}")
        resolved = await repository.resolve(commit)
        if resolved is None:
            raise BadInput(f"{tree} has no commit {commit}")
        return await self._snapshot_commit(str(folder), repository, resolved, progress)

    async def as_stored(self, repository: Repository, commit: str, progress: Progress) -> Source:
        """Without LFS's files or submodules, as any clone of the repository has the commit."""
        return await self._snapshot_commit(str(repository.folder), repository, commit, progress, Intake.of_commit)

    async def at(self, source: Source, repository: Repository, commit: str) -> Tree:
        """The source at another commit, as `as_stored` gives it. Only files that are new to this store are read."""
        return await self.open(
            await self._snapshot_commit(source.origin, repository, commit, _unseen, Intake.of_commit)
        )

    async def derive(self, source: Source, files: Mapping[str, File | None]) -> Source:
        """The snapshot with these files in place of its own. None leaves one out."""
        tree = await self.open(source)

        def read(intake: Intake) -> Index:
            index = {path: ("", key) for path, key in tree.manifest().items() if os.fsdecode(path) not in files}
            for path, file in files.items():
                if file:
                    index[os.fsencode(path)] = ("", intake.objects.add(path, file.mode, iter([file.data])))
            return index

        identity = await self._store(source.origin, "derived", lambda intake: in_thread(read, intake), own_mask())
        return Source(tree_id=identity, origin=source.origin, commit=source.commit)

    async def open(self, source: Source, pieces: parcels.Pieces | None = None) -> Tree:
        """`pieces` holds the source's parcel, which is needed only on a machine that lacks the tree."""
        tree = await self.sound(self.id_of(source)) or await self._rebuild(source, pieces)
        return replace(tree, history=await self._history(source, pieces))

    async def take_back(self, files: Path) -> str:
        """Store a copy of a snapshot's `files` again. No file is left out, so a whole copy gets the id that it had."""
        places = await in_thread(lambda: {path: entry.path for path, entry in walk(files)})
        return await self._store(str(files), "files", lambda intake: replace(intake, known={}).of_files(places), Mask())

    def id_of(self, source: Source) -> str:
        """Empty for a source from the intake that this machine has yet to open."""
        try:
            return source.tree_id or self._alias_of(source).read_text()
        except FileNotFoundError:
            return ""

    def clone_for(self, source: Source) -> Path | None:
        """Where the commits are kept that were fetched for this source."""
        if source.parcel and source.parcel.history and not source.parcel.base:
            return self._clone_of(repr(source.parcel.history.pieces))
        url = source.parcel.base.url if source.parcel and source.parcel.base else source.origin
        return self._clone_of(url) if remotes.is_url(url) else None

    def find(self, tree_id: str) -> Tree | None:
        """The tree comes without history, which belongs to a `Source`."""
        path = self._root / tree_id / "files"
        return Tree(tree_id, path) if re.fullmatch(r"[0-9a-f]{64}", tree_id) and path.is_dir() else None

    async def sound(self, identity: str) -> Tree | None:
        """As `find`, but None for a damaged tree too. Taking its snapshot again mends it."""
        tree = self.find(identity)
        if tree is None or time.monotonic() < self._trusted_until.get(tree.path, 0):
            return tree
        return None if await in_thread(self._flaws, tree) != set() else tree

    def _flaws(self, tree: Tree, manifest: Manifest | None = None) -> set[bytes] | None:
        """None if not even the list of its files can be read."""
        start = time.monotonic()
        self._trusted_until.pop(tree.path, None)
        manifest = manifest or _listed(tree)
        flaws = Inspector(manifest).flaws(tree.path) if manifest else None
        if flaws == set():
            now = time.monotonic()
            self._trusted_until[tree.path] = now + min(_TRUST_FACTOR * (now - start), _MAX_TRUST_SECONDS)
        return flaws

    async def _snapshot_url(self, url: str, commit: str | None, progress: Progress) -> Source:
        origin = remotes.without_credentials(url)
        if not commit:
            raise BadInput(f"{origin} is a git URL; name a commit, branch or tag with --commit")
        return await self._snapshot_commit(origin, *await self.fetch(url, commit, progress), progress)

    async def fetch(self, url: str, commit: str, progress: Progress) -> tuple[Repository, str]:
        origin = remotes.without_credentials(url)
        clone = self._clone_of(origin)
        async with locked(clone.with_suffix(".lock"), on_wait=lambda: progress(f"Waiting for a fetch of {origin}")):
            fetched = await remotes.fetch(url, commit, clone, progress)
            os.utime(clone)
        return fetched

    async def _snapshot_commit(
        self,
        origin: str,
        repository: Repository,
        commit: str,
        progress: Progress,
        take: _TakeCommit = Intake.of_checkout,
    ) -> Source:
        identity = await self._store(
            origin, "commit", lambda each: take(each, repository, commit), own_mask(), progress
        )
        return Source(tree_id=identity, origin=origin, commit=commit, from_commit=True)

    async def _store(self, origin: str, kind: str, take: _Take, mask: Mask, progress: Progress = _unseen) -> str:
        index_file = self._root / "origins" / f"{_name_for(origin)}{mask.id}.{kind}"
        meter = Meter(progress)
        self._create_root()
        async with (
            in_use(self._cache),
            locked(index_file.with_suffix(".lock"), on_wait=lambda: progress(f"Waiting for a snapshot of {origin}")),
            scratch_in(self._root / "scratch") as scratch,
        ):
            objects = Objects(self._root / "objects", scratch, mask)
            known = await asyncio.to_thread(_load_index, index_file)
            index = await take(Intake(known, objects, meter))
            if not index:
                raise BadInput(f"{origin} holds no source files")
            try:
                identity = await in_thread(self._publish, index, objects, scratch, meter, stop=meter.stop)
            except FileNotFoundError:
                # Objects were damaged, or cleaned out of the cache, so the index cannot be trusted.
                index = await take(Intake({}, objects, meter))
                identity = await in_thread(self._publish, index, objects, scratch, meter, stop=meter.stop)
            if index != known:
                await in_thread(_save, index, index_file, scratch)
        return identity

    def _create_root(self) -> None:
        if not self._root.is_dir():
            self._root.mkdir(parents=True, exist_ok=True)
            # Clears an inherited set-group-id bit: a sandbox cannot write to files of a group that is not ours.
            self._root.chmod(0o700)

    def _publish(self, index: Index, objects: Objects, scratch: Path, meter: Meter) -> str:
        manifest = {path: key for path, (_, key) in index.items()}
        identity = tree_id(manifest)
        if tree := self.find(identity):
            if _listed(tree) != manifest:
                _save(manifest, tree.path.with_name("manifest"), scratch)
            if flaws := self._flaws(tree, manifest):
                _require_sound(objects, manifest, flaws & manifest.keys())
                objects.relink(manifest, tree.path, flaws)
            # The cache's cap goes by this time.
            os.utime(self._root / identity)
            return identity
        _require_sound(objects, manifest, manifest.keys())
        if (self._root / identity).is_dir() and not self.find(identity):
            remove_tree(self._root / identity)
        with scratch_folder(scratch) as draft:
            objects.link(manifest, draft / "files", meter)
            (draft / "manifest").write_bytes(msgspec.msgpack.encode(manifest))
            try:
                draft.rename(self._root / identity)
            except OSError:
                if not self.find(identity):
                    raise
        return identity

    async def _rebuild(self, source: Source, pieces: parcels.Pieces | None) -> Tree:
        if source.tree_id and not (source.parcel and pieces):
            return await self._restore(source)
        alias = self._alias_of(source)
        self._create_root()
        # Several services ask at once when a job starts, and one download serves them all.
        async with locked(alias.with_suffix(".lock")):
            if tree := await self.sound(self.id_of(source)):
                return tree
            if source.parcel and pieces:
                identity = await self._unpack(source.origin, source.parcel, pieces)
            else:
                identity = (await self._snapshot_url(source.origin, source.commit, _unseen)).tree_id
            tree = self.find(identity)
            if tree is None:
                raise InfrastructureError(f"the snapshot {identity:.12} was removed as soon as it was made")
            if not source.tree_id:
                await in_thread(lambda: parcels.require_closed(tree.path, tree.manifest()))
                alias.write_text(identity)
            elif identity != source.tree_id:
                raise BadInput(f"the uploaded tree is {identity:.12}, but the job is for {source.tree_id:.12}")
            return tree

    async def _unpack(self, origin: str, parcel: Parcel, pieces: parcels.Pieces) -> str:
        base = parcel.base
        repository = await self._fetch_base(base) if base else None
        removed = (await pieces.get(base.removed)).split(b"\0") if base and base.removed else []
        async with scratch_in(self._root / "scratch") as scratch:
            with (scratch / "archive").open("wb") as archive:
                for piece in parcel.pieces:
                    await in_thread(archive.write, await pieces.get(piece))

            async def take(intake: Intake) -> Index:
                index = await intake.of_commit(repository, base.commit) if base and repository else {}
                for path in removed:
                    index.pop(path, None)
                if parcel.pieces:
                    index |= await in_thread(parcels.unpack, scratch / "archive", intake, stop=intake.meter.stop)
                await in_thread(parcels.require_plain_layout, index)
                return index

            return await self._store(base.url if base else origin, "commit" if base else "upload", take, Mask())

    async def _fetch_base(self, base: ParcelBase) -> Repository:
        try:
            return (await self.fetch(base.url, base.commit, _unseen))[0]
        except BadInput as error:
            advice = "if workers cannot reach that server, take it out of the submitter's KFC_GIT_REMOTES"
            raise InfrastructureError(f"this worker lacks the tree's base commit: {error}; {advice}") from None

    async def _restore(self, source: Source) -> Tree:
        damaged, missing = f"is damaged in the cache at {self._cache}", "is not in this machine's cache"
        problem = f"the snapshot {source.tree_id:.12} {damaged if self.find(source.tree_id) else missing}"
        try:
            again = await self.snapshot(source.origin, source.commit if source.from_commit else None)
            if again.tree_id != source.tree_id and source.commit and not source.from_commit:
                # The folder has moved on, but it may have had no uncommitted changes at the time.
                with contextlib.suppress(BadInput):
                    await self.snapshot(source.origin, source.commit)
            # A submodule may have been checked out since.
            is_lost = not remotes.is_url(source.origin) and not await self.sound(source.tree_id)
            if is_lost and source.commit and (repository := await Repository.around(Path(source.origin))):
                with contextlib.suppress(BadInput):
                    await self.as_stored(repository, source.commit, _unseen)
        except BadInput as error:
            raise BadInput(f"{problem}, and {error}") from None
        tree = await self.sound(source.tree_id)
        if tree is None:
            raise BadInput(f"{problem}, and {source.origin} has changed since it was taken")
        return tree

    async def _history(self, source: Source, pieces: parcels.Pieces | None) -> History | None:
        if source.commit is None:
            return None
        history = self._histories.get(source)
        if history is None or not all(folder.is_dir() for folder in history.objects):
            folder = self._clone_of(source.origin) if remotes.is_url(source.origin) else Path(source.origin)
            history = await _history_in(folder, source.commit)
            if history is None and source.parcel and source.parcel.history:
                history = await self._uploaded_history(source, source.parcel.history, pieces)
            else:
                history = history or await self._fetched_history(source)
        if history:
            self._histories[source] = history
        return history

    async def _uploaded_history(
        self, source: Source, packed: HistoryPack, pieces: parcels.Pieces | None
    ) -> History | None:
        assert source.commit
        folder, public = self._clone_of(repr(packed.pieces)), await self._fetched_history(source)
        shallow = public.shallow if public else "".join(f"{commit}\n" for commit in packed.shallow).encode()
        history = History(
            source.commit, (folder / "objects", *(public.objects if public else ())), packed.prefix, shallow
        )
        if pieces and not folder.is_dir():
            async with locked(folder.with_suffix(".lock")), scratch_in(self._root / "scratch") as scratch:
                if not folder.is_dir():
                    await history_packs.unpack(packed, pieces, history, scratch / "git")
                    (scratch / "git").rename(folder)
        return history if folder.is_dir() else None

    async def _fetched_history(self, source: Source) -> History | None:
        """The tree may have come to this machine in another way, or have outlived its clone."""
        if source.parcel and source.parcel.base:
            url, commit = source.parcel.base.url, source.parcel.base.commit
        elif source.commit and remotes.is_url(source.origin):
            url, commit = source.origin, source.commit
        else:
            return None
        if not (history := await _history_in(self._clone_of(url), commit)) and source not in self._unfetchable:
            try:
                history = await (await self.fetch(url, commit, _unseen))[0].history(commit)
            except BadInput:
                self._unfetchable.add(source)
        return history

    def _alias_of(self, source: Source) -> Path:
        return self._root / "origins" / f"{hashlib.sha256(msgspec.json.encode(source)).hexdigest()[:32]}.id"

    def _clone_of(self, url: str) -> Path:
        own = self._root / "remotes" / f"{_name_for(url)}.git"
        return own.with_name("linux.git") if remotes.is_public_linux(url) and not own.is_dir() else own


def _listed(tree: Tree) -> Manifest | None:
    try:
        manifest = tree.manifest()
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return manifest if tree_id(manifest) == tree.id else None


def _require_sound(objects: Objects, manifest: Manifest, paths: Collection[bytes]) -> None:
    """Removes the objects that are damaged, so that they are read again."""
    inspector = Inspector(manifest)
    damaged = [place for path in paths if not inspector.is_sound(path, place := objects.place(manifest[path]))]
    for place in damaged:
        Path(place).unlink(missing_ok=True)
    if damaged:
        raise FileNotFoundError(f"the cache's file {damaged[0]} is damaged or gone")


async def _history_in(folder: Path, commit: str) -> History | None:
    try:
        repository = await Repository.around(folder) if can_enter(folder) else None
    except BadInput:
        return None
    return await repository.history(commit) if repository else None


def _existing_folder(tree: str) -> Path:
    shown = readable(os.fsencode(tree))
    try:
        folder = Path(os.path.expanduser(tree)).resolve()
        if not tree or not folder.exists():
            raise BadInput(f"the source tree {shown or repr('')} does not exist")
        if not folder.is_dir():
            raise BadInput(f"the source tree {shown} is a file, not a folder; if it is an archive, unpack it first")
        os.scandir(folder).close()
    except OSError as error:
        raise BadInput(f"cannot read the source tree {shown}: {error.strerror}") from None
    if readable(os.fsencode(folder)) != str(folder):
        raise BadInput(f"the path of the source tree {shown} is not UTF-8; rename the folder")
    return folder


def _name_for(origin: str) -> str:
    return hashlib.sha256(os.fsencode(origin)).hexdigest()[:32]


def _load_index(file: Path) -> Index:
    try:
        return msgspec.msgpack.decode(file.read_bytes(), type=Index)
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def _save(content: Index | Manifest, file: Path, scratch: Path) -> None:
    (scratch / "draft").write_bytes(msgspec.msgpack.encode(content))
    (scratch / "draft").replace(file)
