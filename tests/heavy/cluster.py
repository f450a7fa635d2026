"""A real Ray cluster of two nodes. Neither sees the driver's files, and each has a network namespace of its own."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.support.terminal import until

HEAD, NODE = "10.77.0.1", "10.77.0.2"
PORT, CLIENT_PORT = 6379, 10001
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "disabled"}
# A dead node is noticed in seconds, not in half a minute.
_HEALTH = {
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "3000",
}
_START = f"{Path(sys.executable).with_name('ray')} start --block --num-cpus 2 --object-store-memory {100 << 20}"


def _ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HEAD, port)) == 0


class Cluster:
    def __init__(self, hidden, client_server=False):
        """`hidden` is the folder with the driver's files."""
        self.folder = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))  # short, for its sockets
        self._hidden, self._client_server = hidden, client_server
        self.env = {**QUIET, "RAY_ADDRESS": f"{HEAD}:{PORT}"}

    def _start(self, name, unshare, script):
        (home := self.folder / name).mkdir()
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "TMPDIR": str(home),
            "NODE_NAME": name,
            **QUIET,
            **_HEALTH,
        }
        with (self.folder / f"{name}.log").open("w") as log:
            script = f"mount -t tmpfs none {self._hidden} && {script}"
            return subprocess.Popen(
                ["unshare", "--mount", *unshare, "sh", "-c", script], env=env, stdout=log, stderr=log, cwd="/"
            )

    def __enter__(self):
        _ip("link", "add", "name", "near", "type", "veth", "peer", "name", "far")
        _ip("address", "add", f"{HEAD}/24", "dev", "near")
        _ip("link", "set", "near", "up")
        shared, client = self.folder / "t", f"--ray-client-server-port {CLIENT_PORT}" * self._client_server
        head = f"--head --node-ip-address {HEAD} --port {PORT} --include-dashboard false --temp-dir {shared}"
        self._head = self._start("head", [], f"exec {_START} {head} {client}")
        steps = (
            f"mkdir -p {shared} && mount -t tmpfs none {shared}",
            "until ip link set far up; do sleep 0.05; done",
            f"ip link set lo up && ip address add {NODE}/24 dev far",
            f"{_START} --address {HEAD}:{PORT} --node-ip-address {NODE}",
        )
        self._node = self._start(
            "node", ["--net", "--pid", "--fork", "--kill-child", "--mount-proc"], " && ".join(steps)
        )
        until(
            lambda: os.readlink(f"/proc/{self._node.pid}/ns/net") != os.readlink("/proc/self/ns/net"), "its namespace"
        )
        until(lambda: _listens(PORT), "the head", 120)
        _ip("link", "set", "far", "netns", str(self._node.pid))
        _ip("address", "add", f"{HEAD}/32", "dev", "lo")  # so that it outlives the node's end of the cable
        until(lambda: all("runtime started" in self.log(name) for name in ("head", "node")), "both nodes", 120)
        if self._client_server:
            until(lambda: _listens(CLIENT_PORT), "the client server", 60)
        return self

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def kill_node(self):
        self._node.kill()
        self._node.wait()

    def holding(self, secret):
        """The files of the nodes and the command lines that hold it."""
        files = [path for path in self.folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
        return files + [each.info for each in psutil.process_iter(["cmdline"]) if secret in str(each.info)]

    def __exit__(self, *_):
        self.kill_node()
        for process in [head := psutil.Process(self._head.pid), *head.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._head.wait()
        _ip("address", "delete", f"{HEAD}/32", "dev", "lo")
        subprocess.run(["ip", "link", "delete", "near"], capture_output=True)
        shutil.rmtree(self.folder, ignore_errors=True)
