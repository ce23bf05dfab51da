"""What `triage` does."""

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from kfc.triage import Finding, Precedents, findings
from kfc_crash.sources import STANDARD_INPUT, sources
from kfc_schemas.errors import BadInput
from kfcctl import exits
from kfcctl.render.terminal import note
from kfcctl.render.triage import print_json, print_summary


def triage(
    files: list[Path], tree: Path | None = None, vmlinux: Path | None = None, *, full: bool = False, as_json: bool
) -> int:
    if not files and sys.stdin.isatty():
        raise BadInput("name a log, or pipe one in: dmesg | kfcctl triage")
    logs = [log for path in files or [STANDARD_INPUT] for log in sources(path)]
    failed = []

    def naming_failures() -> Iterator[Finding]:
        for path, finding in findings(logs, tree, vmlinux, _tell):
            if isinstance(finding, BadInput):
                failed.append(path)
                _tell(f"{path}: {finding}")
            yield path, finding

    with closing(Precedents(_tell)) as precedents:
        if as_json:
            print_json(naming_failures(), precedents)
        else:
            print_summary(naming_failures(), precedents, full=full, searched=bool(tree or vmlinux))
    return exits.BAD_INPUT if failed else exits.DONE


def _tell(line: str) -> None:
    note(f"kfcctl: {line}")
