import dataclasses
import json

import pytest
from msgspec.structs import replace

from kfc_agent import excerpts
from kfc_agent.service import create
from kfc_agent.single_shot import with_calls
from kfc_runtime.home import Home
from kfc_schemas.events import BriefRequested, ModelReplied
from kfc_workspace.trees import TreeStore
from tests.agent.world import BASELINE, World
from tests.scraper.samples import report
from tests.support.trees import write_tree

EDIT = "<<<<<<< SEARCH\n\tput(foo);\n=======\n>>>>>>> REPLACE"


def calls_in(text):
    reply = with_calls(ModelReplied(attempt=1, step=1, model="m", text=text))
    return [(call.name, json.loads(call.arguments)) for call in reply.calls]


@pytest.mark.parametrize(
    "block", [f"fs/foo.c\n{EDIT}", f"**fs/foo.c**\n```c\n{EDIT}\n```", f"`fs/foo.c`:\n\n{EDIT}".replace("\n", "\r\n")]
)
def test_a_reply_becomes_its_edits_and_a_submit(block):
    assert calls_in(f"Subject: foo: mend\n\nIt was freed.\n\n{block}\n") == [
        ("edit", {"path": "fs/foo.c", "old": "\tput(foo);\n", "new": ""}),
        ("submit", {"subject": "foo: mend", "explanation": "It was freed."}),
    ]


def test_a_command_in_the_reply_is_not_run():
    assert calls_in("```bash\nls\n```") == []


def test_a_kernels_excerpt_is_around_the_suspect_and_inside_the_tree(tmp_path):
    lines = "".join(f"line {number}\n" for number in range(1, 3000))
    files = {"fs/foo.c": lines, "fs/other.c": lines, "fs/read_write.c": tmp_path / "private"}
    root = write_tree(tmp_path / "tree", files)
    (tmp_path / "private").write_text(lines)
    job = World([], baseline=replace(BASELINE, detail=report().replace("foo.c:12", "foo.c:2000"))).settle().job
    [excerpt] = excerpts.choose(job, root)
    assert excerpt.file == "fs/foo.c" and "line 2000\n" in excerpt.text and "line 1000\n" not in excerpt.text


async def test_the_excerpts_come_from_the_home_that_the_service_was_given(tmp_path, monkeypatch):
    monkeypatch.setenv("KFC_HOME", str(tmp_path / "another"))
    home, tree = Home(tmp_path, tmp_path / "cache"), write_tree(tmp_path / "tree", {"fs/foo.c": "as submitted\n" * 20})
    source = await TreeStore(home.cache).snapshot(str(tree), None)
    (tree / "fs/foo.c").write_text("changed since")
    world = World([], baseline=replace(BASELINE, detail=report()), single_shot=True).settle()
    job = replace(world.job, spec=replace(world.job.spec, source=source))
    work = dataclasses.replace(world.log.work(), job=job)
    assert "as submitted" in (await create(home).workers[0].handle(BriefRequested(), work)).task
