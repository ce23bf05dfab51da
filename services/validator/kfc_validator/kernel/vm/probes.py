"""Seeing which of a kernel's instructions run, by breakpoints in QEMU's gdb stub. It needs nothing of the config."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, closing

from kfc_schemas.errors import InfrastructureError
from kfc_validator.kernel.tasks import scope
from kfc_validator.kernel.vm.qemu import Qemu

Probe = frozenset[int]
"""Addresses of which any one will do."""

_TRAP = "T05"
_STOPPED = re.compile(r"T[0-9a-f]{2}thread:")


class Probes:
    """Each stops the guest once, and is then taken out. Several guests may share them."""

    def __init__(self, wanted: Collection[Probe]) -> None:
        self.wanted = frozenset(wanted)
        self.hit: set[Probe] = set()
        self.were_set = False
        """Until then, that one was not hit says nothing."""

    def _waiting(self) -> set[int]:
        return {address for probe in self.wanted - self.hit for address in probe}

    @asynccontextmanager
    async def set_in(self, qemu: Qemu, stub: socket.socket, *, booting: bool = False) -> AsyncIterator[None]:
        """Lets the guest go on. One that is `booting` has no kernel in its memory yet, to write a breakpoint into."""
        reader, writer = await asyncio.open_connection(sock=stub)
        link, kind, addresses = _Link(reader, writer), int(booting), self._waiting()
        with closing(writer):
            async with scope() as tasks:
                await qemu.command("stop")
                self.were_set = all([await link.ask(f"Z{kind},{address:x},1") == "OK" for address in addresses])
                following = tasks.start(self._follow(link, kind, addresses, qemu.arch.gdb_counter))
                yield
                if following.done():
                    following.result()

    async def _follow(self, link: "_Link", kind: int, addresses: set[int], counter: slice) -> None:
        while True:
            link.send("c")
            while not (await link.receive()).startswith(_TRAP):
                pass
            registers = bytes.fromhex(await link.ask("g"))
            address = int.from_bytes(registers[counter], "little")
            self.hit |= {probe for probe in self.wanted if address in probe}
            for spent in addresses - self._waiting():
                addresses.remove(spent)
                await link.ask(f"z{kind},{spent:x},1")


class _Link:
    """gdb's remote protocol. QEMU takes the next packet for an acknowledgement, so none is sent."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    def send(self, text: str) -> None:
        self._writer.write(f"${text}#{sum(text.encode()) % 256:02x}".encode())

    async def receive(self) -> str:
        try:
            return (await self._reader.readuntil(b"#"))[:-1].partition(b"$")[2].decode()
        except (asyncio.IncompleteReadError, ConnectionError):
            raise InfrastructureError("QEMU's gdb stub has gone") from None

    async def ask(self, text: str) -> str:
        self.send(text)
        while _STOPPED.match(answer := await self.receive()):
            pass
        return answer
