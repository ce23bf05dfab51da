"""The embedded store: one SQLite file in the state folder, with FTS5 for keywords."""

import heapq
import math
import sqlite3
import threading
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from kfc_history.base import FORMAT, Candidate, Store, check_format
from kfc_history.cases import Case
from kfc_history.cutoff import UNDATED, known_since
from kfc_history.embedding import Embedder, Vector
from kfc_history.signatures import Signature, terms_of
from kfc_schemas.errors import InfrastructureError

_WAIT_SECONDS = 120
# What a search filters on is in tables of its own, as a row of `cases` fills several pages.
_TABLES = (
    "CREATE TABLE names (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, day INTEGER NOT NULL)",
    "CREATE TABLE cases (number INTEGER PRIMARY KEY, signature BLOB NOT NULL, body BLOB NOT NULL)",
    "CREATE TABLE vectors (number INTEGER PRIMARY KEY, model TEXT NOT NULL, vector BLOB)",
    "CREATE INDEX vectors_by_model ON vectors (model)",
    "CREATE TABLE cursors (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE VIRTUAL TABLE keywords USING fts5 (terms, content='', detail=none, tokenize="ascii tokenchars '_'")""",
)
_HAVING = "SELECT json_group_array(rowid) FROM keywords WHERE keywords MATCH ?"
_HAVING_BEFORE = """
    SELECT json_group_array(number) FROM keywords CROSS JOIN names ON number = keywords.rowid
    WHERE keywords MATCH ? AND day < ?
"""
_MAX_POSTINGS = 15_000
"""Lighter keywords are skipped once this many rows have been counted, which bounds a query's time."""
_CASE = msgspec.json.Decoder(Case)
_SIGNATURE = msgspec.msgpack.Decoder(Signature)


class SqliteStore(Store):
    def __init__(self, path: Path, embedder: Embedder | None = None) -> None:
        super().__init__(embedder)
        self._path = path
        self._lock = threading.RLock()
        self._matrix: tuple[object, Any, Any, Any] | None = None
        with self._naming_failures():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.touch(0o600)
            self._db = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise

    def get(self, ids: Sequence[str]) -> dict[str, Case]:
        query = "SELECT body FROM names JOIN cases USING (number) WHERE id = ?"
        with self._naming_failures():
            return {id: _CASE.decode(body) for id in ids for (body,) in self._rows(query, id)}

    def count(self) -> int:
        return int(self._rows("SELECT count(*) FROM names")[0][0])

    def cursor(self, name: str) -> str | None:
        return next((value for (value,) in self._rows("SELECT value FROM cursors WHERE name = ?", name)), None)

    def set_cursor(self, name: str, value: str) -> None:
        self._rows("INSERT OR REPLACE INTO cursors VALUES (?, ?)", name, value)

    def candidates(
        self, keywords: Mapping[str, float], vector: Vector | None, before: int | None, limit: int
    ) -> list[Candidate]:
        numbers = self._most_alike(keywords, before, limit)
        model = self.embedder.name if self.embedder and vector else None
        if model and vector:
            numbers += self._nearest(model, vector, before or UNDATED + 1, limit)
        found = []
        for number in dict.fromkeys(numbers):
            ((id, signature),) = self._rows(
                "SELECT id, signature FROM names JOIN cases USING (number) WHERE number = ?", number
            )
            own = model and self._rows("SELECT vector FROM vectors WHERE number = ? AND model = ?", number, model)
            found.append(Candidate(id, _SIGNATURE.decode(signature), array("f", own[0][0]) if own else None))
        return found

    def put(self, entries: Sequence[tuple[Case, Signature]]) -> None:
        with self._alone():
            for case, signature in entries:
                self._rows(
                    "INSERT INTO names (id, day) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET day = excluded.day",
                    case.id,
                    known_since(case),
                )
                ((number,),) = self._rows("SELECT number FROM names WHERE id = ?", case.id)
                # An index without content forgets a row only when it is told the row's terms.
                for (old,) in self._rows("SELECT signature FROM cases WHERE number = ?", number):
                    terms = " ".join(terms_of(_SIGNATURE.decode(old)))
                    self._rows("INSERT INTO keywords (keywords, rowid, terms) VALUES ('delete', ?, ?)", number, terms)
                self._rows("INSERT INTO keywords (rowid, terms) VALUES (?, ?)", number, " ".join(terms_of(signature)))
                encoded = msgspec.msgpack.encode(signature), msgspec.json.encode(case)
                self._rows("INSERT OR REPLACE INTO cases VALUES (?, ?, ?)", number, *encoded)
                self._rows("INSERT OR REPLACE INTO vectors VALUES (?, '', NULL)", number)

    def unembedded(self, model: str, limit: int) -> list[Case]:
        # Unlike `!=`, two ranges use the index.
        query = "SELECT body FROM vectors JOIN cases USING (number) WHERE model < ?1 OR model > ?1 LIMIT ?2"
        return [_CASE.decode(body) for (body,) in self._rows(query, model, limit)]

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _set_vectors(self, model: str, vectors: Sequence[tuple[Case, Vector]]) -> None:
        query = "UPDATE vectors SET model = ?, vector = ? WHERE number = (SELECT number FROM names WHERE id = ?)"
        with self._alone():
            for case, vector in vectors:
                self._rows(query, model, array("f", vector).tobytes(), case.id)

    def _most_alike(self, keywords: Mapping[str, float], before: int | None, limit: int) -> list[int]:
        """FTS5's own `bm25` takes no weights for terms, which loses matches, and is slower than this."""
        ((total,),) = self._rows("SELECT max(number) FROM names")
        scores: dict[int, float] = {}
        score_of, counted = scores.get, 0
        for keyword, weight in keywords.items():
            query = f'"{keyword}"'
            ((listed,),) = self._rows(_HAVING_BEFORE, query, before) if before else self._rows(_HAVING, query)
            numbers = msgspec.json.decode(listed)
            worth = weight * math.log1p(total / len(numbers)) if numbers else 0
            for number in numbers:
                scores[number] = score_of(number, 0) + worth
            if (counted := counted + len(numbers)) > _MAX_POSTINGS:
                break
        return heapq.nlargest(limit, scores, key=scores.__getitem__)

    def _nearest(self, model: str, vector: Vector, before: int, limit: int) -> list[int]:
        import numpy as np

        with self._lock:
            version = self._rows("PRAGMA data_version"), self._db.total_changes
            if self._matrix is None or self._matrix[0] != version:
                query = "SELECT number, day, vector FROM vectors JOIN names USING (number) WHERE model = ?"
                if not (rows := self._rows(query, model)):
                    return []
                numbers, days, vectors = zip(*rows, strict=True)
                matrix = np.frombuffer(b"".join(vectors), np.float32).reshape(len(rows), -1)
                self._matrix = version, np.array(numbers), np.array(days), matrix
            _, all_numbers, all_days, matrix = self._matrix
        allowed = all_days < before
        nearness = (matrix @ np.array(vector, np.float32))[allowed]
        return list(all_numbers[allowed][np.argsort(-nearness)[:limit]].tolist())

    def _prepare(self) -> None:
        if not self._format():
            with self._alone():
                for statement in () if self._format() else (*_TABLES, f"PRAGMA user_version = {FORMAT}"):
                    self._rows(statement)
        check_format(self._format(), self._path)
        self._use_write_ahead_log()

    def _use_write_ahead_log(self) -> None:
        """Searches then go on during an import. Whoever has the file to itself makes the change, and it lasts."""
        with suppress(sqlite3.OperationalError):
            self._db.execute("PRAGMA journal_mode = WAL")

    def _format(self) -> int:
        return int(self._rows("PRAGMA user_version")[0][0])

    def _rows(self, statement: str, *values: object) -> list[Any]:
        with self._lock, self._naming_failures():
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            self._rows("BEGIN IMMEDIATE")
            with self._naming_failures(), self._db:
                yield

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
            raise InfrastructureError(f"cannot use the history in {self._path}: {error}", retryable=False) from error
