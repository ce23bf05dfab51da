"""A part of a tree's history as a git pack, for machines that share no disk."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

from kfc_runtime.keys import own_mask
from kfc_runtime.process import spawned
from kfc_schemas.errors import BadInput
from kfc_schemas.sizes import MAX_TREE_BYTES, MIB, in_units
from kfc_schemas.values import HistoryPack
from kfc_workspace import credentials
from kfc_workspace.git import clean_environment, git
from kfc_workspace.parcels import Pieces, Sink
from kfc_workspace.repository import History
from kfc_workspace.threads import in_thread

_PIECE_BYTES = 8 * MIB
_LONGEST_KEY = 4096


async def pack(history: History, good: str, public: str | None, sink: Sink, scratch: Path) -> HistoryPack:
    """The commits after `good`, and their parents. What the commit `public` has, workers can fetch."""
    ask = history.lend_to(git_dir := scratch / "git")
    shallow = history.shallow.decode().split()
    if not public:
        listing = (await ask("rev-list", "--boundary", history.commit, f"^{good}", "--")).checked().line.split()
        shallow += [line[1:] for line in listing if line.startswith("-")]
        (git_dir / "shallow").write_text("".join(f"{commit}\n" for commit in shallow))
    wanted = (history.commit, *([f"^{public}"] if public else []))
    objects = (await ask("rev-list", "--objects", *wanted, "--")).checked()
    await _require_no_secret(objects.line.splitlines(), git_dir)
    (await ask("pack-objects", "--quiet", scratch / "history", stdin=objects.output)).checked()
    (file,) = scratch.glob("history-*.pack")
    if file.stat().st_size > MAX_TREE_BYTES:
        raise BadInput(f"the history to upload takes more than {in_units(MAX_TREE_BYTES)}; give a later --good")
    pieces = []
    with file.open("rb") as opened:
        while data := await in_thread(opened.read, _PIECE_BYTES):
            pieces.append(await sink.put(data))
    return HistoryPack(pieces=tuple(pieces), prefix=history.prefix, shallow=() if public else tuple(shallow))


async def unpack(packed: HistoryPack, pieces: Pieces, history: History, git_dir: Path) -> None:
    """Into a new repository, whose objects `history` is to name."""
    history.lend_to(git_dir)
    (git_dir / "objects/info/alternates").unlink()
    (git_dir / "objects/pack").mkdir()
    with (file := git_dir / "objects/pack/pack-uploaded.pack").open("wb") as opened:
        for piece in packed.pieces:
            await in_thread(opened.write, await pieces.get(piece))
    answer = await git("index-pack", file, cwd=git_dir, env=clean_environment(git_dir))
    if not answer.ok:
        raise BadInput(f"cannot unpack the uploaded history: {answer.reason}")


async def _require_no_secret(objects: list[str], git_dir: Path) -> None:
    """A commit cannot be screened as a snapshot is, since that would change its id."""
    advice = "so it is not uploaded; bisect without KFC_NATS_URL"
    if login := next(filter(credentials.is_login, (line.partition(" ")[2] for line in objects)), None):
        raise BadInput(f"the history holds {login}, {advice}")
    if keys := own_mask().secrets:
        (git_dir / "listed").write_text("".join(f"{line.partition(' ')[0]}\n" for line in objects))
        tail = b""
        async for chunk in _contents(git_dir):
            tail = tail[-_LONGEST_KEY:] + chunk.replace(b"\0", b"")
            if any(key in tail for key in keys):
                raise BadInput(f"the history holds a key from KFC's settings, {advice}")


async def _contents(git_dir: Path) -> AsyncIterator[bytes]:
    with (git_dir / "listed").open("rb") as listed:
        options = {"stdin": listed, "stdout": asyncio.subprocess.PIPE, "limit": _PIECE_BYTES}
        argv = ["git", "cat-file", "--batch", "--buffer"]
        async with spawned(argv, cwd=git_dir, env=clean_environment(git_dir), **options) as process:
            assert process.stdout
            while chunk := await process.stdout.read(_PIECE_BYTES):
                yield chunk
