import json
import os
import subprocess
import zlib

import pytest

from tests.crash.logs import BOOT, KASAN, KASAN_TITLE, SYMBOLIZED, WARNING
from tests.crash.test_forms import pstore
from tests.support.kfcctl import PROGRAM


@pytest.fixture
def triage(tmp_path):
    def run(*arguments, files=None, stdin=""):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        environment = {"PATH": os.environ["PATH"]}
        command = [PROGRAM, "triage", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, input=stdin, capture_output=True, text=True)

    return run


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_json_has_a_line_for_each_file_even_a_bad_one(triage):
    files = {"a": SYMBOLIZED + WARNING, "boot": BOOT, "bsd": "Fatal trap 12: page fault while in kernel mode\n"}
    result = triage("a", "gone", "boot", "bsd", "--json", files=files)
    crashed, gone, boot, bsd = lines(result)
    first, second = crashed["reports"]
    assert (first["kind"], first["corrupted"], first["guilty_file"]) == ("KASAN", False, "drivers/foo/read.c")
    assert first["suspects"][0].items() >= {"file": "drivers/foo/read.c", "function": "foo_read"}.items()
    assert second["title"] == "WARNING in foo_tx"
    assert boot == {"file": "boot", "reports": []}
    assert "No such file" in gone["error"]
    assert "FreeBSD" in bsd["error"]
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 2)


def test_files_are_grouped_by_bug(triage):
    result = triage("logs", files={"logs/a": KASAN, "logs/b": WARNING, "logs/c": WARNING, "logs/d": BOOT})
    assert result.stdout.splitlines()[:3] == [
        "2 bugs in 3 reports from 3 files",
        "     2x  WARNING in foo_tx",
        f"     1x  {KASAN_TITLE}",
    ]
    assert "Freed by task 8" in result.stdout
    assert result.stdout.endswith("No crash found in logs/d.\n")
    assert result.returncode == 0


def test_a_report_cannot_steer_the_terminal(triage):
    result = triage(stdin="Kernel panic - not syncing: \x1b]0;title\x07a\x1bPb\x9b2J\x08\u202e\n")
    assert result.stdout.startswith("kernel panic: a")
    assert result.stdout.replace("\n", "").isprintable()


def test_a_pstore_folder_is_one_log(triage):
    parts = ["Panic#" + part for part in pstore(KASAN).split("Panic#")[1:]]
    files = {f"pstore/dmesg-efi-17{number}": part for number, part in enumerate(parts[1:])}
    files |= {"pstore/dmesg-efi-9.enc.z": zlib.compress(parts[0].encode(), wbits=-15), "pstore/dmesg.txt": KASAN}
    (line,) = lines(triage("pstore", "--json", files=files))
    assert [(report["title"], report["corrupted"]) for report in line["reports"]] == [(KASAN_TITLE, False)]


def test_a_tree_gives_files_to_bare_frames(triage):
    files = {
        "log": KASAN,
        "src/drivers/foo/read.c": "static ssize_t foo_read(struct file *file,\n\t\tchar *to)\n{\n}\n",
        "src/drivers/foo/open.c": "int foo_read(void);\nstatic int\nfoo_open(void)\n{\n\tfoo_read(\n}\n",
        "src/sound/foo.c": "static int foo_read(void)\n{\n}\n",
    }
    ((report,),) = (line["reports"] for line in lines(triage("log", "--tree", "src", "--json", files=files)))
    assert report["guilty_file"] == "drivers/foo/read.c"
    assert [suspect["file"] for suspect in report["suspects"][:2]] == ["drivers/foo/read.c", "drivers/foo/open.c"]
