"""Where a test's program was when a signal killed it, or where it hangs. It takes no debugger."""

import re
from pathlib import Path

from kfc_validator.project.probes import in_python, written
from kfc_validator.project.review.code import is_program
from kfc_validator.project.review.paths import C_SOURCE, is_test

_MAX_LINES = 40
_MAX_FRAMES = 16
# Each process that hangs ends itself at the deadline, once it has written its stack. Go prints its own.
_DEADLINE = """
export KFC_DEADLINE=$(($(date +%s) + {seconds} + 1)) GOFLAGS="$GOFLAGS -timeout={go_seconds}s"
export NODE_OPTIONS="$NODE_OPTIONS --require $probe/stack.cjs"
"""
_RUN = """
: >"$probe/frames"; : >"$probe/stacks"
ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 LD_PRELOAD=$probe/handler.so "$@" >"$probe/output" 2>&1 &
"""
_TELL = r"""
{
    sed -n '/^panic: test timed out/,/^FAIL/p' "$probe/output" | sed 's/^goroutine .*/Thread/; /^Thread/!s/^/  /'
    cat "$probe/stacks"
    while read -r address file; do
        case $address:$file in
        signal:14) echo Thread ;;
        signal:*) echo "Backtrace at SIG$(kill -l "$file"):" ;;
        *:/usr/* | *:/lib* | */libpython* | */bin/python* | */lib-dynload/* | */bin/node | */bin/cargo) ;;
        *) addr2line -C -f -p -e "$file" "$address" | sed 's/^/  /' ;;
        esac
    done <"$probe/frames"
} | sed 's/^/kfc: /'
exit
"""
_UNPLACED = re.compile(r"  ([\w:~]+)(?:\(.*\))?(?: const)? at \S*[?0]$")
_PLUMBING = re.compile(
    r"\s*(?:_start |\?\? |$)|.*(?:/(?:_pytest|pytest|pluggy|unittest|node_modules)/|<frozen |/rustc/|_testmain\.go)"
    r"|\s*(?:panic: |created by |FAIL|(?:testing|time|main)\.)|\s*/\S+/src/(?:testing|time)/"
)
_FRAME = re.compile(r"\s+([\w:]+).*? at ([\w./+-]{1,200}):\d+")


def probe(hangs_after: int | None) -> str:
    """It prints what `read` takes, in place of the command's own output."""
    parts = [f'{written("backtrace.c")} | cc -shared -fPIC -o "$probe/handler.so" -x c - -ldl -pthread']
    if hangs_after is None:
        return "\n".join([*parts, _RUN, "wait", _TELL])
    deadline = _DEADLINE.format(seconds=hangs_after, go_seconds=max(1, hangs_after // 2))
    parts += [in_python("stack.py.in"), f'{written("stack.cjs")} >"$probe/stack.cjs"', deadline]
    return "\n".join([*parts, _RUN, f"sleep {hangs_after + 1}.5", _TELL])


def read(output: str, root: Path) -> str:
    """A program without debug information names only functions, so their definitions are sought in the source."""
    lines: list[str] = []
    for stack in re.split(r"\n(?=\S)", "\n".join(re.findall(r"(?m)^kfc: (.+)", output))):
        title, *frames = stack.split("\n")
        if frames := [frame for frame in frames if not _PLUMBING.match(frame)][:_MAX_FRAMES]:
            lines += [title if title.startswith("Backtrace") else "Stack of the hang, innermost call first:", *frames]
    names = {line: found[1] for line in lines[:_MAX_LINES] if (found := _UNPLACED.match(line))}
    places = _definitions(set(names.values()), root)
    shown = [f"  {names[line]}{places.get(names[line], '')}" if line in names else line for line in lines[:_MAX_LINES]]
    return "".join(f"{line}\n" for line in (*shown, *_subtest(shown, root)))


def _subtest(frames: list[str], root: Path) -> list[str]:
    """A program that dies names no failed test. It is the outermost function of the file that has its `main`."""
    calls = [(found[1], found[2].rpartition("/src/")[2]) for frame in frames if (found := _FRAME.match(frame))]
    for name, path in reversed(calls):
        file = (root / path).resolve()
        is_ours = name != "main" and is_test(path) and file.is_relative_to(root.resolve()) and file.is_file()
        if is_ours and path.endswith(C_SOURCE) and is_program(file.read_text(errors="replace")):
            return [f"The failing sub-test is {name}."]
    return []


def _definitions(names: set[str], root: Path) -> dict[str, str]:
    """Only those that one file defines."""
    if not names:
        return {}
    definition = re.compile(rf"(?<![\w.>])({'|'.join(map(re.escape, names))})\s*\([^(){{}};]*\)\s*(?:const\s*)?\{{")
    found: dict[str, list[str]] = {}
    for path in root.rglob("*"):
        if path.name.endswith(C_SOURCE) and path.is_file() and not path.is_symlink():
            text = path.read_text(errors="replace")
            for each in definition.finditer(text):
                line = text.count("\n", 0, each.start()) + 1
                found.setdefault(each[1], []).append(f", defined at {path.relative_to(root)}:{line}")
    return {name: places[0] for name, places in found.items() if len(places) == 1}
