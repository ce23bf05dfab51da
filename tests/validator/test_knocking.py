import asyncio

from kfc_validator.kernel.vm import ssh


async def test_a_guest_that_is_slow_to_greet_is_waited_for(monkeypatch):
    monkeypatch.setattr(ssh, "_KNOCK_SECONDS", 0.01)
    monkeypatch.setattr(ssh, "_PAUSE_SECONDS", 0.01)
    callers = []

    def greet_the_first_caller_late(_, writer):
        callers.append(writer)
        if len(callers) == 5:
            callers[0].write(b"SSH-2.0-slow\r\n")

    async with await asyncio.start_server(greet_the_first_caller_late, "127.0.0.1", 0) as server:
        await ssh.until_it_answers(server.sockets[0].getsockname()[1])
        assert len(callers) >= 5
        for writer in callers:
            writer.close()
