"""Talking to the runner in a guest. `guest/runner.c` describes the protocol."""

import contextlib
import re
import secrets
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from kfc_text.showing import one_line, readable

FOLDER = ".kfc"
"""Holds our programs, in the home folder of the guest's user."""


class Line(NamedTuple):
    """To a runner that has been started."""

    read: Callable[[], Awaitable[bytes]]
    write: Callable[[bytes], None]


class Entrance(Protocol):
    def line(self, port: int, files: Mapping[str, bytes]) -> AbstractAsyncContextManager[Line]:
        """Copies the files to `FOLDER`, and starts the runner there. Whatever goes wrong is an `OSError`."""
        ...


class Runner:
    """What the runner has said so far. `serve` keeps it up to date."""

    def __init__(self) -> None:
        self.nonce = secrets.token_hex(16)
        self.said: dict[str, str] = {}
        self.output = bytearray()
        self.asleep_in: set[str] = set()
        self.leak_lines: list[str] = []
        self.messages = 0
        self.problem: str | None = None
        """Why it will say no more, unless it has finished."""
        self._line: Line | None = None

    async def serve(self, entrance: Entrance, port: int, files: Mapping[str, bytes], heard: Callable[[], None]) -> None:
        other = ""
        try:
            async with entrance.line(port, files) as self._line:
                self.order(f"{self.nonce} {secrets.token_hex(32)}")
                while line := await self._line.read():
                    other = self.hear(readable(line)) or other
                    heard()
        except OSError as error:
            other = other or str(error) or type(error).__name__
        if "finished" not in self.said:
            self.problem = one_line(self.said.get("failed") or other or "the runner ended", 200)

    def hear(self, line: str) -> str:
        """Returns the line if it is not the runner's own."""
        nonce, word, rest = [*line.rstrip("\n").split(" ", 2), "", ""][:3]
        if nonce != self.nonce:
            return line
        self.messages += 1
        self.said[word] = rest
        if word == "asleep":
            self.asleep_in.update(re.findall(r"(\w+)[\w.]*\+0x", rest))
        elif word == "leak":
            self.leak_lines.append(rest)
        elif word == "output":
            with contextlib.suppress(ValueError):
                self.output += bytes.fromhex(rest)
        return ""

    def order(self, line: str) -> None:
        assert self._line
        with contextlib.suppress(OSError):
            self._line.write(f"{line}\n".encode())
