"""Who should get a patch, by the tree's own get_maintainer.pl."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from kfc_runtime.process import Finished
from kfc_schemas.errors import InfrastructureError
from kfc_text.showing import one_line
from kfc_workspace.confine import Mount, ReadOnly, run_confined

SCRIPT = "scripts/get_maintainer.pl"

_SECONDS = 120
_ADDRESS = r"[\w.+=-]+@[\w.-]+"
_LINE = re.compile(rf'(?:"?([^<>]*?)"? *<({_ADDRESS})>|({_ADDRESS}))(?: \((.*)\))?', re.ASCII)
_TREE = re.compile(r"^T:\s*git \S*/([\w-]+)(?:\.git)?/?(?: |$)", re.MULTILINE | re.ASCII)
_LIST = re.compile(r"^L:\s*(\S+)", re.MULTILINE)
_IN_CHARGE = re.compile(r"\b(?:maintainer|supporter|odd fixer|chief penguin)\b")

Person = tuple[str, str]
"""A name, which may be empty, and an address."""


@dataclass(frozen=True)
class Recipients:
    to: tuple[Person, ...] = ()
    cc: tuple[Person, ...] = ()
    problem: str = ""
    tree: str = ""
    """The one that the subject must name, if any."""


async def find(tree: Path, diff: Path) -> Recipients:
    """The script is the tree's code, so it runs confined, and as it was before the patch."""
    if not (tree / SCRIPT).is_file():
        return Recipients(problem=f"the tree has no {SCRIPT}")
    mounts: dict[str, Mount] = {"/src": ReadOnly(tree), "/patch.diff": ReadOnly(diff)}

    async def ask(*options: str) -> Finished:
        argv = ["perl", SCRIPT, "--nogit", "--nogit-fallback", *options, "/patch.diff"]
        return await run_confined(argv, mounts=mounts, cwd="/src", timeout=_SECONDS)

    try:
        finished = await ask()
        if not finished.ok:
            cause = f"no answer in {_SECONDS} s" if finished.timed_out else one_line(finished.text, 200)
            return Recipients(problem=f"{SCRIPT} failed ({cause or f'exit status {finished.status}'})")
        return replace(_read(finished.text), tree=tree_for_fixes((await ask("--sections")).text))
    except InfrastructureError as error:
        return Recipients(problem=str(error))


def tree_for_fixes(sections: str) -> str:
    """From the entries of MAINTAINERS that cover a patch, the closest first.

    A subsystem that keeps two trees, X and X-next, wants to be told which, and fixes go to X. An entry before it with a
    tree and lists of its own takes its patches itself, as NFS does in net/sunrpc.
    """
    closer: list[set[str]] = []
    for section in sections.split("\n\n"):
        trees, lists = _TREE.findall(section), set(_LIST.findall(section))
        if name := next((name for name in trees if f"{name}-next" in trees), ""):
            return name if all(lists & each for each in closer) else ""
        if trees and not section.lstrip().startswith("THE REST"):
            closer.append(lists)
    return ""


def _read(output: str) -> Recipients:
    matches = filter(None, (_LINE.fullmatch(line.strip()) for line in output.splitlines()))
    roles = {(found[1] or "", found[2] or found[3]): found[4] or "" for found in matches}
    if not roles:
        return Recipients(problem=f"{SCRIPT} names nobody")
    to = tuple(person for person, role in roles.items() if _IN_CHARGE.search(role)) or tuple(roles)
    return Recipients(to, tuple(person for person in roles if person not in to))
