"""The cache of base builds, with real make and sandboxes on a tree of two files."""

import asyncio
import os

import pytest

from kfc_runtime.process import Finished
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_validator.kernel.build.bases import Bases, forget_unfinished_steps
from kfc_validator.kernel.build.configure import Config
from kfc_validator.kernel.build.make import cores, raise_machine_fault
from kfc_validator.kernel.build.patched import patched
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.storage import Storage
from kfc_workspace.trees import TreeStore
from tests.validator.jobs import guests_and_builds

MAKEFILE = """\
.NOTPARALLEL:
bzImage: $(O)/a.o $(O)/b.o
\tmkdir -p $(O)/arch/x86/boot && cat $^ > $(O)/arch/x86/boot/bzImage
$(O)/%.o: %.sh
\t@echo '  CC      $*.o'
\t@sh $< > $@.part && mv $@.part $@
"""


class Cache:
    def __init__(self, folder, exchange=None):
        self.exchange = exchange
        self.folder = folder
        self.trees = TreeStore(folder / "cache")
        self.storage = Storage(folder / "cache/validator")
        self.progress = []

    async def base(self, *, config="CONFIG_A=y\n", toolchain="gcc", **scripts):
        tree = self.folder / "-".join(["tree", str(abs(hash(str(scripts))))])
        if not tree.exists():
            tree.mkdir()
            (tree / "Makefile").write_text(MAKEFILE)
            for name, script in ({"a": "echo a", "b": "echo b"} | scripts).items():
                (tree / f"{name}.sh").write_text(script + "\n")
        opened = await self.trees.open(await self.trees.snapshot(str(tree)))
        bases = Bases(self.storage, self.trees, self.exchange)
        return await bases.get(opened, Config(config, toolchain, None), self.progress.append)


def compiled(base):
    return [line.split()[1] for line in (base.folder / "build.log").read_text().splitlines() if " CC " in line]


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path)


async def test_two_who_ask_at_once_share_one_build(cache):
    first, second = await asyncio.gather(cache.base(), cache.base())
    assert (first.id, sorted([first.was_cached, second.was_cached])) == (second.id, [False, True])
    assert first.image.read_text() == "a\nb\n"


async def test_a_similar_tree_costs_only_its_changed_files_and_another_compiler_everything(cache):
    first = await cache.base()
    similar = await cache.base(b="echo changed")
    assert (compiled(similar), similar.image.read_text()) == (["b.o"], "a\nchanged\n")
    assert first.image.read_text() == "a\nb\n"
    assert compiled(await cache.base(toolchain="newer")) == ["a.o", "b.o"]
    assert (await cache.base(config="CONFIG_B=y\n")).id != first.id


async def test_a_long_build_says_how_long_it_should_take_by_this_machines_pace(cache, monkeypatch):
    monkeypatch.setattr(Sources, "compiled", lambda *_: [f"file{number}.c" for number in range(1200)])
    cache.storage.root.mkdir(parents=True, exist_ok=True)
    (cache.storage.root / "pace").write_text(str(cores() / 2))
    await cache.base()
    notice, *lines = cache.progress
    assert notice.endswith("about 10 minutes") and {line.seconds for line in lines} == {600}


async def test_an_interrupted_build_goes_on_where_it_stopped(cache):
    slow_once = "[ -e /build/tried ] || { touch /build/tried; sleep 100; }; echo b"
    task = asyncio.create_task(cache.base(b=slow_once))
    while not list(cache.storage.root.glob("bases/*/output/tried")):
        assert not task.done()
        await asyncio.sleep(0.02)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    assert not guests_and_builds()
    resumed = await cache.base(b=slow_once)
    assert (compiled(resumed), resumed.image.read_text()) == (["b.o"], "a\nb\n")


def test_an_object_that_a_killed_compiler_left_is_made_again(tmp_path):
    times = {"whole.o": 10, ".whole.o.cmd": 11, "cut.o": 20, ".cut.o.cmd": 5, "last.o": 18, ".last.o.cmd": 19}
    for name, time in times.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time, time))
    forget_unfinished_steps(tmp_path)
    assert [path.name for path in tmp_path.glob(".*.cmd")] == [".whole.o.cmd"]


async def test_a_base_that_does_not_build_is_bad_input(cache):
    with pytest.raises(BadInput, match=r"unpatched kernel does not build: b\.c:1: error: no .*build\.log"):
        await cache.base(b="echo '/src/b.c:1: error: no' >&2; exit 1")


async def test_a_patch_is_built_even_if_the_clock_was_set_back_and_leaves_the_base_alone(cache):
    base = await cache.base()
    for path in (base.output / "a.o", base.output / "b.o", base.folder / "finished"):
        os.utime(path, (4e9, 4e9))
    async with patched(cache.storage, base, b"--- a/b.sh\n+++ b/b.sh\n@@ -1 +1 @@\n-echo b\n+echo new\n") as kernel:
        assert (await kernel.make(["bzImage"])).ok
        assert kernel.image.read_text() == "a\nnew\n"
    assert base.image.read_text() == "a\nb\n"


async def test_a_build_sees_no_secret_and_no_network(cache, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    base = await cache.base(a=f'echo "key:$OPENAI_API_KEY"; ls {tmp_path} 2>/dev/null; grep -c : /proc/net/dev')
    assert base.image.read_text() == "key:\n1\nb\n"


async def test_scratch_that_a_killed_process_left_is_swept(cache):
    left = cache.storage.root / "scratch/dead"
    (left / "output").mkdir(parents=True)
    left.with_suffix(".lock").touch()
    async with cache.storage.scratch():
        assert not left.exists()


@pytest.mark.parametrize(
    "log",
    [
        b"ld: final link failed: No space left on device",
        b"gcc: fatal error: Killed signal terminated program cc1",
        b"make[2]: *** [scripts/Makefile.vmlinux:34: vmlinux] Error 137",
    ],
)
def test_a_full_disk_or_memory_is_not_the_patchs_fault(log):
    with pytest.raises(InfrastructureError):
        raise_machine_fault(Finished(2, log))
    raise_machine_fault(Finished(2, b"a.c:7:1: error: expected ';'\n    7 | " + log))
