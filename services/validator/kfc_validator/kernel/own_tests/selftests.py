"""Selftests as the unpatched tree has them, built by their own makefiles and packed for a guest."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from kfc_runtime.locks import locked
from kfc_runtime.process import Finished
from kfc_validator.kernel.arches import X86_64, Arch
from kfc_validator.kernel.build.compilers import Tools
from kfc_validator.kernel.build.configure import digest
from kfc_validator.kernel.build.make import OUTPUT, PLAIN_PATH, SOURCE, first_error, make, raise_machine_fault
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.kernel.own_tests.ranking import ROOT, is_script
from kfc_validator.kernel.vm.built_in import TOOLS_FOLDER
from kfc_validator.storage import Storage
from kfc_workspace.confine import Disposable, Mount, ReadOnly, Writable, run_confined
from kfc_workspace.trees import Tree

_MAX_FOLDERS = 8
_MAX_PATH = 200
_SECONDS = 600
_OWN_TEST = re.compile(r"#include .*kselftest")
_LISTING = (
    "kfc-list: ; @echo 'kfc: $(TEST_GEN_PROGS) $(TEST_CUSTOM_PROGS) $(TEST_PROGS) :"
    " $(TEST_GEN_PROGS_EXTENDED) $(TEST_GEN_FILES) $(TEST_PROGS_EXTENDED) $(TEST_FILES)'"
)
# Static, so that a test runs on any guest's disk. A collection's own library is given an archive to stand for it.
_COMPILER = f"""
set -- "$@" -g0 -w -fno-sanitize=all -isystem {OUTPUT}/usr/include
case " $* " in *" -shared "*) ;; *) exec "$prefix"gcc "$@" -static -s ;; esac
for word; do shift; test "$last" = -o && made=$word; last=$word; test "$word" = -shared || set -- "$@" "$word"; done
"$prefix"gcc "$@" -r -nostdlib && "$prefix"ar rcs "${{made%.so}}.a" "$made"
"""
_BUILD = """
folder=$1 test=$2
shift 2
make -k -C "$folder" CC="sh /work/cc" ARCH=$ARCH OUTPUT="$PWD/$folder" "$@"
test -e "$folder/$test" && tar -chf /work/tests.tar --ignore-failed-read --mode=755 --owner=0 --group=0 -T /work/files
"""
# The runner takes a mark on descriptor 3 for the start of the program.
_LAUNCH = """#!/bin/sh
test -d {tools} && ln -sf {tools}/* /bin && ln -s /bin/env /usr/bin && ln -s /proc/self/fd /dev
mkdir -p /var/run /selftests && tar -xf tests.tar -C /selftests && cd /selftests/{folder} || exit
mount -t cgroup2 none /sys/fs/cgroup 2>/dev/null
printf . >&3
exec ./{name} 3>&-
"""


class DoesNotBuild(Exception):
    pass


@dataclass(frozen=True)
class Selftest:
    folder: str
    name: str
    files: frozenset[str]
    """All that it needs in the guest, itself included. Like `folder`, they are under `ROOT`."""

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.name}"

    @property
    def launcher(self) -> bytes:
        return _LAUNCH.format(tools=TOOLS_FOLDER, folder=shlex.quote(self.folder), name=shlex.quote(self.name)).encode()


class Selftests:
    def __init__(self, storage: Storage, tree: Tree, arch: Arch = X86_64) -> None:
        self._arch = arch
        self._compiler = f"prefix={arch.prefix}{_COMPILER}"
        self._storage = storage
        self._tree = tree
        self._sources = Sources(tree.path)
        self._cache = storage.root / "selftests"

    async def running(self, scores: Mapping[str, float]) -> list[Selftest]:
        """The tests that are made of these files, the best first. A helper counts for less than the test's own text."""
        found: dict[Selftest, float] = {}
        for folder in list(dict.fromkeys(map(posixpath.dirname, scores)))[:_MAX_FOLDERS]:
            names, helpers = await self._listed(folder)
            # Some tests are listed as helpers, for a script that runs them all.
            alone = (name for name in helpers if _OWN_TEST.search(self._read(f"{folder}/{name}.c")))
            for name in (*names, *alone):
                if self._source(path := f"{folder}/{name}").endswith(".c") or is_script(self._read(path)):
                    test = Selftest(folder, name, self._needs(path, {f"{folder}/{each}" for each in helpers}))
                    shares = {
                        self._source(each): 1 if each == path else 2 / (1 + len(test.files)) for each in test.files
                    }
                    found[test] = max(scores.get(source, 0) * share for source, share in shares.items())
        return sorted(filter(found.__getitem__, found), key=found.__getitem__, reverse=True)

    async def packed(self, test: Selftest) -> bytes:
        """A tar archive. This machine's kernel headers are tried first, as the tree's take long to install."""
        cached = self._cache / digest(self._tree.id, self._compiler, _BUILD, test.path, *sorted(test.files))
        if not cached.is_file():
            self._cache.mkdir(exist_ok=True)
            built = await self._build(test, cached, None)
            if not cached.is_file() and "cannot find -l" not in built.text:
                built = await self._build(test, cached, await self._headers())
            if not cached.is_file():
                raise DoesNotBuild(first_error(built.text))
        return cached.read_bytes()

    async def _listed(self, folder: str) -> tuple[list[str], list[str]]:
        """A folder's tests, and the files that they may use."""
        if "lib.mk" not in self._read(f"{folder}/Makefile"):
            return [], []
        argv = ["make", "-s", f"ARCH={self._arch.source}", "OUTPUT=/tmp", "--eval", _LISTING, "kfc-list"]
        mounts = {SOURCE: ReadOnly(self._tree.path)}
        said = await run_confined(argv, mounts=mounts, cwd=f"{SOURCE}/{ROOT}/{folder}", timeout=_SECONDS)
        lists = re.search(r"(?m)^kfc: (.*):(.*)", said.text.replace("/tmp/", ""))
        return (_plain(lists[1].split()), _plain(lists[2].split())) if lists else ([], [])

    def _needs(self, test: str, helpers: set[str]) -> frozenset[str]:
        """The helpers and scripts that it names, and that those name."""
        found, waiting = {test}, [test]
        while waiting:
            source = self._source(path := waiting.pop())
            text = self._read(source)
            text = " ".join(re.findall(r'"(.*?)"', text)) if source.endswith(".c") else re.sub(r"(?m)^\s*#.*", "", text)
            # In `$dir/lib.sh`, the variable stands for the script's own folder, or for one that it names.
            named = set(re.findall(r"[\w./-]+", re.sub(r"\$\w+\"?/|[})]\"?/", " ", text)))
            beside = _within(posixpath.dirname(path), named)
            folders = [each for each in beside if (self._tree.path / ROOT / each).is_dir()]
            scripts = [name for name in named if name.endswith(".sh")]
            for other in (*beside, *(each for folder in folders for each in _within(folder, scripts))):
                if other not in found and (other in helpers or (other.endswith(".sh") and self._read(other))):
                    found.add(other)
                    waiting.append(other)
        return frozenset(found)

    def _source(self, path: str) -> str:
        """One C file may give several programs, such as `sigreturn_64`."""
        programs = (path, f"{path}.c", re.sub(r"(_64|\.[^/]*)$", ".c", path))
        return next((each for each in programs if self._sources.has(f"{ROOT}/{each}")), path)

    def _read(self, path: str) -> str:
        return self._sources.read(f"{ROOT}/{path}")

    async def _build(self, test: Selftest, archive: Path, headers: Path | None) -> Finished:
        made = sorted(
            f"{SOURCE}/{ROOT}/{path}" for path in test.files if self._source(path) != path or not self._read(path)
        )
        async with self._storage.scratch() as work:
            (work / "cc").write_text(self._compiler)
            (work / "files").write_text("".join(f"{path}\n" for path in sorted(test.files)))
            mounts: dict[str, Mount] = {SOURCE: Disposable(self._tree.path), "/work": Writable(work)}
            mounts |= {OUTPUT: ReadOnly(headers)} if headers else {}
            built = await run_confined(
                ["sh", "-c", _BUILD, "sh", test.folder, test.name, *(made or [f"{SOURCE}/Makefile"])],
                mounts=mounts,
                cwd=f"{SOURCE}/{ROOT}",
                env={"LC_ALL": "C", "ARCH": self._arch.source},
                timeout=_SECONDS,
            )
            raise_machine_fault(built)
            # The tree's makefiles could write there.
            if built.ok and (packed := work / "tests.tar").is_file() and not packed.is_symlink():
                packed.replace(archive)
            return built

    async def _headers(self) -> Path:
        """make goes on where a check that ran out of time has stopped it."""
        folder = self._cache / f"headers-{digest(self._tree.id, self._arch.name)}"
        async with locked(self._cache.with_suffix(".lock")):
            folder.mkdir(exist_ok=True)
            await make(["headers"], ReadOnly(self._tree.path), Writable(folder), tools=Tools(arch=self._arch))
        return folder


def _plain(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if PLAIN_PATH.fullmatch(path) and len(path) <= _MAX_PATH]


def _within(folder: str, names: Iterable[str]) -> list[str]:
    return _plain(posixpath.normpath(f"{folder}/{name}") for name in names)
