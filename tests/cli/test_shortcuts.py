"""Plain command lines skip the parser, and nobody can tell but by the time."""

import os
import re
import subprocess

import pytest

from tests.crash.logs import SYMBOLIZED
from tests.support.kfcctl import PROGRAM, Kfcctl
from tests.support.trees import write_tree


@pytest.fixture(scope="module")
def kfcctl(tmp_path_factory):
    made = Kfcctl(tmp_path_factory.mktemp("home"))
    made.ok("demo", "project", "--replay")
    (made.home / "crash.log").write_text(SYMBOLIZED)
    write_tree(made.home / "source", {"a.c": "void f(void) { g(); }"})
    return made


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("jobs", 0),
        ("jobs --json", 0),
        ("show last", 0),
        ("show --json none", 2),
        ("log last --json", 0),
        ("triage HOME/crash.log --json", 0),
        ("triage HOME/crash.log HOME/none", 2),
        ("history search HOME/crash.log HOME/none --json", 2),
        ("trace callers g --tree HOME/source", 0),
        ("trace callees f --json --tree HOME/source", 0),
        ("trace callers g --tree=HOME/source --json", 0),
        ("triage - --json", 0),
        ("trace callers g", 0),
        ("trace callers g --tree HOME/none", 2),
    ],
)
def test_a_shortcut_answers_as_the_parser_does_without_loading_it(kfcctl, line, status):
    words = [word.replace("HOME", str(kfcctl.home)) for word in line.split()]
    short, parsed = (kfcctl(*words, *end, PYTHONPROFILEIMPORTTIME=1) for end in ([], ["--"]))
    imported = re.compile(r"(?m)^import time:.*\| +(.+)\n")
    assert (short.status, short.out) == (status, parsed.out) and parsed.status == status
    assert imported.sub("", short.err) == imported.sub("", parsed.err)
    assert "typer" in imported.findall(parsed.err)
    assert not {"typer", "pydantic"} & set(imported.findall(short.err))


@pytest.mark.parametrize("words", [["jobs"], ["jobs", "--"]])
def test_a_closed_pipe_ends_it_quietly(kfcctl, words):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        env = {**os.environ, "KFC_HOME": str(kfcctl.home)}
        done = subprocess.run([PROGRAM, *words], env=env, stdout=closed, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (1, b"")
