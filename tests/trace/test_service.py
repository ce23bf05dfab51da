import asyncio
import json
import os

import psutil
import pytest

from kfc_runtime.home import Home
from kfc_schemas.events import ToolCall, ToolsRequested
from kfc_trace import graphs, tool
from kfc_trace.service import create
from kfc_workspace.trees import TreeStore
from tests.support.memory import MemoryBlobs, MemoryLog, submission
from tests.support.trees import write_tree
from tests.trace.sample import FILES

EDITS = b"""\
diff --git a/fs/pipe.c b/fs/pipe.c
--- a/fs/pipe.c
+++ b/fs/pipe.c
@@ -4,3 +4,3 @@
 {
-	release(work);
+	forget(work);
 }
diff --git a/fs/new.c b/fs/new.c
new file mode 100644
--- /dev/null
+++ b/fs/new.c
@@ -0,0 +1 @@
+void forget(void *thing) { release(thing); }
diff --git a/drivers/bus.c b/drivers/bus.c
deleted file mode 100644
--- a/drivers/bus.c
+++ /dev/null
@@ -1,3 +0,0 @@
""" + b"".join(b"-" + line for line in FILES["drivers/bus.c"].encode().splitlines(True))


class Job:
    def __init__(self, home, source):
        self.blobs = MemoryBlobs()
        self.work = MemoryLog(submission(self.blobs, source=source), self.blobs).work()
        self.service = create(home)
        (self.worker,) = self.service.workers

    async def trace(self, query, symbol, diff=None, **more):
        arguments = json.dumps({"query": query, "symbol": symbol, **more})
        blob = self.blobs.add(diff) if diff else None
        call = ToolCall(attempt=1, step=1, index=0, name="trace", arguments=arguments, diff=blob)
        return await self.worker.handle(call, self.work)


@pytest.fixture
async def job(tmp_path):
    home = Home(tmp_path, tmp_path / "cache")
    outside = write_tree(tmp_path / "outside", {"x.c": "void outsider(void) {}"}) / "x.c"
    tree = write_tree(tmp_path / "tree", FILES | {"link.c": outside})
    return Job(home, await TreeStore(home.cache).snapshot(str(tree)))


async def test_the_tree_is_indexed_once_the_tool_is_offered(job, tmp_path, monkeypatch):
    before = asyncio.all_tasks()
    offered = await job.worker.handle(ToolsRequested(), job.work)
    assert [tool.name for tool in offered.tools] == ["trace"]
    assert not (tmp_path / "cache/trace").exists()
    await asyncio.gather(*asyncio.all_tasks() - before)
    monkeypatch.delattr(graphs, "index_tree")
    assert "pipe_flush" in (await job.trace("callers", "release")).output


@pytest.mark.parametrize("is_called", [True, False], ids=["a call", "the end of the service"])
async def test_indexers_give_way_until_they_are_stopped_by(tmp_path, is_called):
    files = {f"f{number}.c": f"void f{number}(void) {{ {'g();' * 2000} }}\n" for number in range(200)}
    home = Home(tmp_path, tmp_path / "cache")
    job = Job(home, await TreeStore(home.cache).snapshot(str(write_tree(tmp_path / "tree", files))))
    await job.worker.handle(ToolsRequested(), job.work)
    async with asyncio.timeout(60):
        while not (idle := [child for child in psutil.Process().children() if child.nice() > os.nice(0)]):
            await asyncio.sleep(0.005)
    if is_called:
        assert (await job.trace("def", "f199")).output.startswith("f199  f199.c:1")
    else:
        await job.service.close()
    assert not any(child.is_running() for child in idle)


async def test_answers_reflect_only_the_attempts_own_edits(job):
    assert (await job.trace("callers", "release", EDITS)).output == "release  kernel/core.c:2\n└─ forget  fs/new.c:1"
    assert "forget(work);" in (await job.trace("def", "pipe_flush", EDITS)).output
    assert (await job.trace("def", "bus_scan", EDITS)).error
    assert (await job.trace("callers", "release")).output == "release  kernel/core.c:2\n└─ pipe_flush  fs/pipe.c:5"
    assert not (await job.trace("def", "bus_scan")).error


async def test_a_path(job):
    assert (await job.trace("path", "__x64_sys_read", to="raw_lock")).output.splitlines() == [
        "sys_read  fs/read.c:17",
        "→ vfs_read  fs/read.c:8  from line 19",
        "→ lock_file  include/fs.h:2  (macro)  from line 11",
        "→ raw_lock  kernel/core.c:1  from line 3",
    ]


async def test_long_answers_come_in_pages(job):
    whole = (await job.trace("callees", "vfs_read")).output.splitlines()
    *first, hint = (await job.trace("callees", "vfs_read", limit=2)).output.splitlines()
    assert hint == "[5 lines in all; offset=3 goes on]"
    assert first + (await job.trace("callees", "vfs_read", offset=3)).output.splitlines() == whole


@pytest.mark.parametrize(
    ("query", "symbol", "said"),
    [("path", "vfs_read", "needs `to`"), ("callers", "", "no function"), ("def", "outsider", "no definition")],
)
async def test_mistakes_are_explained(job, query, symbol, said):
    result = await job.trace(query, symbol)
    assert result.error
    assert said in result.output


async def test_the_callers_in_many_files_are_read_as_far_as_the_page_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(tool, "_FILES_AT_ONCE", 3)
    files = {f"{number}.c": f"void f{number}(void) {{ release(); }}" for number in range(8)}
    home, tree = Home(tmp_path, tmp_path / "cache"), write_tree(tmp_path / "tree", files)
    job = Job(home, await TreeStore(home.cache).snapshot(str(tree)))
    whole = (await job.trace("callers", "release")).output.splitlines()
    assert [line.split()[1] for line in whole if "─" in line] == [f"f{number}" for number in range(8)]
    pages = [(await job.trace("callers", "release", limit=2, offset=at)).output.splitlines() for at in (0, 3, 6, 9)]
    assert pages[0][-1] == "[8 files name it; offset=3 goes on]"
    assert [line for page in pages for line in page if not line.startswith("[")] == whole
