"""The call graph of the demo's whole kernel tree, against cscope, ripgrep, ctags and real stacks."""

import asyncio
import contextlib
import json
import os
import random
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

from benchmarks import reference
from benchmarks.figures import Figure, Unavailable
from benchmarks.trace_frames import adjacent_pairs, is_connected, real_stacks
from kfc_runtime.home import Home
from kfc_runtime.process import find_program
from kfc_schemas.events import ToolCall, ToolResult
from kfc_schemas.values import Source
from kfc_trace.graph import Graph
from kfc_trace.indexing import index_folder
from kfc_trace.service import create
from kfc_trace.units import Kind
from kfc_workspace.files import scratch_folder
from kfc_workspace.trees import TreeStore
from tests.support import lab
from tests.support.kfcctl import PROGRAM, Kfcctl
from tests.support.memory import MemoryBlobs, MemoryLog, submission

CHANGED_FILES = 100
CTAGS_FILES = 3000
QUERIES = 40

_PACKAGES = {"cscope": "cscope", "ctags": "universal-ctags", "rg": "ripgrep"}
_ASKING_THE_TOOL = """
import asyncio, inspect, pathlib, sys, time
from kfc_trace import indexing, tool
from kfc_trace.graph import Graph
graph = Graph(asyncio.run(indexing.index_folder(*map(pathlib.Path, sys.argv[1:]), lambda line: None)).view)
# It has since gained a parameter, for what the job's config builds.
rest = [None] * (len(inspect.signature(tool._answer).parameters) - 2)
start = time.process_time()
assert tool._answer(graph, tool.Trace.Args(query="callers", symbol="kfree"), *rest).count("\\n") > 60
print(time.process_time() - start)
"""


def run() -> Iterator[Figure]:
    if missing := [package for name, package in _PACKAGES.items() if not find_program(name)]:
        raise Unavailable(f"run: sudo apt-get install {' '.join(missing)}")
    trees = TreeStore(lab.CACHE)
    source = asyncio.run(trees.snapshot(str(lab.lab().tree)))
    tree = asyncio.run(trees.open(source)).path
    files = sorted(str(path.relative_to(tree)) for path in tree.rglob("*.[ch]") if not path.is_symlink())
    with scratch_folder(lab.CACHE / "benchmarks") as scratch:
        cache, copy = scratch / "cache", scratch / "tree"
        subprocess.run(["cp", "-al", tree, copy], check=True)
        yield from indexing(copy, files, scratch, cache)
        graph = Graph(asyncio.run(index_folder(copy, cache, _quiet)).view)
        yield definitions(graph, copy, files)
        yield from frames(graph)
        (cache / "trees").symlink_to(lab.CACHE / "trees")
        yield from asyncio.run(querying(Home(scratch, cache), source, copy, function_names(graph, files)))
        yield from against_reference(copy, scratch)


def against_reference(copy: Path, scratch: Path) -> Iterator[Figure]:
    """In CPU time. The earlier commit makes its own index first."""
    with reference.programs() as programs:
        sides = {"then": Kfcctl(scratch / "then", programs.then), "now": Kfcctl(scratch, programs.now)}
        for symbol, target in (("eventfd_ctx_put", 0.5), ("kfree", 0.2)):
            seconds = reference.cpu_seconds(sides, "trace", "callers", symbol, "--tree", copy, repeats=5)
            yield Figure(f"`kfcctl trace callers {symbol}`", seconds["now"], "s")
            yield Figure(f"  of the time of {reference.COMMIT}", seconds["now"] / seconds["then"], "x", at_most=target)
        then, now = (_tool_seconds(side, copy) for side in sides.values())
        yield Figure("the tool's first page of the callers of kfree", now * 1000, "ms")
        yield Figure(f"  speed-up over {reference.COMMIT}", then / now, "x", at_least=5)


def _tool_seconds(kfcctl: Any, tree: Path) -> float:
    argv = [kfcctl.program.with_suffix(".python"), "-c", _ASKING_THE_TOOL, tree, kfcctl.home / "cache"]
    return statistics.median(float(subprocess.check_output(argv)) for _ in range(5))


def indexing(tree: Path, files: list[str], scratch: Path, cache: Path) -> Iterator[Figure]:
    # Read once beforehand, so that neither side pays for a cold disk.
    for file in files:
        (tree / file).read_bytes()
    (scratch / "files").write_text("\n".join(files))
    cscope, cscope_cpu, _ = _measured(
        ["cscope", "-bqk", "-i", scratch / "files", "-f", scratch / "cscope.out"], tree, cache
    )
    index = [PROGRAM, "trace", "index", "--tree", tree]
    cold, cpu, memory = _measured(index, scratch, cache)
    for number, file in enumerate(random.Random(1).sample([file for file in files if file[-1] == "c"], CHANGED_FILES)):
        data = (tree / file).read_bytes()
        # The file is a hard link into the snapshot.
        (tree / file).unlink()
        (tree / file).write_bytes(data + b"\nvoid added_%d(void) { schedule(); }\n" % number)
    again, _, _ = _measured(index, scratch, cache)
    yield Figure("cold index of the kernel tree", cold, "s")
    yield Figure("cold index, over cscope -bqk", cold / cscope, "times", at_most=0.33)
    yield Figure("the same in CPU time, ours divided between two cores", cpu / 2 / cscope_cpu, "times", at_most=0.33)
    yield Figure("cold index, memory of all its processes", memory / 1e6, "MB", at_most=2000)
    yield Figure(f"index after {CHANGED_FILES} files change, of the cold index", again / cold * 100, "%", at_most=5)


def definitions(graph: Graph, tree: Path, files: list[str]) -> Figure:
    """The name or the line must agree, since ctags calls every system call `SYSCALL_DEFINEn`."""
    sample = random.Random(2).sample(files, CTAGS_FILES)
    argv = ["ctags", "-x", "--_xformat=%N %n %F", "--language-force=C", "--kinds-C=f", "--sort=no", "-L-"]
    listing = subprocess.run(argv, cwd=tree, input="\n".join(sample), text=True, capture_output=True, check=True)
    ours = {
        (file, mark)
        for file in sample
        for each in graph.view.unit(file).definitions(file)
        if each.kind == Kind.FUNCTION
        for mark in (each.name, str(each.line))
    }
    theirs = [line.split(" ", 2) for line in listing.stdout.splitlines()]
    found = statistics.mean((file, name) in ours or (file, line) in ours for name, line, file in theirs)
    return Figure(f"function definitions found, of ctags' {len(theirs):,}", found * 100, "%", at_least=98)


def frames(graph: Graph) -> Iterator[Figure]:
    pairs = adjacent_pairs(graph, asyncio.run(real_stacks()))
    connected = statistics.mean(is_connected(graph, pair) for pair in pairs)
    yield Figure(
        f"adjacent reliable frames connected, of {len(pairs)} distinct pairs", connected * 100, "%", at_least=90
    )
    callers, callees = zip(*pairs, strict=True)
    shuffled = zip(callers, random.Random(3).sample(callees, len(callees)), strict=True)
    chance = statistics.mean(is_connected(graph, pair) for pair in shuffled)
    yield Figure("the same frames, paired at random", chance * 100, "%")


def function_names(graph: Graph, files: list[str]) -> list[str]:
    chance = random.Random(4)
    found = (each for file in chance.sample(files, 1000) for each in graph.view.unit(file).definitions(file))
    return chance.sample(sorted({each.name for each in found if each.kind == Kind.FUNCTION}), QUERIES)


async def querying(home: Home, source: Source, tree: Path, names: list[str]) -> list[Figure]:
    """Each name is asked once, of a service that has opened the index."""
    blobs = MemoryBlobs()
    work = MemoryLog(submission(blobs, source=source), blobs).work()
    (worker,) = create(home).workers

    async def ask(name: str) -> float:
        arguments = json.dumps({"query": "callers", "symbol": name})
        start = time.perf_counter()
        result = await worker.handle(ToolCall(attempt=1, step=1, index=0, name="trace", arguments=arguments), work)
        if not isinstance(result, ToolResult) or result.error:
            raise RuntimeError(result)
        return time.perf_counter() - start

    await ask("start_kernel")
    ours = [await ask(name) for name in names]
    ripgrep = statistics.median(_ripgrep_seconds(name, tree) for name in names[:5])
    return [
        Figure("callers query in the service, median", statistics.median(ours) * 1000, "ms"),
        Figure("callers query, ripgrep over the median", ripgrep / statistics.median(ours), "times", at_least=20),
        Figure("callers query, ripgrep over the mean", ripgrep / statistics.mean(ours), "times"),
        Figure("callers of kfree", await ask("kfree") * 1000, "ms"),
    ]


def _ripgrep_seconds(name: str, tree: Path) -> float:
    start = time.perf_counter()
    subprocess.run(["rg", "--no-ignore", "-nw", "-tc", name, tree], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def _measured(argv: Sequence[str | Path], folder: Path, cache: Path) -> tuple[float, float, int]:
    """Seconds, CPU seconds, and the most memory that it and its children held at once."""
    env = os.environ | {"KFC_HOME": str(cache.parent), "KFC_CACHE": str(cache)}
    start, spent, peak = time.perf_counter(), reference.children_seconds(), 0
    with subprocess.Popen(argv, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.returncode is None:
            with contextlib.suppress(psutil.Error):
                top = psutil.Process(process.pid)
                peak = max(peak, sum(each.memory_info().rss for each in (top, *top.children(recursive=True))))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
    if process.returncode:
        raise RuntimeError(f"{argv[0]} ended with status {process.returncode}")
    return time.perf_counter() - start, reference.children_seconds() - spent, peak


def _quiet(line: str) -> None:
    pass
