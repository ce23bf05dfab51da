"""The job list's checkpoint: an SQLite table of summaries, and the position in the log that they are true of."""

import contextlib
import sqlite3
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from kfc_schemas.address import Record
from kfc_schemas.summary import JobSummary, summarize

_RULES_VERSION = 1
"""Raise it when `summarize` or the tables change."""

FORMAT = zlib.crc32(repr((_RULES_VERSION, JobSummary.__struct_fields__)).encode()) >> 1

_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS position (id INTEGER PRIMARY KEY, seq INTEGER, subject TEXT);
INSERT OR IGNORE INTO position VALUES (0, 0, '');
CREATE TABLE IF NOT EXISTS jobs (
    first_seq INTEGER PRIMARY KEY, job TEXT UNIQUE, status TEXT, verdict TEXT, target TEXT, title TEXT, summary BLOB
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_MATCHES = """(:status IS NULL OR status = :status) AND (:verdict IS NULL OR verdict = :verdict)
    AND (:target IS NULL OR target = :target)
    AND (:text = '' OR NOT EXISTS (SELECT 1 FROM json_each(:words) WHERE NOT instr(title, value)))
    AND (:id_prefix = '' OR instr(job, :id_prefix) = 1)"""
_BEYOND_ALL = (1 << 63) - 1

_decoder = msgspec.json.Decoder(JobSummary)


@dataclass(frozen=True, kw_only=True)
class JobFilter:
    """A job must match every part that is given."""

    status: str | None = None
    verdict: str | None = None
    target: str | None = None
    """`kernel` or `project`."""
    text: str = ""
    """Each of its words is somewhere in the title, in any case."""
    id_prefix: str = ""


class Position(NamedTuple):
    seq: int
    subject: str
    """Of the event at `seq`."""


class Row(NamedTuple):
    first_seq: int
    summary: JobSummary


class JobTable:
    """Several processes may share the file. Without one, the table is temporary."""

    def __init__(self, file: Path | None) -> None:
        self._db = sqlite3.connect(file or "", timeout=30, isolation_level=None, check_same_thread=False)
        try:
            self._db.execute("PRAGMA synchronous = OFF")
            if (found := self._db.execute("PRAGMA user_version").fetchone()[0]) == 0:
                self._db.executescript(_TABLES)
            elif found != FORMAT:
                raise sqlite3.DatabaseError("made by another version")
        except sqlite3.Error:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    @property
    def position(self) -> Position:
        return Position(*self._db.execute("SELECT seq, subject FROM position").fetchone())

    def advance(self, after: int, records: Sequence[Record]) -> None:
        """Apply the records that follow `after`, but for those that another process has applied."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            reached = self.position.seq
            if not records or not after <= reached < records[-1].seq:
                return
            rows: dict[str, Row | None] = {}
            for record in records:
                if record.seq > reached:
                    row = rows[record.job] if record.job in rows else self._row(record.job)
                    summary = summarize(row.summary if row else None, record)
                    rows[record.job] = Row(row.first_seq if row else record.seq, summary) if summary else None
            changed = map(_columns, filter(None, rows.values()))
            self._db.executemany("REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?)", changed)
            last = records[-1]
            self._db.execute("REPLACE INTO position VALUES (0, ?, ?)", (last.seq, last.address.subject(last.job)))

    def replace_with(self, file: Path | None) -> None:
        with contextlib.closing(JobTable(file)) as other:
            other._db.backup(self._db)

    def copy_to(self, file: Path) -> None:
        with contextlib.closing(JobTable(file)) as other:
            self._db.backup(other._db)

    def count(self, wanted: JobFilter) -> int:
        return int(self._db.execute(f"SELECT count(*) FROM jobs WHERE {_MATCHES}", _parameters(wanted)).fetchone()[0])

    def before(self, wanted: JobFilter, seq: int | None, limit: int, skip: int = 0) -> list[Row]:
        """Newest first."""
        bound = _BEYOND_ALL if seq is None else seq
        return self._rows("first_seq < :seq ORDER BY first_seq DESC", wanted, bound, limit, skip)

    def after(self, wanted: JobFilter, seq: int, limit: int) -> list[Row]:
        """Oldest first."""
        return self._rows("first_seq > :seq ORDER BY first_seq", wanted, seq, limit, 0)

    def _rows(self, order: str, wanted: JobFilter, seq: int, limit: int, skip: int) -> list[Row]:
        query = f"SELECT first_seq, summary FROM jobs WHERE {_MATCHES} AND {order} LIMIT :limit OFFSET :skip"
        numbers = {"seq": seq, "limit": limit, "skip": skip}
        bounded = {name: min(max(number, 0), _BEYOND_ALL) for name, number in numbers.items()}
        rows = self._db.execute(query, {**_parameters(wanted), **bounded})
        return [Row(first_seq, _decoder.decode(summary)) for first_seq, summary in rows]

    def _row(self, job: str) -> Row | None:
        found = self._db.execute("SELECT first_seq, summary FROM jobs WHERE job = ?", (job,)).fetchone()
        return Row(found[0], _decoder.decode(found[1])) if found else None


def _columns(row: Row) -> tuple[object, ...]:
    s = row.summary
    verdict = s.verdict and s.verdict.value
    return row.first_seq, s.job, s.status, verdict, s.target, (s.title or "").casefold(), msgspec.json.encode(s)


def _parameters(wanted: JobFilter) -> dict[str, str | None]:
    """A command line can hold lone surrogates. The log stores them escaped."""
    given = {**vars(wanted), "text": wanted.text.casefold()}
    escaped = {name: text and text.encode(errors="backslashreplace").decode() for name, text in given.items()}
    return {**escaped, "words": msgspec.json.encode(escaped["text"].split()).decode()}
