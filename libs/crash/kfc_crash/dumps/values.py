"""What is read from a dump, and how it is shown."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

OPTIMIZED_OUT = "<optimized out>"

Action = Literal["stack", "frame", "print", "cpus", "tasks", "dmesg"]


@dataclass(frozen=True)
class LiveFrame:
    function: str
    file: str | None
    line: int | None
    inline: bool
    arguments: dict[str, str] = field(default_factory=dict)
    locals: dict[str, str] = field(default_factory=dict)

    def describe(self, number: int) -> str:
        place = f" {self.file}:{self.line}" if self.file else ""
        return f"#{number} {self.function}{place}{' [inline]' if self.inline else ''}"

    def variables(self) -> Iterator[str]:
        for kind, values in (("argument", self.arguments), ("local", self.locals)):
            yield from (f"{kind} {name} = {value}" for name, value in values.items())


@dataclass(frozen=True)
class Task:
    pid: int
    comm: str
    cpu: int
    frames: tuple[LiveFrame, ...] = ()
    problem: str | None = None
    """Why its stack could not be unwound."""
    crash_frame: int | None = None
    """That of the function which the crash's title names. Most frames above it only report the crash."""

    def describe_frame(self, number: int) -> str:
        return self.frames[number].describe(number) + ("  <- the crash" if number == self.crash_frame else "")

    @property
    def heading(self) -> str:
        return f"{self.comm} (pid {self.pid}) on CPU {self.cpu}" + (f": {self.problem}" if self.problem else "")


@dataclass(frozen=True)
class Overview:
    release: str
    dmesg: str
    crashed: Task | None
    """None if the kernel had not panicked."""
    other_cpus: tuple[Task, ...]


@dataclass(frozen=True)
class Question:
    action: Action
    frame: int | None = None
    expression: str = ""
    pid: int | None = None
