"""A home and a backup that an earlier release made open whole. make_fixture.py makes them from a commit."""

import asyncio
import hashlib
import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from kfc_bus.connection import connect
from kfc_bus.private_server import private_server
from kfcctl.app import app
from tests.release.make_fixture import HERE, LESSON, MEND, SUBMIT, answers, programs
from tests.support.kfcctl import Kfcctl, Result
from tests.support.model_server import ModelServer, review

pytestmark = pytest.mark.timeout(600)

RELEASES = sorted(HERE.glob("*.tar.xz"))
NOT_STORED = ("heat", "score")
"""One fades with time, and the other is today's ranking."""
MAY_GAIN_FIELDS = (".json", ".jsonl")


class InProcess(Kfcctl):
    """For the many commands that only read."""

    def __call__(self, *args, stdin=b""):
        done = CliRunner().invoke(app, list(map(str, args)), stdin, self._env({}), catch_exceptions=False)
        return Result(done.exit_code, done.stdout, done.stderr)


@pytest.fixture(params=RELEASES, ids=lambda file: file.name.partition(".")[0])
def said(request):
    """What the release said of the `home` and the `backup.zip` that are now in the current folder."""
    subprocess.run(["tar", "-xf", request.param], check=True)
    return json.loads(Path("said.json").read_text())


@pytest.fixture(params=["home", "backup"])
def kfcctl(request, said):
    kfcctl = InProcess(Path("home").absolute())
    if request.param == "backup":
        shutil.rmtree(kfcctl.home)
        assert kfcctl.ok("restore", "backup.zip", "--json").json == said["backup"]
    return kfcctl


def known_part(now, then):
    """`now`, without the fields that have been added since `then`."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: value if name in NOT_STORED else known_part(now[name], value) for name, value in then.items()}
    if isinstance(now, list) and isinstance(then, list):
        return [known_part(*pair) for pair in zip(now, then, strict=True)]
    return now


async def objects_in(home):
    async with private_server(home) as url, connect(url) as bus:
        return {f"objects/{blob.digest}": await bus.blobs.get(blob) async for blob in bus.blobs.each()}


def test_the_first_format_is_among_them():
    assert HERE / "82d8044.tar.xz" in RELEASES


def test_jobs_events_lessons_cases_and_objects_are_as_they_were(kfcctl, said):
    assert all(said["answers"].values())
    assert known_part(answers(kfcctl), said["answers"]) == said["answers"]

    with zipfile.ZipFile("backup.zip") as backup:
        stored = {name: backup.read(name) for name in backup.namelist() if name.startswith("objects/")}
    assert (asyncio.run(objects_in(kfcctl.home)), len(stored)) == (stored, said["backup"]["objects"])

    kfcctl.ok("export", said["ids"]["repair"], "--output", "exported")
    for name, digest in said["exported"].items():
        found = hashlib.sha256(Path("exported", name).read_bytes()).hexdigest()
        assert found == digest or name.endswith(MAY_GAIN_FIELDS), name


def resumed(kfcctl, job, script):
    """The project's folder is long gone, so the job has only its snapshot."""
    with ModelServer(script) as model:
        result = Kfcctl(kfcctl.home).ok("resume", job, "--json", **model.env).json
    assert (result["verdict"], "$1 + $2" in result["patch"], len(model.requests)) == ("plausible", True, len(script))
    return json.dumps(model.requests[0])


@pytest.mark.parametrize("kfcctl", ["home"], indirect=True)
def test_a_job_that_was_stopped_early_is_finished_with_the_old_lesson(kfcctl, said):
    asked = resumed(kfcctl, said["ids"]["stopped in its baseline"], [MEND, SUBMIT, review(), LESSON])
    assert said["answers"]["memory"][0]["text"] in asked


def test_a_job_that_was_stopped_after_a_step_goes_on_from_it(kfcctl, said):
    if programs() != said["programs"]:
        pytest.skip("a baseline holds only with the shell and compilers that gave it")
    assert "sed -i" in resumed(kfcctl, said["ids"]["stopped after a step"], [SUBMIT, review()])
