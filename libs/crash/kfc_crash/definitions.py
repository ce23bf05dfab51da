"""Giving files to frames that lack them, by finding their functions in a source tree."""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from posixpath import basename, commonpath, dirname

from kfc_crash.parser import with_stacks
from kfc_crash.report import Frame, Report
from kfc_schemas.errors import BadInput

_NOT_THE_KERNEL = ("tools", "scripts", "Documentation", "samples", "usr")
# The kernel's style starts a definition in the first column, and nothing else that holds a `(` and lacks a `;`.
_DEFINITION = r"^([A-Za-z_][^(;=]*[ *])?({names}) ?\([^;]*$|^(COMPAT_)?SYSCALL_DEFINE[0-6]\(({calls})[,)]"
_DEFINED = re.compile(r"SYSCALL_DEFINE\d\((?P<call>\w+)|(?P<name>\w+) ?\(")
_SYSCALL = re.compile(r"__(?:x64|ia32|arm64|riscv|se|do)_(?:compat_)?sys_(\w+)")
_ARCHITECTURES = {
    "x86": r"\b[RE]IP: ",
    "arm": r"PC is at |\) from \[",
    "arm64": r"\bpc : |Call trace:",
    "riscv": "epc ?:",
}


class Tree:
    """One pass of grep answers for all the functions of a batch, so there is no index to build or to go stale."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise BadInput(f"the tree {root} is not a folder")
        self._root = root
        self._files: dict[str, list[str]] = {}

    def resolve(self, reports: list[Report]) -> list[Report]:
        frames = (frame for report in reports for frame in report.frames)
        self._look_up({_defined_as(frame) for frame in frames if not frame.file} - self._files.keys())
        return [self._resolved(report) for report in reports]

    def _look_up(self, names: set[str]) -> None:
        found = defaultdict(set)
        for file, text in self._grep(sorted(name for name in names if re.fullmatch(r"[\w ]+", name, re.ASCII))):
            if defined := _DEFINED.search(text):
                found[defined["name"] or f"syscall {defined['call']}"].add(file)
        self._files |= {name: sorted(found[name]) for name in names}

    def _grep(self, names: list[str]) -> Iterable[tuple[str, str]]:
        tops = [each.name for each in self._root.iterdir() if each.name not in _NOT_THE_KERNEL and each.name[0] != "."]
        if not names or not tops:
            return []
        calls = [name.removeprefix("syscall ") for name in names if name.startswith("syscall ")]
        pattern = _DEFINITION.format(names="|".join(names), calls="|".join(calls) or "-")
        output = subprocess.run(
            ["grep", "-rHaZE", "--include=*.c", "--devices=skip", "--file=-", "--", *tops],
            input=pattern.encode(),
            cwd=self._root,
            env=os.environ | {"LC_ALL": "C"},
            capture_output=True,
            check=False,
        ).stdout
        lines = (line.partition("\0") for line in output.decode(errors="replace").split("\n"))
        return [(file, text) for file, _, text in lines]

    def _resolved(self, report: Report) -> Report:
        architecture = next((name for name, mark in _ARCHITECTURES.items() if re.search(mark, report.text)), "x86")
        choices = {
            frame: [frame.file] if frame.file else _possible(self._files[_defined_as(frame)], architecture)
            for frame in report.frames
        }
        sure = {files[0] for files in choices.values() if len(files) == 1}
        stacks = tuple(
            replace(stack, frames=tuple(replace(f, file=_nearest(choices[f], sure, f.module)) for f in stack.frames))
            for stack in report.stacks
        )
        report = with_stacks(report, stacks)
        # A file that the report does not name was guessed from other kernels, and this one may lack it.
        suspects = (s for s in report.suspects if s.function or s.line or (self._root / (s.file or "")).exists())
        return replace(report, suspects=tuple(suspects))


def _defined_as(frame: Frame) -> str:
    call = _SYSCALL.fullmatch(frame.function)
    return f"syscall {call[1]}" if call else frame.function


def _possible(files: list[str], architecture: str) -> list[str]:
    return [file for file in files if not file.startswith("arch/") or file.startswith(f"arch/{architecture}/")]


def _nearest(files: list[str], sure: set[str], module: str | None) -> str | None:
    """Of static functions with one name, take the one closest to the other frames. A tie stays unresolved."""

    def closeness(file: str) -> tuple[bool, bool, int]:
        shared = max((len(commonpath([dirname(file), dirname(other.lstrip("/"))])) for other in sure), default=0)
        return file in sure, module in (basename(dirname(file)), basename(file).removesuffix(".c")), shared

    if len(files) < 2:
        return next(iter(files), None)
    best, second = sorted(files, key=closeness, reverse=True)[:2]
    return best if closeness(best) > closeness(second) else None
