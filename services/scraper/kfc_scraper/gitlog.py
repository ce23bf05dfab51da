"""From a kernel's git log to cases: commits that quote the crash that they fix."""

import re
import subprocess
import tempfile
from collections.abc import Generator, Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from kfc_history.cases import Case
from kfc_runtime.process import require_program
from kfc_schemas.errors import BadInput
from kfc_scraper.mails import OnProblem
from kfc_scraper.texts import CRASH_HINT, crash_in, fix_of, iso_date, split_diff, syzbot_ids
from kfc_text.showing import readable
from kfc_workspace.git import READ_ONLY, Answer, users_environment

COMMIT = re.compile(r"commit ([0-9a-f]{7,64})(?: |$)")

_DATE = re.compile(r"(?:CommitDate:|AuthorDate:|Date:|committer .*>) +(.+)")
# Spelled out, so that the user's git settings neither change the layout nor start a program.
_LAYOUT = (
    *("--format=fuller", "--date=iso-strict", "--no-abbrev-commit", "--no-decorate", "--no-notes", "--no-color"),
    *("--no-show-signature", "--no-expand-tabs", "--encoding=UTF-8", "--patch", "--unified=3", "--no-relative"),
    *("--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/"),
)


def read_log(lines: Iterable[str], on_problem: OnProblem) -> Iterator[Case | None]:
    """None stands for a commit that quotes no crash."""
    for number, commit, rest in _commits(lines):
        headers = list(takewhile(str.strip, rest))
        body = rest[len(headers) + 1 :]
        indented = list(takewhile(lambda line: line.startswith("    ") or not line.strip(), body))
        message = "\n".join(line[4:] for line in indented).strip("\n")
        if not message:
            on_problem(number, f"commit {commit:.12} has no message")
        elif any(header.startswith("Merge:") for header in headers) or not (crash := crash_in(message)):
            yield None
        else:
            subject, _, explanation = message.partition("\n\n")
            diff = split_diff("\n".join(body[len(indented) :]))[1]
            fix = fix_of(diff, commit=commit, subject=" ".join(subject.split()), message=explanation, merged=True)
            fixed_at = max((iso_date(date[1]) for header in headers if (date := _DATE.match(header))), default="")
            yield Case(
                id=commit,
                title=crash[0],
                report=crash[1],
                source="git",
                aliases=syzbot_ids(message),
                fixed_at=fixed_at,
                fixes=(fix,),
            )


def log_of(repository: Path) -> Generator[str, None, None]:
    """Git picks the likely commits, so that it need not make a diff of each of a million others."""
    choice = ("--no-merges", "--min-parents=1", "--extended-regexp", f"--grep={CRASH_HINT}")
    argv = [require_program("git"), *READ_ONLY, "log", *_LAYOUT, *choice, "HEAD", "--"]
    # A folder that only lies inside some other repository is not one.
    env = users_environment() | {"GIT_CEILING_DIRECTORIES": str(repository.resolve().parent)}
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(argv, cwd=repository, env=env, stdout=subprocess.PIPE, stderr=errors) as git,
    ):
        assert git.stdout
        try:
            yield from (readable(line).removesuffix("\n") for line in git.stdout)
            if git.wait():
                errors.seek(0)
                raise BadInput(Answer(False, b"", readable(errors.read())).reason)
        finally:
            git.kill()


def _commits(lines: Iterable[str]) -> Iterator[tuple[int, str, list[str]]]:
    current: tuple[int, str, list[str]] | None = None
    for number, line in enumerate(lines, 1):
        if start := COMMIT.match(line):
            if current:
                yield current
            current = (number, start[1], [])
        elif current:
            current[2].append(line)
    if current:
        yield current
