"""Who should get a patch, by the tree's own get_maintainer.pl."""

import re
from dataclasses import dataclass
from pathlib import Path

from kfc_schemas.errors import InfrastructureError
from kfc_text.showing import one_line
from kfc_workspace.confine import Mount, ReadOnly, run_confined

SCRIPT = "scripts/get_maintainer.pl"

_SECONDS = 120
_ADDRESS = r"[\w.+=-]+@[\w.-]+"
_LINE = re.compile(rf'(?:"?([^<>]*?)"? *<({_ADDRESS})>|({_ADDRESS}))(?: \((.*)\))?', re.ASCII)
_IN_CHARGE = re.compile(r"\b(?:maintainer|supporter|odd fixer|chief penguin)\b")

Person = tuple[str, str]
"""A name, which may be empty, and an address."""


@dataclass(frozen=True)
class Recipients:
    to: tuple[Person, ...] = ()
    cc: tuple[Person, ...] = ()
    problem: str = ""


async def find(tree: Path, diff: Path) -> Recipients:
    """The script is the tree's code, so it runs confined, and as it was before the patch."""
    if not (tree / SCRIPT).is_file():
        return Recipients(problem=f"the tree has no {SCRIPT}")
    mounts: dict[str, Mount] = {"/src": ReadOnly(tree), "/patch.diff": ReadOnly(diff)}
    argv = ["perl", SCRIPT, "--nogit", "--nogit-fallback", "/patch.diff"]
    try:
        finished = await run_confined(argv, mounts=mounts, cwd="/src", timeout=_SECONDS)
    except InfrastructureError as error:
        return Recipients(problem=str(error))
    if not finished.ok:
        cause = f"no answer in {_SECONDS} s" if finished.timed_out else one_line(finished.text, 200)
        return Recipients(problem=f"{SCRIPT} failed ({cause or f'exit status {finished.status}'})")
    return _read(finished.text)


def _read(output: str) -> Recipients:
    matches = filter(None, (_LINE.fullmatch(line.strip()) for line in output.splitlines()))
    roles = {(found[1] or "", found[2] or found[3]): found[4] or "" for found in matches}
    if not roles:
        return Recipients(problem=f"{SCRIPT} names nobody")
    to = tuple(person for person, role in roles.items() if _IN_CHARGE.search(role)) or tuple(roles)
    return Recipients(to, tuple(person for person in roles if person not in to))
