"""The index on disk: units by content, and for each word the units that have it. All trees share it."""

import hashlib
import sqlite3
from array import array
from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

import msgspec

from kfc_trace.folders import Survey
from kfc_trace.units import Unit

# Raise it whenever the same content would give another unit.
FORMAT = 2

Listing = dict[bytes, tuple[str | int, int]]
"""For each path of a tree, a mark by which the same file is known again without reading it, and its unit."""

_BUCKETS = 4096
_BUSY_SECONDS = 600
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS contents (digest BLOB PRIMARY KEY, unit INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS units (id INTEGER PRIMARY KEY, unit BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS postings (bucket INTEGER NOT NULL, pairs BLOB NOT NULL);
    CREATE INDEX IF NOT EXISTS postings_by_bucket ON postings (bucket);
    CREATE TABLE IF NOT EXISTS listings (tree BLOB PRIMARY KEY, listing BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS surveys (tree BLOB PRIMARY KEY, survey BLOB NOT NULL);
"""
_decode_unit = msgspec.msgpack.Decoder(Unit).decode


def index_file(cache: Path) -> Path:
    return cache / "trace" / f"index-{FORMAT}.sqlite"


def digest_of(data: bytes, is_assembly: bool) -> bytes:
    return hashlib.blake2b(data, digest_size=20, person=b"S" * is_assembly).digest()


class Entry:
    """A unit that is ready to be stored."""

    def __init__(self, digest: bytes, unit: Unit, words: list[str]) -> None:
        self.digest = digest
        self.encoded = msgspec.msgpack.encode(unit)
        self.hashes = array("I", map(crc32, map(str.encode, words)))


class Store:
    """Every write is one transaction and only listings and surveys ever change, so any process may be killed."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._db = sqlite3.connect(file, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        self._db.execute("PRAGMA synchronous = NORMAL")

    @classmethod
    def create(cls, file: Path) -> "Store":
        """Opens it if it exists. One process at a time may call this."""
        store = cls(file)
        store._db.executescript(f"PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; {_SCHEMA}")
        return store

    def close(self) -> None:
        self._db.close()

    def find(self, digest: bytes) -> int | None:
        row = self._db.execute("SELECT unit FROM contents WHERE digest = ?", (digest,)).fetchone()
        return int(row[0]) if row else None

    def unit(self, number: int) -> Unit:
        return _decode_unit(self._db.execute("SELECT unit FROM units WHERE id = ?", (number,)).fetchone()[0])

    def units_with(self, word: str) -> list[int]:
        """Words are filed by their hashes, so now and then a unit is listed that lacks the word."""
        hashed = crc32(word.encode(errors="replace"))
        rows = self._db.execute("SELECT pairs FROM postings WHERE bucket = ?", (hashed % _BUCKETS,))
        pairs = b"".join([row[0] for row in rows])
        numbers, needle = memoryview(pairs).cast("I"), array("I", [hashed]).tobytes()
        found = set()
        at = pairs.find(needle)
        while at >= 0:
            if at % 8 == 0:
                found.add(numbers[at // 4 + 1])
            at = pairs.find(needle, at + 1)
        return sorted(found)

    def add(self, entries: Sequence[Entry]) -> list[int]:
        numbers = []
        buckets = [array("I") for _ in range(_BUCKETS)]
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            for entry in entries:
                number = self.find(entry.digest)
                if number is None:
                    number = self._db.execute("INSERT INTO units (unit) VALUES (?)", (entry.encoded,)).lastrowid or 0
                    self._db.execute("INSERT INTO contents VALUES (?, ?)", (entry.digest, number))
                    for hashed in entry.hashes:
                        bucket = buckets[hashed % _BUCKETS]
                        bucket.append(hashed)
                        bucket.append(number)
                numbers.append(number)
            filled = ((index, pairs.tobytes()) for index, pairs in enumerate(buckets) if pairs)
            self._db.executemany("INSERT INTO postings VALUES (?, ?)", filled)
        return numbers

    def listing(self, tree: bytes) -> Listing:
        row = self._db.execute("SELECT listing FROM listings WHERE tree = ?", (tree,)).fetchone()
        return msgspec.msgpack.decode(row[0], type=Listing) if row else {}

    def keep_listing(self, tree: bytes, listing: Listing) -> None:
        self._db.execute("INSERT OR REPLACE INTO listings VALUES (?, ?)", (tree, msgspec.msgpack.encode(listing)))

    def survey(self, tree: bytes) -> Survey:
        row = self._db.execute("SELECT survey FROM surveys WHERE tree = ?", (tree,)).fetchone()
        return msgspec.msgpack.decode(row[0], type=Survey) if row else []

    def keep_survey(self, tree: bytes, survey: Survey) -> None:
        """After the listing that it vouches for."""
        self._db.execute("INSERT OR REPLACE INTO surveys VALUES (?, ?)", (tree, msgspec.msgpack.encode(survey)))
