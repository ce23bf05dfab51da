from pathlib import Path

import pytest

from kfc.reports import outcome
from kfc.result import Result
from kfc_agent.decide import decide
from kfc_runtime.home import Home
from kfc_schemas.address import Entry, Queue
from kfc_schemas.errors import BadInput
from kfc_schemas.events import Request
from kfc_schemas.spec import Validate
from kfc_validator.kernel import screening
from kfc_validator.service import create
from kfc_workspace.trees import TreeStore
from kfcctl.results import exit_status
from tests.support.memory import MemoryBlobs, MemoryLog, submission
from tests.support.trees import write_tree

KERNEL = {"Kbuild": "", "Kconfig": "", "Makefile": "", "fs/a.c": "int a;\n"}
PATCH = "--- a/fs/a.c\n+++ b/fs/a.c\n@@ -1 +1 @@\n-int a;\n+int b;\n"


async def build(bench, work):
    raise BadInput("the build fails")


@pytest.fixture
def validate(tmp_path, monkeypatch):
    monkeypatch.setenv("KFC_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(screening, "measure_baseline", build)

    async def validate(files, patch):
        home, blobs = Home.from_settings(), MemoryBlobs()
        source = await TreeStore(home.cache).snapshot(str(write_tree(tmp_path / "linux", files)))
        log = MemoryLog(submission(blobs, source=source, task=Validate(patch=blobs.add(patch.encode()))), blobs)
        (handle,) = (worker.handle for worker in create(home).workers if worker.queue == Queue.VALIDATOR)
        while log.job.end is None:
            (entry,) = decide(log.job)
            log.append(entry)
            if isinstance(entry.event, Request):
                log.append(Entry(entry.address.reply, await handle(entry.event, log.work())))
        return log.job

    return validate


@pytest.mark.parametrize(("old", "new", "file"), [("fs/a.c", "fs/gone.c", "fs/gone.c"), ("-int a", "-int c", "fs/a.c")])
async def test_a_patch_that_does_not_apply_gets_its_verdict_without_a_build(validate, old, new, file):
    job = await validate(KERNEL, PATCH.replace(old, new))
    result = Result(None, job, "finished", None).as_json()
    assert (exit_status(job), result["verdict"], result["evidence"]["runs"]) == (1, "does-not-apply", ())
    assert result["submissions"] == [{"attempt": 1, "round": 1, "verdict": "does-not-apply", "flags": ()}]
    assert file in result["reason"] and "not built" in outcome.as_text(job, "finished", None)


@pytest.mark.parametrize("files", [KERNEL, {"README": ""}], ids=["it applies", "the tree is no kernel"])
async def test_anything_else_is_the_validators_to_judge(validate, files):
    with pytest.raises(BadInput, match=r"^the build fails$"):
        await validate(files, PATCH)


async def test_a_refusal_names_the_links_that_leave_the_tree(validate):
    with pytest.raises(BadInput, match=r"^the build fails; .*\(drivers/widget -> \.\./\.\./vendor\); .*KFC_LINKED"):
        await validate(KERNEL | {"drivers/widget": Path("../../vendor"), "fs/b.c": Path("a.c")}, PATCH)
