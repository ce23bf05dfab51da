import pytest
from msgspec.structs import replace

from kfc_runtime.home import Home
from kfc_schemas.address import Address, Entry, Queue
from kfc_schemas.events import BaselineRequested
from kfc_trace.built import switched_off
from kfc_workspace.trees import TreeStore
from tests.agent.world import BASELINE
from tests.support.memory import MemoryLog, submission
from tests.support.trees import write_tree
from tests.trace.test_service import Job

BRANCHES = {
    "#ifdef CONFIG_ON": "b",
    "#ifndef CONFIG_ON": "a",
    "#ifdef CONFIG_OFF": "a",
    "#ifdef DEBUG": "",
    "#if defined(CONFIG_ON) && !IS_ENABLED(CONFIG_OFF)": "b",
    "#if defined CONFIG_OFF || defined(CONFIG_ON)": "b",
    "#if defined(CONFIG_OFF) && BITS > 32": "a",
    "#if defined(CONFIG_OFF) || BITS > 32": "",
    "#if !(defined(CONFIG_OFF) && defined(CONFIG_ON))": "",
    "#ifdef CONFIG_OFF\n#elif defined(CONFIG_ON)": "b",
    "#ifdef CONFIG_ON\n#elif defined(CONFIG_ON)": "ab",
}


@pytest.mark.parametrize(("opening", "left_out"), BRANCHES.items())
def test_only_what_the_options_decide_is_left_out(opening, left_out):
    code = f"{opening}\na\n#ifdef OTHER\n#endif\n#else\nb\n#endif\nc"
    lines = code.split("\n")
    dead = sorted(number for span in switched_off(code, {"ON"}) for number in span)
    assert "".join(lines[number - 1] for number in dead if lines[number - 1].isalpha()) == left_out


async def test_callers_that_the_kernel_lacks_are_marked_and_its_files_come_first(tmp_path):
    files = {
        "a.c": "void other(void) { put(); }\n",
        "b.c": "void put(void) {}\nvoid use(void)\n{\n\tput();\n#ifdef CONFIG_OFF\n\tput();\n#endif\n}\n",
    }
    home = Home(tmp_path, tmp_path / "cache")
    source = await TreeStore(home.cache).snapshot(str(write_tree(tmp_path / "tree", files)))
    job = Job(home, source)
    evidence = replace(BASELINE.evidence, sources=job.blobs.add(b"b.c"), config=job.blobs.add(b"CONFIG_ON=y\n"))
    log, address = (
        MemoryLog(submission(job.blobs, source=source), job.blobs),
        Address(Queue.VALIDATOR, "baseline", "e0"),
    )
    log.append(Entry(address, BaselineRequested()))
    log.append(Entry(address.reply, replace(BASELINE, evidence=evidence)))
    job.work = log.work()
    assert (await job.trace("callers", "put")).output.splitlines() == [
        "put  b.c:1",
        "├─ use  b.c:4",
        "├─ use  b.c:6  [not built]",
        "└─ other  a.c:1  [not built]",
    ]
    assert (await job.trace("def", "other")).output.startswith("other  a.c:1  [not built]\n")
