"""What the process that parses a guest's memory can reach."""

import json
import os

from kfc_validator.kernel.debugger import client
from kfc_validator.kernel.debugger.orders import Mark
from kfc_validator.storage import Storage
from tests.support.trees import write_tree

SPY = """
import drgn, json, msgspec, os, socket, sys
order = msgspec.msgpack.decode(open(sys.argv[1], "rb").read())
memory = order["memory"].decode()
seen = [os.listdir(os.path.dirname(memory)), os.access(memory, os.W_OK), "CANARY" in os.environ, socket.if_nameindex()]
open(sys.argv[1], "wb").write(msgspec.msgpack.encode({"text": json.dumps(seen)}))
"""


async def test_it_sees_only_its_orders_files_and_no_network(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(write_tree(tmp_path / "code", {"kfc_spy/__main__.py": SPY}))
    monkeypatch.setattr(client, "_CHILD", "kfc_spy")
    monkeypatch.setenv("CANARY", "1")
    memory = os.fsencode(write_tree(tmp_path / "files", {"memory": "", "guest-key": ""}) / "memory")
    answer = await client.send(Storage(tmp_path / "storage"), Mark(memory, memory, memory), 600)
    names, is_writable, has_variable, interfaces = json.loads(answer.text)
    assert (names, is_writable, has_variable) == (["memory"], False, False)
    assert not [name for _, name in interfaces if name.startswith(("eth", "en"))]
