"""Where a test's program was when a signal killed it. It takes a C compiler and binutils, and no debugger."""

import re
from pathlib import Path

from msgspec.structs import replace

from kfc_schemas.project import Step
from kfc_validator.project.review.paths import C_SOURCE

_MAX_LINES = 40
_SCRIPT = """
folder=$(mktemp -d) && printf %s "$KFC_HANDLER" | cc -shared -fPIC -o "$folder/handler.so" -x c - -ldl || exit 0
KFC_FRAMES=$folder/frames LD_PRELOAD=$folder/handler.so "$@" >/dev/null 2>&1
while read -r address file; do
    case $address:$file in
    signal:*) echo "kfc: Backtrace at SIG$(kill -l "$file"):" ;;
    *:/usr/* | *:/lib*) ;;
    *) addr2line -C -f -p -e "$file" "$address" | sed 's/^/kfc:   /' ;;
    esac
done <"$folder/frames"
rm -r "$folder"
"""
_UNPLACED = re.compile(r"  ([\w:~]+)(?:\(.*\))?(?: const)? at \S*[?0]$")


def traced(step: Step) -> Step:
    handler = Path(__file__).with_name("backtrace.c").read_text()
    return replace(step, argv=("sh", "-c", _SCRIPT, "sh", *step.argv), env=step.env | {"KFC_HANDLER": handler})


def read(output: str, root: Path) -> str:
    """A program without debug information names only functions, so their definitions are sought in the source."""
    lines = [line for line in re.findall(r"(?m)^kfc: (.*)", output) if not re.match(r" *(_start|\?\?) ", line)]
    names = {line: found[1] for line in lines[:_MAX_LINES] if (found := _UNPLACED.match(line))}
    places = _definitions(set(names.values()), root)
    shown = (f"  {names[line]}{places.get(names[line], '')}" if line in names else line for line in lines[:_MAX_LINES])
    return "".join(f"{line}\n" for line in shown) if any(line.startswith(" ") for line in lines) else ""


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
