"""The examples of docs/library.md, as they are written."""

import ast
import re
import shutil
from pathlib import Path

import pytest

from tests.support import lab
from tests.support.jobs import applying, submitting
from tests.support.model_server import ModelServer, call, reply, review

PAGE = (Path(__file__).parents[2] / "docs/library.md").read_text()
EXAMPLES = dict(re.findall(r"^## ([^\n]+)\n(?:(?!^## ).)*?```python\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))
MEND = call("bash", command="sed -i '/add/s/-/+/' calc.sh")

pytestmark = pytest.mark.timeout(600)


async def run(title):
    code = compile(EXAMPLES[title], title, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if running := eval(code, names := {}):
        await running
    return names


@pytest.fixture
def model(monkeypatch):
    """Returns the replies that it is yet to give. Planning and lessons get no useful one."""
    script = []
    with ModelServer(lambda request: script.pop(0) if script and takes(request) else reply("{}")) as server:

        def takes(request):
            return "tools" in request or len(script) == 1

        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield script


def test_every_example_has_a_test():
    source = Path(__file__).read_text()
    assert len(EXAMPLES) == PAGE.count("```python")
    assert [title for title in EXAMPLES if f'run("{title}")' not in source] == []


async def test_judging(project, capsys):
    await run("Judge a patch")
    assert capsys.readouterr() == ("plausible ()\n", "")


async def test_repairing(project, model):
    model += [MEND, submitting(), review()]
    result = (await run("Repair a project"))["result"]
    assert "$1 + $2" in (project / "calc.sh").read_text()
    task = result.state.spec.task
    assert (task.limits.dollars, task.review, task.aids.memory, task.aids.planner) == (2, True, True, False)


async def test_coming_back(project, model, capsys):
    model += [MEND, submitting(), review()]
    await run("Start a job, and come back to it")
    lines = capsys.readouterr().out.splitlines()
    assert (lines[1], lines[-1]) == ("CrashSubmitted", "plausible")
    assert "JobFinished" in lines


async def test_the_seat(project, capsys):
    job = (await run("Take the model's seat"))["job"]
    assert "$1 - $2" in capsys.readouterr().out
    assert job.end_seen.status == "cancelled"


async def test_triage(project, capsys):
    Path("console.log").write_text("Kernel panic - not syncing: out of luck\n")
    await run("Triage and history")
    assert "out of luck" in capsys.readouterr().out


@pytest.mark.kernel
@pytest.mark.timeout(lab.KERNEL_TIMEOUT)
async def test_fixing_a_kernel(project, model, monkeypatch):
    monkeypatch.setenv("KFC_CACHE", str(lab.CACHE))
    Path("linux").symlink_to(lab.lab().tree)
    shutil.copy(lab.lab().config, ".config")
    shutil.copy(lab.lab().repro, "repro.c")
    model += [applying("right-fix"), submitting(), review()]
    result = (await run("Fix a kernel"))["result"]
    assert (result.verdict, result.flags) == ("fixed", ())
    assert "[PATCH] eventfd: drop the reference last" in Path("fix.mail").read_text()
