import base64
import gzip
import json
from pathlib import Path

import pytest
import typer

from kfc_schemas.errors import BadInput
from kfc_scraper.importing import read_cases
from kfcctl.commands import history as commands
from tests.scraper import samples
from tests.scraper.samples import DIFF, EXTID, report, title
from tests.support.kfcctl import Kfcctl

RECORDS = [
    {"id": "a", "report": report(), "title": None, "fix_files": [], "fix_merged": True},
    {"id": 7, "report": "café", "fixed_at": "2024-03-01", "fix_commit": "abcdef1", "fix_diff": DIFF, "more": 1},
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
SAVED = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "blank lines around": lambda text: f"\n\n{text}\n\n".encode(),
}


def cases(data):
    Path("file").write_bytes(data.encode() if isinstance(data, str) else data)
    return list(read_cases(Path("file"), lambda line, problem: pytest.fail(f"{line}: {problem}")))


def import_files(files):
    with pytest.raises(typer.Exit) as end:
        commands.import_files(files)
    return end.value.exit_code


def test_only_id_and_report_are_needed():
    bare, full = cases(LINES)
    assert (bare.id, bare.report, bare.fixes) == ("a", report(), ())
    assert (full.id, full.fixed_at, full.fixes[0].diff, full.fixes[0].files) == ("7", "2024-03-01", DIFF, ("fs/foo.c",))


@pytest.mark.parametrize("text", [LINES, samples.THREAD], ids=["records", "mbox"])
@pytest.mark.parametrize("save", SAVED.values(), ids=list(SAVED))
def test_files_as_people_save_them(text, save):
    assert cases(save(text)) == cases(text)


@pytest.mark.parametrize("day", ["2024/03/01", "1 Mar 2024", " 2024-03-01 "])
def test_dates_that_have_one_reading_and_titles_with_debris(day):
    (case,) = cases(json.dumps({"id": "a", "report": "r", "fixed_at": day, "title": "\x1b[32mone\x1b[0m\ntwo\0"}))
    assert (case.fixed_at, case.title) == ("2024-03-01", "one two")


def test_a_record_may_be_megabytes_long_or_hold_bytes_that_are_not_text():
    long, odd = cases("\n".join(json.dumps({"id": "a", "report": text}) for text in ("x " * 2_000_000, "\udcff\0!")))
    assert (len(long.report), odd.report) == (4_000_000, "\\udcff!")


def test_bad_records_are_named_by_line_the_rest_go_in_and_a_second_import_changes_nothing(home):
    bad = ["oops", '{"id": "x"}', "[1]", '{"id": "y", "report": "r", "fixed_at": "01/02/2024"}', '{"id": "cut']
    data = "\n".join([*bad[:2], LINES.strip(), *bad[2:]]).encode()
    kfcctl = Kfcctl(home.state)
    first = kfcctl("history", "import", "-", "--json", stdin=data)
    assert (first.status, first.json["new"], first.json["bad"]) == (2, 2, 5)
    *named, last = first.err.splitlines()
    assert [line.split(":")[1] for line in named] == [f" -, line {n}" for n in (1, 2, 5, 6, 7)]
    assert last == f"kfcctl: {first.json['error']}" == "kfcctl: 5 records could not be read"
    assert "line 2: report" in first.err
    assert "01/02/2024" in first.err
    again = kfcctl.ok("history", "import", "-", "--json", stdin=LINES.encode()).json
    assert again == {"new": 0, "changed": 0, "unchanged": 2, "skipped": 0, "bad": 0, "cases": 2}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"hello\n", "not JSON Lines"),
        (b'[ {"id": "a"}]', "jq -c '.[]'"),
        (b'{\n"id": "a"}', "jq -c ."),
        (b"PK\x03\x04", "zip"),
        (None, "No such file"),
    ],
)
def test_a_file_that_cannot_be_read_does_not_cost_the_others(data, cause, capsys, stored):
    Path("good").write_text(LINES)
    if data is not None:
        Path("bad").write_bytes(data)
    assert import_files([Path("good"), Path("bad")]) == 2
    assert cause in capsys.readouterr().err
    assert stored("a")


def test_a_thread_is_one_case_with_its_patch_and_its_talk():
    (case,) = cases(samples.THREAD)
    assert (case.id, case.title, case.report) == (EXTID, title(), report())
    assert (case.reported_at, case.fixed_at) == ("2024-03-01T10:00:00Z", "2024-03-03T10:00:00Z")
    assert [(fix.subject, fix.diff, fix.merged) for fix in case.fixes] == [("foo: put last", DIFF, False)]
    assert [comment.text for comment in case.discussion] == [samples.OPINION]


def test_patches_of_a_series_that_quote_their_own_crashes_stay_apart():
    first = samples.mail("1@x", "[PATCH 1/2] one", f"{report('one')}\n---\n{DIFF}")
    second = samples.mail("2@x", "[PATCH 2/2] two", f"{report('two')}\n---\n{DIFF}", answers="1@x")
    found = {case.title: [fix.subject for fix in case.fixes] for case in cases(first + second)}
    assert found == {title("one"): ["one"], title("two"): ["two"]}


def test_a_patch_that_a_mail_program_has_changed_keeps_its_lines_and_its_files():
    diff = "--- a/old.c    2024-03-01\n+++ /dev/null\n@@ -1 +0,0 @@\n--- x\n"
    diff += "--- a/b.c\n+++ b/b.c\n@@ -1,2 +1,2 @@\n-a\n+b\n"
    (case,) = cases(samples.mail("1@x", "[PATCH] one", f"{report()}\n---\n{diff}\n-- \n2.43.0\n"))
    assert (case.fixes[0].diff, case.fixes[0].files) == (f"{diff} \n", ("old.c", "b.c"))


def test_encoded_mail():
    body = base64.encodebytes(f"Voilà\n\n{report()}".encode("latin-1")).decode()
    head = "From: =?utf-8?q?Ren=C3=A9?= <r@example.org>\nContent-Type: text/plain; charset=iso-8859-1\n"
    (case,) = cases(f"{head}Content-Transfer-Encoding: base64\n\n{body}")
    assert (case.title, case.discussion[0].author, case.discussion[0].text[:5]) == (
        title(),
        "René <r@example.org>",
        "Voilà",
    )


@pytest.mark.parametrize("layout", [None, "medium", "fuller", "raw", "email"])
def test_a_commit_that_quotes_its_crash_is_a_case(git, layout):
    (git.folder / "fs/foo.c").write_text("\tint n;\n\n\tn = foo->n;\n\tput(foo);\n")
    git("commit", "-qam", f"foo: put last\n\nIt was freed first:\n\n{report()}\n\nSigned-off-by: T <t@example.org>")
    commit, diff = git("rev-parse", "HEAD").strip(), git("show", "--format=")
    git("commit", "--allow-empty", "-qm", "Mention a BUG: in passing")
    text = layout and git("log", "-p", "--stat", "--decorate", f"--format={layout}")
    (case,) = filter(None, cases(text) if layout else read_cases(git.folder, pytest.fail))
    (fix,) = case.fixes
    assert (case.id, case.title, fix.commit, fix.subject, fix.diff) == (commit, title(), commit, "foo: put last", diff)
    assert case.fixed_at


def test_a_folder_that_is_no_repository(git, capsys):
    assert import_files([git.folder / "fs"]) == 2
    assert "not a git repository" in capsys.readouterr().err


def test_a_record_may_span_many_blocks():
    long = json.dumps({"id": "long", "report": report(), "ignored": "x" * (3 << 20)})
    assert [case.id for case in cases(f"{long}\n{LINES}{long}")] == ["long", "a", "7", "long"]


@pytest.mark.parametrize("saved", [bytes, gzip.compress])
def test_a_file_past_the_limit_is_refused_before_any_of_it_is_parsed(monkeypatch, saved):
    monkeypatch.setattr("kfc_scraper.importing.MAX_BYTES", 10_000)
    Path("file").write_bytes(saved(LINES.encode() * 100))
    with pytest.raises(BadInput, match="larger than the limit"):
        next(read_cases(Path("file"), None))


def test_a_mail_past_the_limit_is_named_and_the_rest_go_in(monkeypatch):
    monkeypatch.setattr("kfc_scraper.mails.MAX_MAIL_BYTES", 20_000)
    start = "From a@example.org Mon Jan  1 00:00:00 2024\nSubject: large\n"
    packed = base64.encodebytes(gzip.compress(b"x" * 30_000)).decode()
    large = f"{start}\n{'é' * 15_000}\n{start}Content-Transfer-Encoding: base64\n\n{packed}"
    Path("large").write_text(large + samples.THREAD)
    problems = []
    assert list(read_cases(Path("large"), lambda line, problem: problems.append(problem))) == cases(samples.THREAD)
    assert ["the limit of" in problem for problem in problems] == [True, True]
