"""Three real nats-servers on loopback, which a test can kill and start again on the same ports and stores.

with NatsCluster(tmp_path, config='authorization { token: "t" }') as cluster:
    async with connect(cluster.url, replicas=3) as bus: ...
"""

import contextlib
import json
import socket
import subprocess
import time
from functools import cache
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from kfc_bus.server_program import syncing_server
from kfc_runtime.process import require_program
from tests.support.nats_server import wait_until

PATIENCE_SECONDS = 300
JOINING_SECONDS = 10


@cache
def cluster_program():
    """Replicated streams of 2.9, which Debian 12 has, can accept two racing appends."""
    return syncing_server()


class Node:
    def __init__(self, folder, name, reserve):
        self.name = name
        self.folder = Path(folder) / name
        self.port, self.route_port, self.monitor_port = reserve(), reserve(), reserve()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.config_file = self.folder / "server.conf"
        self.log_file = self.folder / "server.log"
        self.process = None
        self.env = None

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        argv = [require_program("setpriv"), "--pdeathsig", "KILL", "--", cluster_program(), "-c", self.config_file]
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.env)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def monitor(self, path):
        """A page of the monitoring port, or None if the node does not serve it now."""
        try:
            with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{self.monitor_port}{path}", timeout=10) as page:
                return json.load(page)
        except (OSError, ValueError):
            return None

    def healthy(self):
        assert self.running, self.log_file.read_text()
        return self.monitor("/healthz") is not None

    def followers(self):
        """The peers that are up to date with it. Only the cluster's leader has any."""
        peers = ((self.monitor("/jsz") or {}).get("meta_cluster") or {}).get("replicas") or ()
        return [peer["name"] for peer in peers if peer.get("current") and not peer.get("offline")]

    def leads(self, stream):
        accounts = (self.monitor("/jsz?streams=true") or {}).get("account_details") or ()
        streams = (each for account in accounts for each in account.get("stream_detail") or ())
        return any(each["name"] == stream and each.get("cluster", {}).get("leader") == self.name for each in streams)


class NatsCluster:
    """`config` goes at the top level of each node's file, and `cluster_config` inside its `cluster` block.

    `synced=False` acknowledges a write before it reaches the disk, which only a power cut can tell.
    """

    def __init__(self, folder, config="", cluster_config="", *, synced=True):
        self._exits = contextlib.ExitStack()
        self.nodes = [Node(folder, f"n{number}", self._reserve_port) for number in range(3)]
        self.url = ",".join(node.url for node in self.nodes)
        routes = json.dumps([f"nats://127.0.0.1:{node.route_port}" for node in self.nodes])
        for node in self.nodes:
            node.folder.mkdir(parents=True, exist_ok=True)
            store = f"store_dir: {json.dumps(str(node.folder))}" + (", sync_interval: always" if synced else "")
            node.config_file.write_text(
                f"server_name: {node.name}\nlisten: 127.0.0.1:{node.port}\nhttp: 127.0.0.1:{node.monitor_port}\n"
                f"jetstream {{ {store} }}\n"
                f"cluster {{\nname: kfc\nlisten: 127.0.0.1:{node.route_port}\nroutes: {routes}\n{cluster_config}\n}}\n"
                f"{config}\n"
            )

    def __enter__(self):
        with self._exits as exits:
            for node in self.nodes:
                exits.callback(node.kill)
                node.start()
            self.wait_until_healthy()
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def wait_until_healthy(self):
        """Until each node runs, knows the others, and has caught up on its streams."""
        deadline = time.monotonic() + JOINING_SECONDS

        def healthy_or_helped():
            nonlocal deadline
            if self.healthy():
                return True
            if time.monotonic() > deadline:
                self._restart_stragglers()
                deadline = time.monotonic() + 2 * JOINING_SECONDS
            return False

        wait_until(healthy_or_helped, PATIENCE_SECONDS, "a healthy cluster")

    def healthy(self):
        return all(node.healthy() for node in self.nodes) and any(map(self._leads_all, self.nodes))

    def leader(self, stream):
        def found():
            return next((node for node in self.nodes if node.running and node.leads(stream)), None)

        return wait_until(found, PATIENCE_SECONDS, f"a leader of {stream}")

    def _leads_all(self, node):
        """A stream of three replicas cannot be made until the leader has heard from both its peers."""
        return len(node.followers()) == len(self.nodes) - 1

    def _restart_stragglers(self):
        """Two new nodes can form the cluster alone. The third passes its health check, but joins only on restart."""
        leader = max(self.nodes, key=lambda node: len(node.followers()))
        followers = leader.followers()
        for node in self.nodes:
            if followers and node is not leader and node.name not in followers and node.healthy():
                node.kill()
                node.start()

    def _reserve_port(self):
        """A socket that is bound but never listens keeps the port from others, even while its node is down."""
        holder = self._exits.enter_context(socket.socket())
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return holder.getsockname()[1]
