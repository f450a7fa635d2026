"""Starts hosts. The app imports this before it takes any typing, so it must stay light."""

from __future__ import annotations

import contextlib
import importlib
import os
import signal
import socket
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tui_agent.bootstrap import Bootstrap
    from tui_agent.host.spec import HostSpec

# Loaded once, before the fork. Not asyncio, which the screen loads without TLS.
_NEEDED_BY_BOTH = (
    *("concurrent.futures.thread", "dataclasses", "fractions", "mimetypes", "pickle", "subprocess", "tempfile"),
    *("tui_agent.host.wire", "tui_agent.storage.hosts", "tui_agent.storage.input_history"),
)
_children: set[int] = set()


class Started(NamedTuple):
    connection: socket.socket
    pid: int


def load_shared() -> None:
    for name in _NEEDED_BY_BOTH:
        importlib.import_module(name)


def fork_host(spec: HostSpec, bootstrap: Bootstrap) -> Started:
    """For the first host, while this process has one thread. The two share what is loaded so far."""
    ours, theirs = socket.socketpair()
    if pid := os.fork():
        theirs.close()
        _children.add(pid)
        return Started(ours, pid)
    try:
        os.setsid()
        for number in (signal.SIGTERM, signal.SIGHUP):  # the screen has handlers for them
            signal.signal(number, signal.SIG_DFL)
        ours.close()
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nothing, stream)
        for descriptor in map(int, os.listdir("/dev/fd")):  # an inherited pipe would keep its reader waiting
            with contextlib.suppress(OSError):
                if descriptor > 2 and os.get_inheritable(descriptor):
                    os.dup2(nothing, descriptor, inheritable=False)
        from tui_agent.host import process

        process.run(spec, theirs, bootstrap)
    finally:
        os._exit(1)


def spawn_host(spec: HostSpec, env: Mapping[str, str]) -> Started:
    import subprocess

    from tui_agent.host import wire
    from tui_agent.protocol.message import to_json

    ours, theirs = socket.socketpair()
    code = "import sys; sys.path[:] = sys.argv[2:]; import tui_agent.host.__main__"
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", code, wire.version(), *map(os.path.abspath, sys.path)],
            cwd=spec.cwd if os.path.isdir(spec.cwd) else spec.project,
            env=env,
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    process.returncode = 0  # it may outlive us, and `reap` waits for it
    _children.add(process.pid)
    ours.sendall(to_json(spec).encode() + b"\n")
    return Started(ours, process.pid)


def reap(pid: int = 0) -> None:
    """Collects the hosts that have exited. Waits for `pid`, if it is one of ours."""
    for child in list(_children):
        with contextlib.suppress(ChildProcessError):
            if not os.waitpid(child, 0 if child == pid else os.WNOHANG)[0]:
                continue
        _children.discard(child)
