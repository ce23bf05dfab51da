"""Making a snapshot one that a worker on any machine can rebuild."""

import asyncio
import os
from pathlib import Path

from msgspec.structs import replace

from kfc_runtime.cache import in_use
from kfc_runtime.git_remotes import GitRemotes
from kfc_schemas.values import Parcel, ParcelBase, Source
from kfc_workspace import history_packs, parcels, remotes
from kfc_workspace.git import git
from kfc_workspace.objects import Manifest, Meter
from kfc_workspace.repository import Repository
from kfc_workspace.threads import in_thread, scratch_in
from kfc_workspace.trees import Progress, TreeStore

_PROBE_SECONDS = 60
_MAX_BRANCHES = 1000
_NETWORK_VARIABLES = ("PATH", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "GIT_SSL_CAINFO")


async def shipped(cache: Path, source: Source, sink: parcels.Sink, progress: Progress) -> Source:
    """Only what a public commit lacks is uploaded, or else the whole tree."""
    if source.parcel:
        return source
    async with in_use(cache):
        found = await _public_commit(cache, source, progress)
        if found is None:
            return await uploaded(cache, source, sink, progress)
        url, commit = found
        if url == source.origin:
            return source
        store = TreeStore(cache)
        repository = await Repository.around(Path(source.origin))
        assert repository
        base = await store.open(await store.as_stored(repository, commit, progress))
        tree = await store.open(source)
        old, new = await in_thread(base.manifest), await in_thread(tree.manifest)
        changed: Manifest = {path: key for path, key in new.items() if old.get(path) != key}
        removed = b"".join(path + b"\0" for path in sorted(old.keys() - new.keys()))
        parcel = Parcel(
            pieces=await parcels.pack(tree.path, changed, sink, store.receipts, Meter(progress)),
            base=ParcelBase(url=url, commit=commit, removed=await sink.put(removed) if removed else None),
        )
        return replace(source, parcel=parcel)


async def uploaded(cache: Path, source: Source, sink: parcels.Sink, progress: Progress) -> Source:
    async with in_use(cache):
        store = TreeStore(cache)
        tree = await store.open(source)
        pieces = await parcels.pack(tree.path, await in_thread(tree.manifest), sink, store.receipts, Meter(progress))
        return replace(source, parcel=Parcel(pieces=pieces))


async def with_history(cache: Path, source: Source, good: str, sink: parcels.Sink) -> Source:
    """A shipped source, with the commits since `good` that workers cannot fetch."""
    public = source.parcel.base.commit if source.parcel and source.parcel.base else None
    if source.parcel is None or source.parcel.history or public == source.commit:
        return source
    async with in_use(cache), scratch_in(cache / "trees/scratch") as scratch:
        history = (await TreeStore(cache).open(source)).history
        assert history
        packed = await history_packs.pack(history, good, public, sink, scratch)
    return replace(source, parcel=replace(source.parcel, history=packed))


async def _public_commit(cache: Path, source: Source, progress: Progress) -> tuple[str, str] | None:
    if source.commit is None:
        return None
    allowed = GitRemotes.load().allow
    if remotes.is_url(source.origin):
        candidates = [(source.origin, source.commit)] if allowed(source.origin) else []
    else:
        repository = await Repository.around(Path(source.origin))
        if repository is None or repository.prefix:
            return None
        listed = (await repository.ask("config", "--null", "--get-regexp", r"^remote\..*\.url$")).names
        settings = (entry.partition("\n") for entry in listed)
        named = [(key.removeprefix("remote.").removesuffix(".url"), url) for key, _, url in settings]
        candidates = [(url, await _fork_point(repository, name, source.commit)) for name, url in named if allowed(url)]
    for url, commit in candidates:
        progress(f"Asking {url} for {commit:.12}")
        if await _anyone_can_fetch(url, commit, cache):
            return url, commit
    return None


async def _fork_point(repository: Repository, remote: str, commit: str) -> str:
    """The last commit that the remote is known to have. A clone of one tag knows none, so its own is tried."""
    newest = ("--sort=-committerdate", f"--count={_MAX_BRANCHES}", "--format=%(objectname)")
    tips = (await repository.ask("for-each-ref", *newest, f"refs/remotes/{remote}/")).line.split()
    shared = await repository.ask("merge-base", commit, *tips)
    return shared.line if tips and shared.ok else commit


async def _anyone_can_fetch(url: str, commit: str, cache: Path) -> bool:
    """A worker has none of the user's credentials or settings, and the branch may have been rebased since."""
    env = {name: value for name, value in os.environ.items() if name.upper() in _NETWORK_VARIABLES}
    async with scratch_in(cache / "trees/scratch") as folder:
        (await git("init", "--quiet", "--bare", "--template=", cwd=folder, env=env)).checked()
        env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
        only_the_commit = ("--quiet", "--no-tags", "--depth=1", "--filter=tree:0")
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                return (await git("fetch", *only_the_commit, "--", url, commit, cwd=folder, env=env)).ok
        except TimeoutError:
            return False
