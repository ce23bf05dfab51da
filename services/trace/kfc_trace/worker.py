"""Reads files into the store. As a program, it takes a `Task` on standard input and prints an `Outcome` a line."""

import contextlib
import gc
import os
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from kfc_schemas.errors import KfcError
from kfc_trace.extraction import Content, extract
from kfc_trace.store import Entry, Store, digest_of

MAX_FILE_BYTES = 64 << 20

# cflow slows down as its lists grow, and starting it costs about as much as reading 30 kB.
_BATCH_BYTES = 1 << 20
# Each write adds a row to every bucket, and is the most that an interruption loses.
_WRITE_FILES = 2500
_NICENESS = 10
"""Beside a build, that gets a tenth of a processor. At 19 it would hardly move."""


class Task(msgspec.Struct):
    store: bytes
    root: bytes
    paths: list[bytes]
    gives_way: bool = False


class Outcome(msgspec.Struct):
    """Files are named by their places in the task."""

    done: int = 0
    units: dict[int, int] = {}
    parsed: int = 0
    skipped: dict[int, str] = {}
    failure: str | None = None


def add_contents(store: Store, contents: Iterable[Content | str]) -> Iterator[Outcome]:
    """In place of a content may stand the reason why there is none."""
    outcome = Outcome()
    batch: dict[int, tuple[bytes, Content]] = {}
    entries: dict[int, Entry] = {}
    size = 0

    def parse() -> None:
        drafts = extract([content for _, content in batch.values()])
        for (place, (digest, _)), draft in zip(batch.items(), drafts, strict=True):
            entries[place] = Entry(digest, draft.unit(), draft.words())
        outcome.parsed += len(batch)
        batch.clear()

    def write() -> None:
        if entries:
            outcome.units.update(zip(entries, store.add(list(entries.values())), strict=True))
            entries.clear()

    for place, content in enumerate(contents):
        outcome.done += 1
        if isinstance(content, str):
            outcome.skipped[place] = content
        elif (unit := store.find(digest := digest_of(*content))) is not None:
            outcome.units[place] = unit
        else:
            batch[place] = (digest, content)
            size += len(content.data)
        if size >= _BATCH_BYTES or outcome.done >= _WRITE_FILES:
            parse()
            if len(entries) >= _WRITE_FILES:
                write()
            yield outcome
            outcome, size = Outcome(), 0
    parse()
    write()
    yield outcome


def read_files(root: bytes, paths: list[bytes]) -> Iterator[Content | str]:
    for path in paths:
        try:
            with open(root + b"/" + path, "rb", buffering=0) as file:
                too_big = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
                data = None if too_big else file.readall()
        except OSError as error:
            yield error.strerror or "unreadable"
        else:
            yield f"larger than {MAX_FILE_BYTES >> 20} MiB" if data is None else Content.of(os.fsdecode(path), data)


def main() -> None:
    # Nothing here makes cycles, and looking for them would take a tenth of the time.
    gc.disable()
    task = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Task)
    if task.gives_way:
        _give_way()
    try:
        for outcome in add_contents(Store(Path(os.fsdecode(task.store))), read_files(task.root, task.paths)):
            _print(outcome)
    except (KfcError, sqlite3.Error, OSError) as error:
        _print(Outcome(failure=str(error)))


def _give_way() -> None:
    """Where Linux shares the processors among sessions, this process's own counts for more than its niceness."""
    os.nice(_NICENESS)
    with contextlib.suppress(OSError):
        if os.getsid(0) == os.getpid():
            Path("/proc/self/autogroup").write_text(str(_NICENESS))


def _print(outcome: Outcome) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(outcome) + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
