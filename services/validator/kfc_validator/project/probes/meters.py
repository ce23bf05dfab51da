"""Each language's own way to tell which lines ran."""

import json
import posixpath
import shlex
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import unquote

from kfc_validator.project.probes import in_python
from kfc_validator.project.review.paths import C_SOURCE


@dataclass(frozen=True)
class Source:
    """A file as the patch leaves it."""

    text: str
    hunks: Sequence[range]
    """The numbers of its new lines."""


@dataclass
class Lines:
    known: set[int] = field(default_factory=set)
    """Those that could run."""
    ran: set[int] = field(default_factory=set)
    starts: set[int] = field(default_factory=set)
    """The first of each function, where such a line runs only if the function does."""
    malformed: set[int] = field(default_factory=set)
    """Where the file fails to compile."""
    is_partial: bool = False
    """More may have run."""


Sources = Mapping[str, Source]
Record = tuple[Literal["known", "ran", "starts", "malformed", "partial"], str, Sequence[int]]


@dataclass(frozen=True)
class Meter:
    name: str
    suffixes: tuple[str, ...]
    probe: Callable[[Sources], str]
    collect: str
    """Shell text that prints the measurements. "$@" are the files' names."""
    records: Callable[[str, Sources, str], Iterator[Record]]
    """From those measurements and the project's path."""

    def read(self, text: str, sources: Sources, root: str) -> dict[str, Lines]:
        """A project's commands wrote the text, so it may be anything."""
        found: dict[str, Lines] = defaultdict(Lines)
        try:
            for kind, path, numbers in self.records(text, sources, root):
                if path in sources and kind == "partial":
                    found[path].is_partial = True
                elif path in sources:
                    getattr(found[path], kind).update(map(int, numbers))
        except (ValueError, LookupError, TypeError, AttributeError):
            return {}
        return dict(found)


def _counted(path: str, numbers: Sequence[int], count: int) -> Iterator[Record]:
    yield "known", path, numbers
    yield "ran", path, numbers if count else ()


def _documents(text: str) -> Iterator[Any]:
    return (json.loads(line) for line in text.split("\n") if line.startswith(("{", "[")))


def _python_probe(sources: Sources) -> str:
    spans = {path: [(hunk[0], hunk[-1]) for hunk in source.hunks] for path, source in sources.items()}
    return f"{in_python('lines.py.in')}\nexport KFC_SPANS={shlex.quote(json.dumps(spans))}"


# GCC reads a file `specs` on its library path. That reaches each compiler and link, whatever a build does with CFLAGS,
# and as no command changes, a kept build compiles only the changed files again.
_GCC = r"""
[ -f "$probe/specs" ] || { ${CC:-cc} -dumpspecs && printf '*self_spec:\n+ --coverage -w\n\n'; } >"$probe/specs" 2>&1
export CCACHE_DISABLE=1 LIBRARY_PATH="$probe${LIBRARY_PATH:+:$LIBRARY_PATH}"
"""
_GCOV = r"""
for name; do find . -name '*.gcno' -exec grep -lF -e "$name" {} +; done | sort -u |
    while read -r notes; do gcov --json-format --stdout "$notes"; done
"""


def _gcov(text: str, sources: Sources, root: str) -> Iterator[Record]:
    for document in _documents(text):
        for file in document["files"]:
            path = posixpath.relpath(posixpath.join(document["current_working_directory"], file["file"]), root)
            yield "starts", path, [function["start_line"] for function in file["functions"]]
            for line in file["lines"]:
                yield from _counted(path, [line["line_number"]], line["count"])


def _go_probe(sources: Sources) -> str:
    packages = shlex.quote(",".join(sorted({f"./{posixpath.dirname(path)}" for path in sources})))
    profile = '"$(mktemp "$probe/go.XXXXXX")"'
    return f'[ "$1 $2" != "go test" ] || export GOFLAGS="$GOFLAGS -coverpkg="{packages}" -coverprofile="{profile}'


def _go(text: str, sources: Sources, root: str) -> Iterator[Record]:
    """The module's name, and then blocks as in `module/file.go:3.14,5.2 1 0`."""
    module, *blocks = text.splitlines()
    for block in (block for block in blocks if not block.startswith("mode:")):
        place, _, count = block.rsplit(" ", 2)
        name, _, span = place.rpartition(":")
        first, last = (int(end.partition(".")[0]) for end in span.split(","))
        yield from _counted(name.removeprefix(f"{module}/"), range(first, last + 1), int(count))


def _node_probe(sources: Sources) -> str:
    """Jest rewrites each file before V8 sees it, and so has to count by itself."""
    jest = '--coverage --coverageReporters=lcovonly --coverageThreshold={} --coverageDirectory="$(mktemp -dp "$probe")"'
    files = shlex.join(f"--collectCoverageFrom={path}" for path in sources)
    return f'case $* in */jest.json*) set -- "$@" {jest} {files} ;; *) export NODE_V8_COVERAGE="$probe/v8" ;; esac'


_NODE = r"""
cat "$probe"/*/lcov.info
for name; do grep -rlF -e "$name" "$probe/v8"; done | sort -u | while read -r file; do cat "$file"; echo; done
"""


def _lcov(text: str, sources: Sources, root: str) -> Iterator[Record]:
    path = ""
    for kind, _, value in (line.partition(":") for line in text.split("\n")):
        if kind == "SF":
            path = value.removeprefix(f"{root}/")
        elif kind == "FN":
            yield "starts", path, [int(value.partition(",")[0])]
        elif kind == "DA":
            number, count = map(int, value.split(",")[:2])
            yield from _counted(path, [number], count)


def _node(text: str, sources: Sources, root: str) -> Iterator[Record]:
    yield from _lcov(text, sources, root)
    for script in (script for document in _documents(text) for script in document["result"]):
        if (path := unquote(script["url"]).removeprefix(f"file://{root}/")) in sources:
            yield from _v8(path, sources[path].text, script["functions"])


def _v8(path: str, text: str, functions: list[Any]) -> Iterator[Record]:
    """Ranges nest, and count in UTF-16. Those of a file that a runner has rewritten do not fit its text."""
    places, end = [], 0
    for line in text.split("\n"):
        places.append(end + len(line) - len(line.lstrip()))
        end += len(line.encode("utf-16-le", "surrogatepass")) // 2 + 1
    ranges = [(each["startOffset"], -each["endOffset"], each["count"]) for f in functions for each in f["ranges"]]
    if min(ranges)[:2] != (0, 1 - end):
        return
    counts = [0] * len(places)
    for start, negative_end, count in sorted(ranges, key=lambda each: each[:2]):
        for index in range(bisect_left(places, start), bisect_left(places, -negative_end)):
            counts[index] = count
    yield "starts", path, [bisect_right(places, function["ranges"][0]["startOffset"]) for function in functions]
    yield "known", path, range(1, len(places) + 1)
    yield "ran", path, [number for number, count in enumerate(counts, 1) if count]


# Unlike RUSTFLAGS, a wrapper leaves the dependencies as they were built.
_RUSTC = r"""
[ -f "$probe/rustc" ] || printf '#!/bin/sh\nexec "$@" -Cinstrument-coverage\n' >"$probe/rustc"
chmod +x "$probe/rustc"
export RUSTC_WORKSPACE_WRAPPER="$probe/rustc" LLVM_PROFILE_FILE="$probe/%p-%m.profraw"
"""
# The format changes with LLVM's version, so the tools that come with rustc are tried first, and then the newest.
_LLVM_COV = r"""
for tool in "$(rustc --print sysroot)"/lib/rustlib/*/bin/llvm-profdata $(ls -vr /usr/lib/llvm*/bin/llvm-profdata); do
    "$tool" merge -o "$probe/merged" "$probe"/*.profraw && break
done
find "${CARGO_TARGET_DIR:-target}" -path '*/deps/*' -type f -perm -100 | while read -r file; do
    "${tool%profdata}cov" export -format=lcov -instr-profile="$probe/merged" "$file" "$PROBE_ROOT"
done
"""

_SCRIPTS = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx")
METERS = (
    Meter("Python's tracing", (".py",), _python_probe, 'cat "$probe/python"', lambda text, *_: _documents(text)),
    Meter("gcov", C_SOURCE, lambda _: _GCC, _GCOV, _gcov),
    Meter("go test -cover", (".go",), _go_probe, 'go list -m; cat "$probe"/go.*', _go),
    Meter("llvm-cov", (".rs",), lambda _: _RUSTC, _LLVM_COV, _lcov),
    Meter("Node's coverage", _SCRIPTS, _node_probe, _NODE, _node),
)
