"""The cases in a file or a repository, whatever its format."""

import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import closing, nullcontext
from dataclasses import asdict
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

from kfc_crash.decoding import MAX_BYTES, read_blocks, unpacks_to_more
from kfc_history.cases import Case
from kfc_history.store import Store
from kfc_schemas.errors import BadInput
from kfc_schemas.sizes import MAX_MAIL_BYTES, MIB, in_units
from kfc_scraper import gitlog, mails
from kfc_scraper.mails import OnProblem
from kfc_scraper.records import read_records
from kfc_scraper.threads import cases_in
from kfc_text.showing import one_line

_PROGRESS_EVERY = 2000
_LINES_SNIFFED = 200
_CHARS_SNIFFED = 4096
_ARRAY = re.compile(r"\s*\[\s*(?:[{\]]|$)")


def read_cases(path: Path, on_problem: OnProblem) -> Iterator[Case | None]:
    """None stands for a commit or mailbox that holds no crash. `-` is standard input."""
    try:
        if str(path) != "-" and path.is_dir():
            with closing(gitlog.log_of(path)) as lines:
                yield from gitlog.read_log(lines, on_problem)
        else:
            with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
                yield from _from_file(file, on_problem)
    except OSError as error:
        raise BadInput(str(error.strerror)) from None


def _from_file(file: IO[bytes], on_problem: OnProblem) -> Iterator[Case | None]:
    """The size is known before anything is parsed, as all mails of an mbox are held until its threads are whole."""
    if not file.seekable():
        with tempfile.TemporaryFile() as copy:
            while copy.tell() <= MAX_BYTES and (chunk := file.read(MIB)):
                copy.write(chunk)
            copy.seek(0)
            yield from _from_file(copy, on_problem)
        return
    start = file.tell()
    if file.seek(0, os.SEEK_END) - file.seek(start) > MAX_BYTES or unpacks_to_more(file, MAX_BYTES):
        raise BadInput(f"it is larger than the limit of {in_units(MAX_BYTES)}; import it in parts")

    def lines(longest: int) -> Iterator[str]:
        file.seek(start)
        return _whole_lines(read_blocks(file), longest)

    yield from _by_format(lines, on_problem)


def _by_format(lines: Callable[[int], Iterator[str]], on_problem: OnProblem) -> Iterable[Case | None]:
    written = [line[:_CHARS_SNIFFED] for line in islice(lines(_CHARS_SNIFFED), _LINES_SNIFFED) if line.strip()]
    if not written:
        raise BadInput("it is empty")
    if _ARRAY.match(written[0]):
        raise BadInput("it is a JSON array, not one record a line; convert it with `jq -c '.[]'`")
    if written[0].strip() == "{":
        raise BadInput("it is JSON, but not one record a line; convert it with `jq -c .`")
    for line in written:
        if line.lstrip().startswith("{"):
            return read_records(lines(MAX_BYTES), on_problem)
        if gitlog.COMMIT.match(line):
            return gitlog.read_log(lines(MAX_BYTES), on_problem)
        if mails.SEPARATOR.match(line) or mails.HEADER.match(line):
            return cases_in(mails.read_mbox(lines(MAX_MAIL_BYTES), on_problem), "mail") or [None]
    raise BadInput("it is not JSON Lines, an mbox or the output of `git log`")


def _whole_lines(blocks: Iterable[str], longest: int) -> Iterator[str]:
    """A line of over `longest` characters may lose its middle, but stays longer than that."""
    begun: list[str] = []
    size = 0
    for block in blocks:
        *lines, rest = block.split("\n")
        if lines:
            lines[0], begun, size = "".join([*begun, lines[0]]), [], 0
            yield from lines
        if size <= longest:
            begun.append(rest)
            size += len(rest)
    if last := "".join(begun):
        yield last


def import_files(
    store: Store, files: Iterable[Path], note: Callable[[str], None], pool: Executor | None = None
) -> Counter[str]:
    """Returns how many records met each fate."""
    counts: Counter[str] = Counter()

    def bad_record(file: Path, line: int, problem: str) -> None:
        counts["bad"] += 1
        note(f"kfcctl: {file}, line {line}: {one_line(problem)}")

    def cases() -> Iterator[Case]:
        # An error must end only its file's stream, or the store would lose the batch that it is filling.
        for file in files:
            try:
                for number, case in enumerate(read_cases(file, partial(bad_record, file)), 1):
                    if case:
                        yield case
                    else:
                        counts["skipped"] += 1
                    if number % _PROGRESS_EVERY == 0:
                        note(f"{file}: {number:,} read")
            except BadInput as error:
                counts["bad"] += 1
                note(f"kfcctl: cannot import {file}: {error}")

    counts.update(asdict(store.add(cases(), pool)))
    return counts
